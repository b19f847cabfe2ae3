"""Training data as tensors, kept on the device."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import NamedTuple

import torch
from torch import Tensor

FOLDS = 10


@dataclass(frozen=True)
class Galaxies:
    x: Tensor  # (galaxies, columns)
    y: Tensor  # (galaxies, parameters), scaled to [0, 1]
    weight: Tensor  # (galaxies,)
    suite: Tensor  # these three count from 0
    simulation: Tensor
    catalog: Tensor  # one simulation at one redshift; its galaxies are adjacent

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: Tensor | slice) -> "Galaxies":
        return Galaxies(*(getattr(self, field.name)[rows] for field in fields(self)))

    def thinned(self, most: int) -> "Galaxies":
        """Evenly spaced galaxies, about `most` at most."""
        return self[:: 1 + len(self) // most]


class Batch(NamedTuple):
    x: Tensor  # (members, galaxies, features), encoded
    y: Tensor  # (members, galaxies, parameters)
    weight: Tensor | float = 1.0  # (members, galaxies, 1); zero for a galaxy that is not selected this time


@dataclass(frozen=True)
class Examples:
    train: Galaxies
    valid: Galaxies  # encoded
    view: Callable[[Tensor, Tensor], Batch] = Batch  # called at every step, on the x and y of `train`


def withheld(simulation: Tensor, members: int) -> Tensor:
    """For each member, which training simulations it never sees: a different tenth, on which it is calibrated.

    A lone member sees them all, and so does every member while there are under ten.
    """
    fold = torch.arange(members, device=simulation.device)[:, None] % FOLDS
    return (simulation % FOLDS == fold) & (simulation.max() >= FOLDS) & (members > 1)
