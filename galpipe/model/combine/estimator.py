"""The best linear estimate of the parameters from a catalog's averages."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from galpipe.model.combine.mocks import Mocks
from galpipe.model.combine.pool import Pool
from galpipe.model.combine.scatter import Scatter
from galpipe.nn.prior import Prior


@dataclass(frozen=True)
class LinearEstimator:
    """For each member, with u the logarithm of a parameter and s the weighted average of N galaxies' statistics:

        u = <u> + Cov(u, s) (B + W / N)^-1 (s - <s>)

    A catalog's size sets only how noisy its averages are taken to be, and so is never a sign of a parameter.
    """

    scatter: Scatter
    intercept: Tensor  # <u>: (members, 1, parameters)
    slopes: Tensor  # Cov(s, u), along the scatter's axes: (members, statistics, parameters)

    @classmethod
    def fit(cls, mocks: Mocks, prior: Prior) -> Self:
        """Each member's, on the simulations that it trained on."""
        parents, singles, parent = mocks.parents, mocks.singles, mocks.parent_of_single
        shares = mocks.shares(~mocks.unseen)  # (members, parents, 1)

        # A galaxy moves a weighted average by its departure from it, times its weight relative to the mean weight.
        mean_weight = parents.weight / parents.count[..., None]  # (parents, members, 1)
        relative_weight = (singles.weight / mean_weight[parent]).transpose(0, 1)  # (members, galaxies, 1)
        departures = singles.mean_summary - parents.mean_summary[:, parent]  # (members, galaxies, statistics)
        scatter = Scatter.fit(parents.mean_summary, shares, relative_weight * departures)

        u = prior.stretch(mocks.truth)  # (parents, parameters)
        intercept = (shares * u).sum(1, keepdim=True)
        slopes = scatter.project(parents.mean_summary).mT @ (shares * (u - intercept))
        return cls(scatter, intercept, slopes)

    def __call__(self, pool: Pool, prior: Prior) -> Tensor:
        """Each member's estimate, scaled to [0, 1]: (members, catalogs, parameters)."""
        signal = self.scatter.project(pool.mean_summary) / self.scatter.variance(pool.count)
        return prior.unstretch(self.intercept + signal @ self.slopes).clamp(0, 1)
