"""The galaxies that a task learns from and is scored on: as they are, and as its observer would see them."""

import hashlib
import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from galpipe.catalog.layout import nearest
from galpipe.dataset.likeness import acceptance
from galpipe.dataset.observation import Observation
from galpipe.dataset.scope import Scope, family
from galpipe.dataset.splits import Split
from galpipe.dataset.task import REDSHIFT
from galpipe.errors import GalpipeError
from galpipe.store.load import load_dataset, signatures
from galpipe.store.manifest import Dataset, Manifest
from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.units import LN10

OTHER_MASSES = 0.15  # the weight in training of galaxies of any mass, beside 1 for those like a survey's


def observation_of(scope: Scope) -> Observation:
    return Observation.of(scope.task, scope.columns, scope.mass_cut).like(scope.likeness)


def observed(scope: Scope, dataset: Dataset, simulations: Iterable[int]) -> pd.DataFrame:
    """Those simulations' galaxies after the task's measurement errors, floors, mass cut and selection."""
    return _observe(scope, dataset, _true_galaxies(scope, dataset, simulations))


def unseen(
    manifest: Manifest, trained_on: Mapping[str, Collection[int]], dataset: Dataset, offered: Iterable[int]
) -> list[int]:
    """Those of the `offered` simulations that did not train a model: at any redshift, or under any other name."""
    numbers = set(trained_on.get(family(dataset), ()))
    offered = [number for number in offered if number not in numbers]
    seen = set()
    for other in manifest.datasets:
        if other is not dataset and nearest([other.z], dataset.z) is not None and family(other) in trained_on:
            theirs = signatures(manifest, other)
            seen |= {theirs[number] for number in trained_on[family(other)] if number in theirs}
    own = signatures(manifest, dataset) if seen else {}
    return [number for number in offered if own.get(number) not in seen]


def unseen_galaxies(scope: Scope, dataset: Dataset, every_split: bool = False) -> pd.DataFrame:
    """Those of its test simulations, or of all, that a model of this scope has never seen: as observed."""
    offered = dataset.counts if every_split else scope.simulations(dataset, "test")
    return observed(scope, dataset, unseen(scope.manifest, scope.trained_on, dataset, offered))


