"""Catalogs of known parameters and of every size, drawn from the training and validation simulations."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from galpipe.model.combine.pool import Gather, Pool
from galpipe.nn.examples import Galaxies, withheld

DOUBLINGS = 11  # subsamples have up to 2^11 galaxies
SINGLE_GALAXIES = 25_000
SMALL_CATALOG = 100  # galaxies; one with fewer has a noisy average, and counts for less in a fit


@dataclass(frozen=True)
class Mocks:
    """A parent is one simulation's catalog, or one shifted copy of it. Subsamples are drawn from the parents."""

    parents: Pool
    truth: Tensor  # (parents, parameters), scaled
    simulation: Tensor  # (parents,)
    is_training: Tensor  # (parents,) rather than validation
    unseen: Tensor  # (members, parents): whether that member never trained on it
    subsamples: Pool  # the parents come first
    parent_of: Tensor  # (subsamples,)
    singles: Pool  # some training galaxies, each alone
    parent_of_single: Tensor

    @classmethod
    def draw(cls, train: Galaxies, valid: Galaxies, members: int, gather: Gather) -> Self:
        train_parent, valid_parent = (split.catalog.unique(return_inverse=True)[1] for split in (train, valid))
        training_parents = int(train_parent.max()) + 1
        parent = torch.cat([train_parent, training_parents + valid_parent])
        first_rows = torch.searchsorted(parent, parent.unique())

        truth = torch.cat([train.y, valid.y])[first_rows].double()
        simulation = torch.cat([train.simulation, valid.simulation + train.simulation.max() + 1])[first_rows]
        is_training = torch.arange(len(first_rows)) < training_parents
        unseen = torch.ones(members, len(first_rows), dtype=torch.bool)
        unseen[:, is_training] = withheld(simulation[is_training], members)

        subsamples, parent_of = _subsamples(torch.cat([train.x, valid.x]), parent, gather)
        rows = torch.arange(0, len(train), 1 + len(train) // SINGLE_GALAXIES)
        singles = gather(train.x[rows], torch.arange(len(rows)), len(rows))
        parents = subsamples[: len(first_rows)]
        return cls(parents, truth, simulation, is_training, unseen, subsamples, parent_of, singles, parent[rows])

    @property
    def unseen_simulations(self) -> int:
        """How many some member never trained on."""
        return len(self.simulation[self.unseen.any(0)].unique())

    def shares(self, used: Tensor) -> Tensor:
        """Each parent's part in each of several fits, from whether it is `used` there: (fits, parents, 1)."""
        count = self.parents.count
        weight = used[..., None] * count / (count + SMALL_CATALOG)
        return weight / weight.sum(1, keepdim=True).clamp(min=1e-9)


def _subsamples(x: Tensor, parent: Tensor, gather: Gather) -> tuple[Pool, Tensor]:
    """Random subsamples of every size, and the parent of each.

    Each parent is shuffled and cut into disjoint parts of 1, 1, 2, 4, ... galaxies. The parts and their running totals
    are all subsamples, so a galaxy passes through the network only once.
    """
    parents = int(parent[-1]) + 1
    parts = 1 + min(DOUBLINGS, int(parent.bincount().max() - 1).bit_length())
    noise = torch.rand(len(parent), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    shuffled = (parent + noise).argsort()  # within each parent
    position = torch.arange(len(parent)) - torch.searchsorted(parent, parent)
    part = torch.bucketize(position, 2 ** torch.arange(parts), right=True)

    used = part < parts
    disjoint = gather(x[shuffled[used]], (part * parents + parent)[used], parts * parents)
    running = disjoint.map(lambda sums: sums.unflatten(0, (parts, parents)).cumsum(0).flatten(0, 1))

    # Rows of `disjoint` and of `running`, laid out as (parts, parents). The first part is its own running total.
    filled = disjoint.count[:, 0].nonzero()[:, 0]
    whole, later = torch.arange((parts - 1) * parents, parts * parents), filled[filled >= parents]
    pool = Pool.cat([running[whole], running[filled], disjoint[later]])
    return pool, torch.cat([whole, filled, later]) % parents
