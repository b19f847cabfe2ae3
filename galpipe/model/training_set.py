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
from galpipe.nn.examples import Batch, Examples, Galaxies, withheld
from galpipe.nn.jitter import Response
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import Recipe, Settings, recipe_named
from galpipe.nn.tensors import moved
from galpipe.nn.trainer import Trainer

LEAST_GAPS = -1.9  # as a normal quantile, 3%: so that a model for a survey can answer a row with any gap
SCORED_ROWS = 40_000
SURVEY_ROWS = 200_000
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
        recipe = recipe_named(scope.task.recipe)
        if recipe.joint:
            prior = prior.rounded(data.train["simulation_index"].nunique())
        observation = (
            observation_of(scope).like(scope.likeness and scope.likeness.with_gaps(LEAST_GAPS)).map(torch.as_tensor)
        )
        train, valid = (
            _as_tensors(frame, observation.names, scope.outputs, prior) for frame in (data.train, data.valid)
        )
        return cls._observed(data, recipe, device, observation, (train, valid), prior)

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
        inputs = data.scope.network_inputs
        sources = [split.thinned(most) if most else split for split in true]
        if observation.likeness:
            sources = [split.resampled(most or SURVEY_ROWS) for split in true]
        seen = [observe(observation, split, seed) for seed, split in enumerate(sources)]
        values = [observation.inputs(split.x, [column.name for column in inputs]) for split in seen]
        encoding = Encoding.fit(values[0], torch.tensor([column.logarithmic for column in inputs]), recipe)
        train, valid = (replace(split, x=encoding.of_many(x)) for split, x in zip(seen, values, strict=True))
        log_mass = observation.columns(seen[0].x)["Mstar"].log10()
        log_mass = log_mass.nan_to_num(float(log_mass.nanmedian()))
        return cls(data, recipe, device, observation, true, prior, encoding, train, valid, log_mass)

    @cached_property
    def input_names(self) -> list[str]:
        return [column.name for column in self.data.scope.network_inputs]

    def as_catalogs(self, true: Galaxies, seed: int) -> Galaxies:
        """Observed with what each catalog shares, and encoded."""
        observation = self.observation.like(self.data.scope.likeness).map(torch.as_tensor)  # with only its own gaps
        seen = observe(observation, true, seed, by_catalog=True)
        return replace(seen, x=self.encoding.of_many(observation.inputs(seen.x, self.input_names)))

    @cached_property
    def response(self) -> Response:
        scope, names = self.data.scope, self.input_names
        given = [names.index(name) for name in scope.task.given if name != REDSHIFT]
        held = [index for index, name in enumerate(names) if name == REDSHIFT or index >= len(scope.inputs)]
        return Response.fit(
            self.train, self.encoding, self.prior, torch.tensor(sorted(given)).long(), torch.tensor(held).long()
        )

    def examples(self, jitter: float) -> Examples:
        """On the device. Without noise or shifts, galaxies are encoded just once."""
        device = self.device
        width = min(1, jitter / (int(self.true[0].simulation.max()) + 1) ** 0.5)  # few simulations leave wide gaps
        observation, encoding = moved(self.observation, device), moved(self.encoding, device)
        response = moved(self.response, device) if width else None
        afresh = observation.is_random

        def view(x: Tensor, y: Tensor) -> Batch:
            weight: Tensor | float = 1.0
            if afresh:
                seen, selected = observation(x, partial(torch.randn, device=device))
                x, weight = encoding(observation.inputs(seen, self.input_names)), selected[..., None]
            if response:
                x, y = response.jitter(x, y, width)
            return Batch(x, y, weight)

        return Examples(*self._on_device, self.prior, view)

    @cached_property
    def _on_device(self) -> tuple[Galaxies, Galaxies]:
        train = self.true[0] if self.observation.is_random else self.train
        return moved(train, self.device), moved(self.valid, self.device)

    def trainer(self, settings: Settings, seed: int, before: int = 0) -> Trainer:
        return Trainer(self.examples(settings.jitter), settings, self.recipe, seed, before)

    def trial(self, settings: Settings, seed: int) -> Trainer:
        """Of one member. A few validation simulations give a noisy score, so it also leaves out a tenth of the rest."""
        examples = self.examples(settings.jitter)
        if self.recipe.must_beat_defaults:
            weight = examples.train.weight * ~withheld(examples.train.simulation, 2)[0]
            examples = replace(examples, train=replace(examples.train, weight=weight), valid=self._scored_in_trials)
        return Trainer(examples, settings, self.recipe, seed)

    @cached_property
    def _scored_in_trials(self) -> Galaxies:
        left_out = self.train[withheld(self.train.simulation, 2)[0]]
        return moved(Galaxies.cat([self.valid, left_out]).thinned(SCORED_ROWS), self.device)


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
