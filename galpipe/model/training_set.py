"""A task's galaxies as tensors, with all that happens to them on the way to the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.dataset.galaxies import TrainingData, matrix, observation_of
from galpipe.dataset.observation import Observation
from galpipe.dataset.task import REDSHIFT
from galpipe.errors import GalpipeError
from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Batch, Examples, Galaxies
from galpipe.nn.jitter import Response
from galpipe.nn.posterior import Prior
from galpipe.nn.recipe import Recipe, recipe_named
from galpipe.nn.tensors import moved

SHIFTED_ROWS = 50_000  # enough to fit an encoding, and a response, to shifted galaxies


@dataclass(frozen=True)
class TrainingSet:
    """true properties -> observe -> encode -> jitter -> network

    `true` holds the training and the validation galaxies as they are. `train` and `valid` are those observed once, and
    encoded with the statistics of the training galaxies alone. All of these are on the CPU.
    """

    data: TrainingData
    recipe: Recipe
    device: torch.device
    observation: Observation
    true: tuple[Galaxies, Galaxies]
    prior: Prior
    encoding: Encoding
    train: Galaxies
    valid: Galaxies
    log_mass: Tensor  # of each galaxy in `train`, as seen

    @classmethod
    def of(cls, data: TrainingData, device: torch.device) -> Self:
        scope = data.scope
        targets = torch.from_numpy(matrix(data.train, scope.outputs))
        prior = Prior(targets.amin(0), targets.amax(0))
        for name, low, high in zip(scope.outputs, prior.low, prior.high, strict=True):
            if low == high:
                raise GalpipeError(
                    f"{name} is {low:.4g} in every training simulation of {scope.datasets[0].label}, so it cannot be "
                    "learnt. Ingest more simulations."
                )
        observation = observation_of(scope).map(torch.as_tensor)
        train, valid = (
            _as_tensors(frame, observation.names, scope.outputs, prior) for frame in (data.train, data.valid)
        )
        return cls._observed(data, recipe_named(scope.task.recipe), device, observation, (train, valid), prior)

    def with_shifts(self, sizes: dict[str, float], recipe: Recipe) -> Self:
        """The same galaxies as another code might give them.

        They get an encoding of their own: in the first, a shift across a tight relation would be clipped.
        """
        pivot = self.true[0].x[:, self.observation.names.index("Mstar")].log10().mean()
        observation = self.observation.with_shifts(self.data.scope.columns, sizes, float(pivot)).map(torch.as_tensor)
        return self._observed(self.data, recipe, self.device, observation, self.true, self.prior, SHIFTED_ROWS)

    @classmethod
    def _observed(
        cls,
        data: TrainingData,
        recipe: Recipe,
        device: torch.device,
        observation: Observation,
        true: tuple[Galaxies, Galaxies],
        prior: Prior,
        most: int | None = None,
    ) -> Self:
        inputs = len(data.scope.inputs)
        seen = [observe(observation, split.thinned(most) if most else split, seed) for seed, split in enumerate(true)]
        encoding = Encoding.fit(seen[0].x[:, :inputs], observation.logarithmic[:inputs], recipe)
        train, valid = (replace(split, x=encoding(split.x[:, :inputs])) for split in seen)
        log_mass = observation.columns(seen[0].x)["Mstar"].log10()
        return cls(data, recipe, device, observation, true, prior, encoding, train, valid, log_mass)

    @cached_property
    def response(self) -> Response:
        names = [column.name for column in self.data.scope.inputs]
        given = [names.index(name) for name in self.data.scope.task.known if name != REDSHIFT]
        held = [names.index(REDSHIFT)] if REDSHIFT in self.data.scope.task.known else []
        return Response.fit(
            self.train, self.encoding, self.prior, torch.tensor(sorted(given)).long(), torch.tensor(held).long()
        )

    @property
    def jitter_width(self) -> float:
        """In each parameter's spread. The fewer the simulations, the wider the gaps between them."""
        return min(1, self.recipe.jitter / (int(self.true[0].simulation.max()) + 1) ** 0.5)

    @cached_property
    def examples(self) -> Examples:
        """On the device. Without noise or shifts, galaxies are encoded just once."""
        device, inputs, width = self.device, len(self.data.scope.inputs), self.jitter_width
        observation, encoding = moved(self.observation, device), moved(self.encoding, device)
        response = moved(self.response, device) if width else None
        afresh = observation.is_random

        def view(x: Tensor, y: Tensor) -> Batch:
            weight: Tensor | float = 1.0
            if afresh:
                seen, selected = observation(x, partial(torch.randn, device=device))
                x, weight = encoding(seen[..., :inputs]), selected[..., None]
            if response:
                x, y = response.jitter(x, y, width)
            return Batch(x, y, weight)

        return Examples(moved(self.true[0] if afresh else self.train, device), moved(self.valid, device), view)


def observe(observation: Observation, true: Galaxies, seed: int, by_catalog: bool = False) -> Galaxies:
    """The selected galaxies, as seen. Each has shifts of its own, unless they are to be shared `by_catalog`."""
    normal: Callable[[Sequence[int]], Tensor] = partial(torch.randn, generator=torch.Generator().manual_seed(seed))
    seen, selected = observation(true.x, normal, true.catalog if by_catalog else None)
    if not selected.any():
        raise GalpipeError(
            f"No galaxy is seen with {', '.join(map(str, observation.conditions))}. Widen the selection."
        )
    observed = replace(true, x=seen)
    return observed if selected.all() else observed[selected]


def _as_tensors(frame: pd.DataFrame, columns: Sequence[str], parameters: Sequence[str], prior: Prior) -> Galaxies:
    x, y = (torch.from_numpy(matrix(frame, names)).contiguous() for names in (columns, parameters))
    weight = torch.tensor(frame["weight"].to_numpy(np.float32))
    indices = (torch.tensor(frame[f"{name}_index"].to_numpy()) for name in ("suite", "simulation", "catalog"))
    return Galaxies(x, prior.scale(y), weight, *indices)
