import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from galpipe.model.density import Density
from galpipe.nn.encoding import LIMIT, Encoding, Prior

VALUES = st.one_of(st.just(0.0), st.floats(2**-60, 2**60, width=32))


def test_fast_whitens_and_flags_common_zeros_only():
    rng = np.random.default_rng(0)
    values = 10 ** (rng.normal(size=(5000, 3)) @ [[1, 1, 1], [0, 0.1, 0], [0, 0, 1]])
    values[::2, 2], values[0, 0] = 0, 0
    encoding = Encoding.fit(table := torch.tensor(values).float(), "fast")
    assert encoding.flagged.tolist() == [False, False, True]
    assert torch.allclose(encoding(table)[1:].T.cov(), torch.eye(4), atol=0.2)


def test_the_papers_zero_is_1e_minus_30():
    table = torch.tensor([[0.0], [1e10], [1e-10]])
    assert Encoding.fit(table, "paper")(table).flatten().tolist() == pytest.approx([-(1.5**0.5), 1.5**0.5, 0], abs=1e-6)


@given(arrays("f4", (6, 3), elements=VALUES), arrays("f4", (4, 3), elements=VALUES), st.sampled_from(["fast", "paper"]))
def test_no_galaxy_encodes_to_a_wild_value(training, freaks, recipe):
    assert (Encoding.fit(torch.from_numpy(training), recipe)(torch.from_numpy(freaks)).abs() <= LIMIT).all()


@given(st.floats(-5, 5), st.floats(0.1, 5), st.floats(0.01, 1))
def test_a_prior_undoes_its_own_maps(low, width, share):
    prior, value = Prior(*torch.tensor([[low], [low + width]]).double()), torch.tensor([low + share * width]).double()
    scaled = prior.unstretch(prior.stretch(prior.scale(value)))
    assert prior.restore(scaled, scaled)[0].item() == pytest.approx(value.item(), abs=1e-5)


def test_the_density_of_two_known_clusters():
    torch.manual_seed(0)
    centres = torch.tensor([[-3.0, 0], [3.0, 0]])
    density = Density.fit(centres[(torch.rand(8000) < 0.2).long()] + torch.randn(8000, 2))
    surprise = density.surprise(torch.tensor([[-3.0, 0], [3, 0], [-3, 2]]))
    assert (surprise - surprise[0]).tolist() == pytest.approx([0, np.log(4), 2], abs=0.25)
