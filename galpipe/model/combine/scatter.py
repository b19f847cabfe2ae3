"""How averages over galaxies scatter: the one-way random-effects model (Searle, Casella & McCulloch 1992)."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Scatter:
    """An average over N galaxies has covariance B + W / N: between simulations, and within one.

    Along `axes`, W is the identity and B is diagonal, so one fit serves every N. Several fits, one for each member
    or fold, lie along the first axis.
    """

    centre: Tensor  # (fits, 1, statistics)
    axes: Tensor  # (fits, statistics, statistics)
    between: Tensor  # (fits, 1, statistics): the diagonal of B

    @classmethod
    def fit(cls, averages: Tensor, shares: Tensor, departures: Tensor) -> Self:
        """B is taken from whole simulations, whose own W / N is small.

        Args:
            averages: Each simulation's, of shape (fits, simulations, statistics).
            shares: Each simulation's part in each fit, of shape (fits, simulations, 1) and adding up to 1.
            departures: Of some galaxies from their simulations' averages, of shape (fits, galaxies, statistics).
        """
        within = departures.mT @ departures / departures.shape[1]
        variances, directions = torch.linalg.eigh(within)
        variances = variances.clamp(min=0) + 1e-6 * variances[:, -1:] + 1e-12  # a given parameter has none
        whiten = directions / variances.sqrt()[:, None]

        centre = (shares * averages).sum(1, keepdim=True)
        white = (averages - centre) @ whiten
        between, rotation = torch.linalg.eigh(white.mT @ (shares * white))
        return cls(centre, whiten @ rotation, between.clamp(min=0)[:, None])

    def project(self, averages: Tensor) -> Tensor:
        return (averages - self.centre) @ self.axes

    def variance(self, count: Tensor) -> Tensor:
        """Along each axis, for catalogs of `count` galaxies."""
        return self.between + 1 / count

    def distance(self, averages: Tensor, count: Tensor) -> Tensor:
        """log(1 + d^2), with d each catalog's Mahalanobis distance: (fits, catalogs)."""
        return (self.project(averages).square() / self.variance(count)).sum(-1).log1p()
