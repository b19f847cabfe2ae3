import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from galpipe.nn.encoding import LIMIT, Encoding
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import FAST, PAPER

VALUES = st.one_of(st.just(0.0), st.floats(2**-60, 2**60, width=32))


def logarithms(count):
    return torch.ones(count, dtype=torch.bool)


def test_fast_whitens_and_flags_common_zeros_only():
    rng = np.random.default_rng(0)
    values = 10 ** (rng.normal(size=(5000, 3)) @ [[1, 1, 1], [0, 0.1, 0], [0, 0, 1]])
    values[::2, 2], values[0, 0] = 0, 0
    encoding = Encoding.fit(table := torch.tensor(values).float(), logarithms(3), FAST)
    assert encoding.flagged.tolist() == [False, False, True]
    assert torch.allclose(encoding(table)[1:].T.cov(), torch.eye(4), atol=0.2)


def test_the_papers_zero_is_1e_minus_30():
    table = torch.tensor([[0.0], [1e10], [1e-10]])
    assert Encoding.fit(table, logarithms(1), PAPER)(table).flatten().tolist() == pytest.approx(
        [-(1.5**0.5), 1.5**0.5, 0], abs=1e-6
    )


@given(arrays("f4", (6, 3), elements=VALUES), arrays("f4", (4, 3), elements=VALUES), st.sampled_from([FAST, PAPER]))
def test_no_galaxy_encodes_to_a_wild_value(training, freaks, recipe):
    assert (
        Encoding.fit(torch.from_numpy(training), logarithms(3), recipe)(torch.from_numpy(freaks)).abs() <= LIMIT
    ).all()


@given(st.floats(-5, 5), st.floats(0.1, 5), st.floats(0.01, 1))
def test_a_prior_undoes_its_own_maps(low, width, share):
    prior, value = Prior(*torch.tensor([[low], [low + width]]).double()), torch.tensor([low + share * width]).double()
    scaled = prior.unstretch(prior.stretch(prior.scale(value)))
    assert prior.restore(scaled).item() == pytest.approx(value.item(), abs=1e-5)


def test_a_signed_input_is_taken_as_it_is_and_its_zero_is_no_flag():
    table = torch.tensor([[-2.0], [0.0], [2.0]])
    encoding = Encoding.fit(table, torch.tensor([False]), FAST)
    assert encoding(table).flatten().tolist() == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], abs=1e-3)
