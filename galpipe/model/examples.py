"""Training data as tensors: encoded once, and kept on the device."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.dataset.galaxies import TrainingData
from galpipe.errors import GalpipeError
from galpipe.nn.encoding import Encoding, Prior

FOLDS = 10


def columns(frame: pd.DataFrame, names: Sequence[str]) -> Tensor:
    return torch.from_numpy(np.stack([frame[name].to_numpy(np.float32) for name in names])).T.contiguous()


@dataclass(frozen=True)
class Galaxies:
    x: Tensor  # encoded properties and given parameters
    y: Tensor  # parameters, in [0, 1]
    weight: Tensor
    box: Tensor  # simulations, counted from 0; one's galaxies are adjacent

    def to(self, device: torch.device | str) -> "Galaxies":
        return Galaxies(**{name: tensor.to(device) for name, tensor in vars(self).items()})


@dataclass(frozen=True)
class Examples:
    encoding: Encoding
    prior: Prior
    train: Galaxies
    valid: Galaxies

    @classmethod
    def encode(cls, data: TrainingData, device: torch.device) -> Self:
        """Both sides, with the statistics of the training side alone."""
        task, frames = data.task, (data.train, data.valid)
        inputs = [columns(frame, task.properties + task.given) for frame in frames]
        targets = [columns(frame, task.parameters) for frame in frames]
        encoding, prior = Encoding.fit(inputs[0], task.recipe), Prior(targets[0].amin(0), targets[0].amax(0))
        for name, low, high in zip(task.parameters, prior.low, prior.high, strict=True):
            if low == high:
                raise GalpipeError(
                    f"{name} is {low:.4g} in every training simulation of {data.datasets[0].label}, so it cannot be "
                    "learnt. Ingest more simulations."
                )
        train, valid = (
            Galaxies(
                encoding(x),
                prior.scale(y),
                torch.tensor(frame["weight"].to_numpy(np.float32)),
                torch.from_numpy(pd.factorize(frame["box"])[0]),
            ).to(device)
            for frame, x, y in zip(frames, inputs, targets, strict=True)
        )
        return cls(encoding, prior, train, valid)


def withheld(box: Tensor, members: int) -> Tensor:
    """For each member, which training simulations it never sees: a different tenth, on which it is calibrated.

    A lone member sees them all, and so does every member while there are under ten.
    """
    fold = torch.arange(members, device=box.device)[:, None] % FOLDS
    return (box % FOLDS == fold) & (box.max() >= FOLDS) & (members > 1)