def number_simulations(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Several datasets in one frame, with three more columns, each counted from 0.

    `suite_index` tells suites apart, and `simulation_index` their simulations: two suites both have a number 7.
    `catalog_index` also tells apart one simulation's redshifts. A catalog's galaxies are adjacent.
    """
    suites = sorted({frame.attrs["suite"] for frame in frames})
    frames = sorted(frames, key=lambda frame: (frame.attrs["suite"], frame.attrs["z"]))
    parts, first_catalog = [], 0
    for frame in frames:
        catalog, numbers = pd.factorize(frame["simulation"])
        parts.append(
            frame.assign(suite_index=suites.index(frame.attrs["suite"]), catalog_index=first_catalog + catalog)
        )
        first_catalog += len(numbers)
    joined = pd.concat(parts, ignore_index=True, join="inner")
    return joined.assign(simulation_index=pd.factorize(joined["simulation"] * len(suites) + joined["suite_index"])[0])


@dataclass(frozen=True)
class TrainingData:
    """The true values of the training and validation galaxies that the task's observer might select.

    Beside `galpipe.load`'s columns, they have those of `number_simulations`, and a `weight`.
    """

    scope: Scope
    train: pd.DataFrame
    valid: pd.DataFrame

    @classmethod
    def read(cls, scope: Scope) -> Self:
        return cls(scope, _candidates(scope, "train"), _candidates(scope, "valid"))

    def observed_once(self) -> Self:
        """Both splits as one survey would see them, for methods that cannot observe them afresh at each step."""
        train, valid = (_observe(self.scope, self.scope.datasets[0], frame) for frame in (self.train, self.valid))
        return replace(self, train=train, valid=valid)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of just the numbers that training sees."""
        return self.digest(["simulation", *(column.name for column in self.scope.columns), *self.scope.outputs])

    def digest(self, names: Sequence[str]) -> str:
        digest = hashlib.sha256()
        for frame in (self.train, self.valid):
            for name in names:
                digest.update(np.ascontiguousarray(frame[name]).data)
        return digest.hexdigest()[:12]


def matrix(frame: pd.DataFrame, names: Iterable[str]) -> np.ndarray:
    """Those columns in float32, with shape (galaxies, columns)."""
    return np.stack([frame[name].to_numpy(np.float32) for name in names]).T


def _true_galaxies(scope: Scope, dataset: Dataset, simulations: Iterable[int]) -> pd.DataFrame:
    frame = load_dataset(scope.manifest, dataset, simulations=simulations)
    if REDSHIFT not in scope.task.known:
        return frame
    z = nearest(scope.redshifts, dataset.z)
    return frame.assign(**{REDSHIFT: dataset.z if z is None else z})


def _candidates(scope: Scope, split: Split) -> pd.DataFrame:
    observation, frames = observation_of(scope), []
    for dataset in scope.datasets:
        frame = _true_galaxies(scope, dataset, scope.simulations(dataset, split))
        possible = observation.might_select(frame)
        if not possible.any():
            raise GalpipeError(
                f"{dataset.label} has no galaxies in its {split} split with "
                f"{', '.join(map(str, observation.conditions))}. Widen the selection, or ingest more simulations."
            )
        frames.append(frame if possible.all() else frame[possible])
    frame = number_simulations(frames)
    catalog = frame["catalog_index"].to_numpy()
    weight = 1 / np.bincount(catalog)[catalog] if scope.task.balance else np.ones(len(frame))
    if scope.likeness:
        weight = weight * (OTHER_MASSES + scope.likeness.depth(frame["Mstar"].to_numpy()))
    return frame.assign(weight=weight / weight.mean())


def _observe(scope: Scope, dataset: Dataset, frame: pd.DataFrame) -> pd.DataFrame:
    observation = observation_of(scope)
    if scope.likeness:
        return _mock_survey(observation, frame, np.random.default_rng(zlib.crc32(dataset.label.encode())))

    def normal(shape: Sequence[int]) -> np.ndarray:
        draws = np.zeros(shape, np.float32, order="F")
        for name in scope.task.errors:
            draws[:, observation.names.index(name)] = _deviates(frame["simulation"], f"{dataset.label} {name}")
        return draws

    seen, selected = observation(matrix(frame, observation.names), normal)
    changed = {name: observation.columns(seen)[name] for name in (*scope.task.errors, *scope.task.floors)}
    frame = frame.assign(**changed)[selected].reset_index(drop=True)
    frame.attrs["mass_cut"] = scope.mass_cut
    return frame


def _mock_survey(observation: Observation, frame: pd.DataFrame, generator: np.random.Generator) -> pd.DataFrame:
    """A table like the survey's, as `read_galaxies` would give it."""
    likeness = observation.likeness
    assert likeness
    frame = frame[observation.might_select(frame)]
    frame = frame[generator.random(len(frame)) < acceptance(likeness.depth(frame["Mstar"].to_numpy()))]
    with np.errstate(invalid="ignore", divide="ignore"):
        seen, selected = observation(
            matrix(frame, observation.names), partial(generator.standard_normal, dtype=np.float32)
        )
    table, lognormal = observation.columns(seen), []
    for each in likeness.properties:
        side = table.get(f"l_{each.name}")
        if side is not None:
            table[f"l_{each.name}"] = np.select([side == UPPER, side == LOWER], ["<", ">"], "")
        if each.errors:
            table[f"e_{each.name}"] = table.pop(each.error_name) * (1 if each.additive else LN10 * table[each.name])
            lognormal += [] if each.additive else [each.name]
    frame = frame.assign(**table)[selected].reset_index(drop=True)
    frame.attrs["lognormal"] = lognormal
    return frame


def _deviates(simulation: pd.Series, label: str) -> np.ndarray:
    """Standard normal draws, seeded by simulation so that none depends on which others are loaded."""
    draws = np.empty(len(simulation))
    for rows in simulation.groupby(simulation).indices.values():
        seed = [zlib.crc32(label.encode()), int(simulation.iloc[rows[0]])]
        draws[rows] = np.random.default_rng(seed).standard_normal(len(rows))
    return draws
