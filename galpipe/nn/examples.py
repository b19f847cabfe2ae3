"""Training data as tensors, kept on the device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import torch
from torch import Tensor

from galpipe.nn.prior import Prior

FOLDS = 10


@dataclass(frozen=True)
class Galaxies:
    x: Tensor  # (galaxies, columns)
    y: Tensor  # (galaxies, parameters), scaled to [0, 1]
    weight: Tensor  # (galaxies,)
    suite: Tensor  # these three count from 0
    simulation: Tensor
    catalog: Tensor  # one simulation at one redshift; its galaxies are adjacent

    @classmethod
    def cat(cls, parts: Sequence["Galaxies"]) -> "Galaxies":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> "Galaxies":
        return Galaxies(*(getattr(self, field.name)[rows] for field in fields(self)))

    def thinned(self, most: int) -> "Galaxies":
        """Evenly spaced galaxies, about `most` at most."""
        return self[:: 1 + len(self) // most]

    def resampled(self, most: int) -> "Galaxies":
        """Equally weighted galaxies, in the same order, that stand for these. A heavy one may come several times."""
        count = min(most, len(self))
        cumulative = self.weight.double().cumsum(0)
        rows = torch.searchsorted(cumulative, (torch.arange(count) + 0.5) * (cumulative[-1] / count))
        return replace(self[rows], weight=torch.ones(count))


class Batch(NamedTuple):
    x: Tensor  # (members, galaxies, features), encoded
    y: Tensor  # (members, galaxies, parameters)
    weight: Tensor | float = 1.0  # (members, galaxies, 1); zero for a galaxy that is not selected this time


@dataclass(frozen=True)
class Examples:
    train: Galaxies
    valid: Galaxies  # encoded
    prior: Prior
    view: Callable[[Tensor, Tensor], Batch] = Batch  # called at every step, on the x and y of `train`


def withheld(simulation: Tensor, members: int, before: int = 0) -> Tensor:
    """For each member, which training simulations it never sees: a different tenth, on which it is calibrated.

    A lone member sees them all, and so does every member while there are under ten. These members may follow
    `before` others in their ensemble.
    """
    fold = torch.arange(before, before + members, device=simulation.device)[:, None] % FOLDS
    return (simulation % FOLDS == fold) & (simulation.max() >= FOLDS) & (before + members > 1)
