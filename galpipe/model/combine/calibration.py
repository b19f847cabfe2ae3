"""What is measured on mock catalogs: the estimate's error bar, and two tests of whether it applies."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from galpipe.model.combine.mocks import Mocks
from galpipe.model.combine.pool import Pool
from galpipe.model.combine.scatter import Scatter
from galpipe.nn.examples import FOLDS
from galpipe.nn.prior import Prior

KNOTS = torch.tensor([1.0, 3, 10, 30, 100, 300, 1000], dtype=torch.float64)  # catalog sizes to interpolate between
SCORING_STEPS = 100
SLOPES = [1, 2, 4, 5]  # b, c, e and f among a variance's coefficients
SLOPE_PULL = 500  # over the number of simulations: how many of them it is worth
FEW_SIMULATIONS = 25


@dataclass(frozen=True)
class Variance:
    """A variance that depends on a catalog's size N, its galaxies' mean error bar s and its estimate u:

    log variance = (a + b log s + c u) + (d + e log s + f u) / sqrt(N) + g(N), with g linear in log N between knots.
    """

    coefficients: Tensor  # (parameters, 6 + knots)

    @classmethod
    def fit(cls, terms: Tensor, squares: Tensor, largest: Tensor, simulations: int) -> Self:
        """Gaussian maximum likelihood by Fisher scoring, with a pull towards zero on all but the constant.

        `terms` has shape (catalogs, parameters, terms), and the `squares` to be predicted (catalogs, parameters).
        Only the `simulations` behind the catalogs are independent, so the fewer, the harder the slopes are pulled.
        """
        terms, squares = terms.transpose(0, 1), squares.T[..., None]
        penalty = torch.eye(terms.shape[2], dtype=terms.dtype)
        penalty[0, 0] = 0
        penalty[SLOPES, SLOPES] += SLOPE_PULL * terms.shape[1] / max(simulations, 1) ** 2
        information = terms.mT @ terms + penalty + 1e-9 * torch.eye(len(penalty))
        coefficients = torch.zeros_like(information[..., :1])
        for _ in range(SCORING_STEPS if squares.numel() else 0):
            excess = squares / (terms @ coefficients).exp() - 1
            step = torch.linalg.solve(information, terms.mT @ excess - penalty @ coefficients)
            largest_change = (terms @ step).abs().amax(1, keepdim=True)
            coefficients += step / largest_change.clamp(min=1)  # no variance changes by more than a factor of e
            if largest_change.max() < 1e-4:
                break
        coefficients[:, -len(KNOTS) :] = coefficients[:, _last_reached(largest) - len(KNOTS)]
        return cls(coefficients[..., 0])

    def __call__(self, terms: Tensor) -> Tensor:
        return (terms * self.coefficients).sum(-1).exp()

    def scaled(self, factors: Tensor) -> "Variance":
        """`factors` has shape (parameters, knots), or (parameters, 1) for all sizes alike."""
        coefficients = self.coefficients.clone()
        coefficients[:, -len(KNOTS) :] += factors.log()
        return Variance(coefficients)


def variance_terms(pool: Pool, mean: Tensor, prior: Prior) -> Tensor:
    """What the coefficients of a `Variance` multiply: (catalogs, parameters, 6 + knots)."""
    linear = torch.stack([torch.ones_like(mean), pool.average("sigma").log(), prior.stretch(mean)], dim=-1)
    knots = knot_weights(pool.count)[:, None].expand(-1, mean.shape[1], -1)
    return torch.cat([linear, linear / pool.count[..., None].sqrt(), knots], dim=-1)


def fit_error_bar(mocks: Mocks, estimates: Tensor, prior: Prior) -> Variance:
    """The variance of the members' mean estimate. `estimates` has shape (members, subsamples, parameters)."""
    pool, unseen = mocks.subsamples, mocks.unseen[:, mocks.parent_of]
    errors = estimates - mocks.truth[mocks.parent_of]
    terms = variance_terms(pool, estimates.mean(0), prior)

    # One member's, from the simulations that it never saw.
    _, subsample = unseen.nonzero(as_tuple=True)
    of_one_member = Variance.fit(terms[subsample], errors[unseen].square(), pool.count.max(), mocks.unseen_simulations)

    # Only the validation simulations, which no member saw, can tell how much their mean gains on that.
    valid = unseen.all(0)
    pulls = errors[:, valid] / of_one_member(terms[valid]).sqrt()  # (members, subsamples, parameters)
    near = knot_weights(pool.count[valid])  # (subsamples, knots)
    together, alone = pulls.mean(0).square().T @ near, pulls.square().mean(0).T @ near
    return of_one_member.scaled((together + 1) / (alone + 1) * allowance_for_few(mocks.unseen_simulations))


