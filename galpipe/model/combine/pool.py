"""A catalog as sums over its galaxies: all that the combination needs to know of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import torch
from torch import Tensor

from galpipe.nn.network import CHUNK, Network
from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior
from galpipe.nn.threads import in_threads

MOMENTS = ("mu", "mu^2", "sigma", "sigma^2", "w", "w mu", "w mu^2")  # of each member's answer, with w = 1 / sigma^2


class Pooled(IntEnum):
    """What the estimate is linear in. The less of it, the better it survives a change of code."""

    MEANS = 0
    ANSWERS = 1  # the means and the error bars
    LAST_LAYER = 2  # those, the inputs and the last hidden layer
    INNER_LAYER = 3  # or the layer before it, which has kept more of what one galaxy's answer has no use for


@dataclass(frozen=True)
class Pool:
    """Catalogs lie along the first axis, so pools add and index like tensors."""

    count: Tensor  # (catalogs, 1)
    population: Tensor  # (catalogs, 2 features): the encoded inputs x, and log(1 + x^2) for their spread
    moments: Tensor  # (catalogs, members, MOMENTS, parameters)
    weight: Tensor  # (catalogs, members, 1): proportional to the first parameter's 1 / sigma^2
    summary: Tensor  # (catalogs, members, statistics): weight times what the estimate is linear in
    outputs: Tensor  # (catalogs, members, outputs): for a catalog of one galaxy, they make its whole posterior

    @classmethod
    def of_each(cls, x: Tensor, network: Network, prior: Prior, pooled: Pooled, members: int | None = None) -> Self:
        """Every encoded galaxy as a catalog of one."""
        galaxies = network.through(x, members, layer=-2 if pooled == Pooled.INNER_LAYER else -1)
        mu, sigma = galaxies.posterior.mean, galaxies.posterior.std
        w, log_mu = sigma**-2, prior.stretch(mu)
        moments = torch.stack([mu, mu**2, sigma, sigma**2, w, w * mu, w * mu**2], dim=2)

        statistics = [log_mu] if pooled == Pooled.MEANS else [log_mu, log_mu**2, sigma.log()]
        parts = []  # each of shape (galaxies, some statistics), member after member
        for member, embedding in enumerate(galaxies.embeddings):
            if pooled >= Pooled.LAST_LAYER:
                parts += [embedding, x]
            parts += [statistic[member] for statistic in statistics]
        weight = w[..., :1].transpose(0, 1) / 100
        summary = torch.cat(parts, dim=1).unflatten(1, (len(mu), -1)).mul_(weight)

        population = torch.cat([x, x.square().log1p()], dim=1)
        return cls(
            torch.ones(len(x), 1),
            population,
            moments.transpose(0, 1),
            weight,
            summary,
            galaxies.outputs.transpose(0, 1),
        )

    @staticmethod
    def gather(of_each: Callable[[Tensor], "Pool"], galaxies: Tensor, catalog: Tensor, catalogs: int) -> "Pool":
        """Add up what `of_each` makes of the galaxies. `catalog` says where each belongs."""

        def subtotal(chunk: tuple[Tensor, Tensor]) -> tuple[Pool, Tensor]:
            rows, their_catalogs = chunk
            each = of_each(rows)
            present, places = their_catalogs.unique(return_inverse=True)
            sums = each.zeros(len(present), torch.float32)
            sums.add(each, places)
            return sums, present

        total = None
        for sums, present in in_threads(subtotal, list(zip(galaxies.split(CHUNK), catalog.split(CHUNK), strict=True))):
            # In double precision, or a long catalog's answer would depend on its order.
            total = total or sums.zeros(catalogs, torch.float64)
            total.add(sums, present)
        assert total
        return total

    @classmethod
    def cat(cls, pools: Iterable["Pool"]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(pool).values() for pool in pools), strict=True)))

    def zeros(self, catalogs: int, dtype: torch.dtype = torch.float64) -> Self:
        return self.map(lambda sums: torch.zeros(catalogs, *sums.shape[1:], dtype=dtype))

    def add(self, other: "Pool", places: Tensor) -> None:
        """Add each of the other's catalogs to the one of these that `places` names."""
        for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            ours.index_add_(0, places, theirs.to(ours.dtype))

    def map(self, function: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(*map(function, vars(self).values()))

    def __getitem__(self, catalogs: Tensor | slice) -> Self:
        return self.map(lambda sums: sums[catalogs])

    @property
    def mean_population(self) -> Tensor:
        """(1, catalogs, 2 features)"""
        return (self.population / self.count)[None]

    @property
    def mean_summary(self) -> Tensor:
        """(members, catalogs, statistics)"""
        return (self.summary / self.weight).transpose(0, 1)

    def average(self, moment: str) -> Tensor:
        """Over the galaxies and the members: (catalogs, parameters)."""
        return self.moments[:, :, MOMENTS.index(moment)].mean(1) / self.count

    @property
    def mixture(self) -> Gaussian:
        """Of all the galaxies' posteriors. Its mean is Eq. 9's, and for one galaxy it is that galaxy's posterior."""
        mean = self.average("mu")
        return Gaussian(mean, (self.average("sigma^2") + self.average("mu^2") - mean**2).sqrt())

    @property
    def cautious(self) -> Gaussian:
        """Eq. 9, with the scatter of the galaxies' means added to its error bar."""
        mean = self.average("mu")
        return Gaussian(mean, (self.average("sigma") ** 2 + self.average("mu^2") - mean**2).sqrt())

    @property
    def dispersion(self) -> Tensor:
        """sum w (mu - <mu>_w)^2 / (N - 1), averaged over the members: (catalogs, parameters)."""
        w, w_mu, w_mu2 = (self.moments[:, :, MOMENTS.index(moment)] for moment in ("w", "w mu", "w mu^2"))
        chi2 = (w_mu2 - w_mu**2 / w).clamp(min=1e-6)
        return chi2.mean(1) / (self.count - 1).clamp(min=1)


Gather = Callable[[Tensor, Tensor, int], Pool]  # from galaxies, each one's catalog, and the number of catalogs
