import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from galpipe.nn.examples import Examples, Galaxies
from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import FAST
from galpipe.nn.skewed import Skewed
from galpipe.nn.trainer import Trainer

PRIOR = Prior(torch.tensor([0.1, 0.01]), torch.tensor([0.5, 0.09]))
AXIS = (torch.arange(400) + 0.5) / 400
GRID = torch.cartesian_prod(AXIS, AXIS)


def on_the_grid(log_density):
    """The mass, the means, the covariance and the skewness."""
    weights = log_density.exp() / len(GRID)
    mass, weights = weights.sum(), weights / weights.sum()
    centred = GRID - weights @ GRID
    covariance = centred.T * weights @ centred
    return mass, weights @ GRID, covariance, weights @ centred**3 / covariance.diag() ** 1.5


@given(st.integers(0, 1000))
def test_density_moments_quantiles_and_draws_are_of_one_distribution(seed):
    generator = torch.Generator().manual_seed(seed)
    outputs = 0.7 * torch.randn(3, 1, Skewed.outputs(2), generator=generator)
    posterior = Skewed.from_outputs(outputs, PRIOR.offset, torch.tensor(1.0)).mixed()
    mass, mean, covariance, _ = on_the_grid(posterior.log_prob(GRID[:, None])[:, 0])
    draws = posterior.sample(30_000, generator)[:, 0]
    assert mass == pytest.approx(1, abs=0.02) and 0 <= draws.min() <= draws.max() <= 1
    for found in (posterior.mean[0], draws.mean(0)):
        assert torch.allclose(found, mean, atol=0.01)
    assert torch.allclose(posterior.std[0], covariance.diag().sqrt(), rtol=0.02)
    assert torch.allclose(draws.T.cov(), covariance, atol=0.003)
    assert torch.allclose((draws < posterior.quantile(0.16)).float().mean(0), torch.tensor(0.16), atol=0.01)


@given(st.lists(st.floats(-100, 100), min_size=9, max_size=9), st.sampled_from([0.0, 0.3, 1.0]))
def test_no_output_gives_a_wild_posterior_or_gradient(numbers, value):
    outputs = torch.tensor([numbers], requires_grad=True)
    posterior = Skewed.from_outputs(outputs, PRIOR.offset, torch.tensor(1.0))
    posterior.log_prob(torch.full((1, 2), value)).backward()
    assert outputs.grad.isfinite().all() and (posterior.std > 0).all() and (abs(posterior.mean - 0.5) < 0.5).all()


@given(st.floats(0.005, 0.2), st.floats(0, 1))
def test_moments_that_the_prior_allows_are_matched(std, place):
    wanted = Gaussian(torch.full((1, 2), 1.6 * std + place * (1 - 3.2 * std)), torch.full((1, 2), std))
    found = Skewed.matching(wanted, torch.eye(2)[None], PRIOR.offset)
    assert torch.allclose(found.mean, wanted.mean, atol=0.02 * std) and torch.allclose(found.std, wanted.std, rtol=0.02)


@pytest.mark.slow
def test_a_known_skewed_truncated_and_correlated_posterior_is_recovered():
    """Under a uniform prior, a galaxy shows log Omega_m to 0.3 and log (Omega_b / Omega_m) to 0.15."""

    def signal(y):
        omega_m, omega_b = PRIOR.restore(y).log().T
        return torch.stack([(omega_m + 1.3) / 0.3, (omega_b - omega_m + 1.8) / 0.15], 1)

    torch.manual_seed(0)
    y, rows = torch.rand(100_000, 2), torch.arange(100_000)
    galaxies = Galaxies((signal(y) + torch.randn_like(y)) / 3, y, torch.ones(len(y)), 0 * rows, rows, rows)
    trainer = Trainer(
        Examples(galaxies[5000:], galaxies[:5000], PRIOR), FAST.settings({"width": 64, "members": 2}), FAST
    )
    trainer.run()
    for x in signal(torch.tensor([[0.1, 0.2], [0.8, 0.6]])):  # near either end of Omega_m's prior
        true = -0.5 * (signal(GRID) - x).square().sum(1)
        found = trainer.network.each(x[None] / 3).mixed().log_prob(GRID[:, None])[:, 0]
        assert true.softmax(0) @ (true.log_softmax(0) - found.log_softmax(0)) < 0.05  # nats
        (_, _, covariance, skewness), (_, _, ours, our_skewness) = on_the_grid(true), on_the_grid(found)
        correlation, our_correlation = (one[0, 1] / one.diag().prod().sqrt() for one in (covariance, ours))
        assert correlation > 0.6 and our_correlation == pytest.approx(float(correlation), abs=0.06)
        assert abs(skewness[0]) > 0.2 and our_skewness[0] == pytest.approx(float(skewness[0]), abs=0.25)


@given(st.integers(0, 1000))
def test_seven_parameters_have_their_marginals_times_a_gaussian_copula(seed):
    generator = torch.Generator().manual_seed(seed)
    outputs = 0.5 * torch.randn(2, 3, Skewed.outputs(7), generator=generator)
    posterior = Skewed.from_outputs(outputs, torch.linspace(0.1, 1, 7), torch.tensor(1.0))
    shares = 0.1 + 0.8 * torch.rand(2, 3, 7, generator=generator)
    values, scores = posterior.quantile(shares), torch.special.ndtri(shares)
    marginals = sum(posterior.marginal([index]).log_prob(values[..., [index]]) for index in range(7))
    joint = torch.distributions.MultivariateNormal(torch.zeros(7), scale_tril=posterior.cholesky).log_prob(scores)
    copula = joint - torch.distributions.Normal(0, 1).log_prob(scores).sum(-1)
    assert torch.allclose(posterior.log_prob(values), marginals + copula, atol=0.01)
    assert torch.allclose(posterior.cholesky.square().sum(-1), torch.tensor(1.0))