def allowance_for_few(simulations: int) -> float:
    """The factor on a variance that is measured on so many simulations."""
    return 1 + (FEW_SIMULATIONS / simulations) ** 2


def fit_correlations(mocks: Mocks, estimates: Tensor, variance: Variance, prior: Prior) -> Tensor:
    """Of the parameters' errors on simulations that a member never saw: (knots, parameters, parameters)."""
    pool, unseen = mocks.subsamples, mocks.unseen[:, mocks.parent_of]
    pulls = (estimates - mocks.truth[mocks.parent_of]) / variance(variance_terms(pool, estimates.mean(0), prior)).sqrt()
    pulls, near = pulls[unseen], knot_weights(pool.count)[unseen.nonzero()[:, 1]]
    scatter = torch.einsum("ck,ci,cj->kij", near, pulls, pulls) + 3 * torch.eye(pulls.shape[1])  # none, for few
    spread = scatter.diagonal(dim1=1, dim2=2).sqrt()
    return (scatter / spread[:, None] / spread[..., None])[_last_reached(pool.count.max())]


@dataclass(frozen=True)
class PopulationTest:
    """Whether the mean and the spread of a catalog's properties are like those of a simulation."""

    scatter: Scatter
    thresholds: Tensor  # of the distance, at each knot

    @classmethod
    def fit(cls, mocks: Mocks, passing: float) -> Self:
        averages, pool = mocks.parents.mean_population, mocks.subsamples
        departures = mocks.singles.mean_population - averages[:, mocks.parent_of_single]
        scatter = Scatter.fit(averages, mocks.shares(mocks.is_training[None]), departures)

        # An odd simulation bends a fit towards itself, so each one's distance comes from a fit without it.
        fold = mocks.simulation % FOLDS
        outside_fold = mocks.is_training & (fold != torch.arange(FOLDS)[:, None])
        by_fold = Scatter.fit(averages, mocks.shares(outside_fold), departures).distance(
            pool.mean_population, pool.count
        )
        distances = by_fold.gather(0, fold[mocks.parent_of][None])[0]
        return cls(scatter, _thresholds(distances, pool.count, passing))

    def __call__(self, pool: Pool) -> Tensor:
        return self.excess(pool) <= 0

    def excess(self, pool: Pool) -> Tensor:
        """About the log of each catalog's d^2 over the most that passes."""
        return self.scatter.distance(pool.mean_population, pool.count)[0] - knot_weights(pool.count) @ self.thresholds


@dataclass(frozen=True)
class DispersionTest:
    """Whether a catalog's galaxies agree as well as those of one simulation do. A mixture of two universes does not."""

    expected: Variance
    thresholds: Tensor  # of the log of the dispersion over the expected one, at each knot

    @classmethod
    def fit(cls, mocks: Mocks, prior: Prior, passing: float, least_excess: float) -> Self:
        pool = mocks.subsamples[mocks.subsamples.count[:, 0] > 1]
        expected = Variance.fit(
            variance_terms(pool, pool.average("mu"), prior),
            pool.dispersion,
            mocks.parents.count.max(),
            len(mocks.simulation.unique()),
        )
        thresholds = _thresholds(_excess(expected, pool, prior), pool.count, passing)
        return cls(expected, thresholds.clamp(min=np.log(least_excess)))

    def __call__(self, pool: Pool, prior: Prior) -> Tensor:
        alone = pool.count[:, 0] == 1
        return alone | (_excess(self.expected, pool, prior) <= knot_weights(pool.count) @ self.thresholds)


def knot_weights(count: Tensor) -> Tensor:
    """The weights that interpolate between the knots in log N: (catalogs, knots)."""
    knots = KNOTS.log()
    position = ((count.log() - knots[:-1]) / knots.diff()).clamp(0, 1).sum(1, keepdim=True)
    return (1 - (position - torch.arange(len(knots))).abs()).clamp(min=0)


def _excess(expected: Variance, pool: Pool, prior: Prior) -> Tensor:
    usual = expected(variance_terms(pool, pool.average("mu"), prior))
    return (pool.dispersion.sum(-1) / usual.sum(-1)).log()


def _thresholds(values: Tensor, count: Tensor, passing: float) -> Tensor:
    """At each knot, the value under which lie the share `passing` of the catalogs of about that size."""
    if not len(values):
        return torch.zeros_like(KNOTS)
    weights = knot_weights(count).T.numpy() + 1e-9
    quantiles = [np.quantile(values.numpy(), passing, weights=near, method="inverted_cdf") for near in weights]
    return torch.from_numpy(np.array(quantiles))[_last_reached(count.max())]


def _last_reached(largest: Tensor) -> Tensor:
    """For each knot, itself; or, if no mock catalog is so large, the last knot that one does reach."""
    return torch.arange(len(KNOTS)).clamp(max=int((largest >= KNOTS).sum()) - 1)
