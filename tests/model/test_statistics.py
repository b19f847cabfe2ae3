"""The pieces of the outlier flag, the combination and the transport, against answers that are known."""

import numpy as np
import pytest
import torch

from galpipe.model.combine.calibration import KNOTS, Variance, knot_weights
from galpipe.model.combine.scatter import Scatter
from galpipe.model.mixture import Mixture
from galpipe.model.transport import optimal_map

BETWEEN, WITHIN = torch.tensor([[1.0, 0.6], [0.6, 0.5]]).double(), torch.tensor([[4.0, -1], [-1, 9]]).double()


def normal(covariance, *shape):
    return torch.randn(*shape, 2).double() @ torch.linalg.cholesky(covariance).T


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_the_density_of_two_known_clusters():
    centres = torch.tensor([[-3.0, 0], [3.0, 0]])
    density = Mixture.fit(centres[(torch.rand(8000) < 0.2).long()] + torch.randn(8000, 2))
    surprise = density.surprise(torch.tensor([[-3.0, 0], [3, 0], [-3, 2]]))
    assert (surprise - surprise[0]).tolist() == pytest.approx([0, np.log(4), 2], abs=0.25)


@pytest.mark.parametrize("size", [1, 10, 1000])
def test_an_average_has_covariance_b_plus_w_over_n(size):
    scatter = Scatter.fit(normal(BETWEEN, 1, 50_000), torch.full((1, 50_000, 1), 1 / 50_000), normal(WITHIN, 1, 50_000))
    back = scatter.axes[0].inverse()
    covariance = back.T @ scatter.variance(torch.tensor([[size]]))[0, 0].diag() @ back
    assert torch.allclose(covariance, BETWEEN + WITHIN / size, rtol=0.05, atol=0.05 / size + 0.01)
    distances = scatter.distance(normal(BETWEEN + WITHIN / size, 1, 20_000), torch.full((20_000, 1), size))
    assert distances.expm1().mean() == pytest.approx(2, rel=0.05)


def test_a_variance_that_falls_with_the_catalogs_size_is_recovered():
    count = KNOTS[torch.randint(len(KNOTS), (40_000, 1))]
    terms = torch.cat([torch.ones_like(count), torch.randn(len(count), 5), knot_weights(count)], 1)[:, None]
    true = 0.01 + 1 / count
    fitted = Variance.fit(terms, true * torch.randn_like(true).square(), count.max(), 1000)
    assert (fitted(terms) / true).log().square().mean().sqrt() < 0.04


def test_the_transport_gives_one_gaussian_the_others_covariance():
    new, old = normal(WITHIN, 50_000), normal(BETWEEN, 50_000)
    assert torch.allclose((new @ optimal_map(new, old)).T.cov(), BETWEEN, atol=0.03)
    assert torch.allclose(optimal_map(3 * old, old), torch.eye(2).double() / 3, atol=1e-3)
