"""Catalogs as averages over their galaxies, and how such averages scatter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from galpipe.nn.encoding import Prior
from galpipe.nn.network import Pass

SMALL_BOX = 100  # galaxies; a simulation with fewer has a noisy average, and counts for less


@dataclass(frozen=True)
class Pool:
    """Sums over each catalog's galaxies. Catalogs lie along the first axis, so pools add and index like tensors."""

    count: Tensor  # (catalogs, 1)
    population: Tensor  # the encoded properties and their squares: (catalogs, features)
    moments: Tensor  # each member's mean, its square and std: (catalogs, members, 3, parameters)
    weight: Tensor  # precision: (catalogs, members, 1)
    evidence: Tensor  # precision times the embedding and more: (catalogs, members, features)

    @classmethod
    def of_each(cls, galaxies: Pass, prior: Prior) -> Self:
        """Every galaxy as a catalog of one."""
        x, mean, std = galaxies.x, galaxies.mean, galaxies.std
        stretched, weight = prior.stretch(mean), std[..., :1] ** -2 / 100
        evidence = [galaxies.embedding, x.expand(len(mean), -1, -1), stretched, stretched.square(), std.log()]
        return cls(
            torch.ones(len(x), 1),
            torch.cat([x, x.square().log1p()], dim=1),
            torch.stack([mean, mean.square(), std], dim=2).transpose(0, 1),
            weight.transpose(0, 1),
            torch.cat([part.transpose(0, 1) for part in evidence], dim=2).mul_(weight.transpose(0, 1)),
        )

    @classmethod
    def gather(cls, passes: Iterable[Pass], prior: Prior, catalog: Tensor, catalogs: int) -> Self:
        """The pools of `catalogs` catalogs, given the catalog of each galaxy in `passes`."""
        sums: dict[str, Tensor] = {}
        for galaxies in passes:
            rows, catalog = catalog[: len(galaxies.x)], catalog[len(galaxies.x) :]
            present, rows = rows.unique(return_inverse=True)
            for name, part in vars(cls.of_each(galaxies, prior)).items():
                if name not in sums:  # in double precision, or a long catalog's answer would depend on its order
                    sums[name] = torch.zeros(catalogs, *part.shape[1:], dtype=torch.float64)
                subtotal = part.new_zeros(len(present), *part.shape[1:]).index_add_(0, rows, part)
                sums[name].index_add_(0, present, subtotal.double())
        return cls(**sums)

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: function(tensor) for name, tensor in vars(self).items()})

    @property
    def mean_population(self) -> Tensor:
        return (self.population / self.count)[None]

    @property
    def mean_evidence(self) -> Tensor:
        return (self.evidence / self.weight).transpose(0, 1)


@dataclass(frozen=True)
class Scatter:
    """An average over N galaxies has covariance B + W / N: between simulations, and within one.

    Along `axes`, W is the identity and B is diagonal, so one fit serves every N. The first axis is the member.
    """

    centre: Tensor
    axes: Tensor
    between: Tensor

    @classmethod
    def fit(cls, averages: Tensor, shares: Tensor, residuals: Tensor) -> Self:
        """From each simulation's average and share of the fit, and some galaxies' departures from their own."""
        centre = (shares * averages).sum(1, keepdim=True)
        within = residuals.mT @ residuals / residuals.shape[1]
        variances, axes = torch.linalg.eigh(within)
        whiten = axes / (variances.clamp(min=0) + 1e-6 * variances[:, -1:] + 1e-12).sqrt()[:, None]
        white = (averages - centre) @ whiten
        between, rotation = torch.linalg.eigh(white.mT @ (shares * white))
        return cls(centre, whiten @ rotation, between.clamp(min=0)[:, None])

    def project(self, averages: Tensor) -> Tensor:
        return (averages - self.centre) @ self.axes

    def variance(self, count: Tensor) -> Tensor:
        return self.between + 1 / count

    def distance(self, averages: Tensor, count: Tensor) -> Tensor:
        """The logarithm of each catalog's Mahalanobis distance."""
        return (self.project(averages).square() / self.variance(count)).sum(-1).log1p()


def shares(count: Tensor, used: Tensor) -> Tensor:
    """Each simulation's part in a fit, with shape (members, simulations, 1)."""
    weight = used[..., None] * count / (count + SMALL_BOX)
    return weight / weight.sum(1, keepdim=True).clamp(min=1e-9)
