"""The galaxies that a task learns from and is scored on, as its observer would see them."""

import hashlib
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.holdings import mass_cut, simulations, training_datasets
from galpipe.dataset.splits import Split
from galpipe.dataset.task import Task
from galpipe.errors import GalpipeError
from galpipe.store.load import load
from galpipe.store.manifest import Dataset, Manifest


def galaxies(work: Path, task: Task, dataset: Dataset, side: Split | None) -> pd.DataFrame:
    """One side of a dataset (or all of it), after the task's measurement errors, mass cut and floors."""
    frame = load(work, dataset.suite, dataset.set, dataset.z, simulations=simulations(task, dataset, side))
    for name, dex in task.errors.items():
        # Rounded from double precision, so that every kind of CPU gets the same values, and the same fingerprint.
        factors = 10 ** (dex * _deviates(frame["simulation"].to_numpy(), f"{dataset.label} {name}"))
        frame[name] *= factors.astype(np.float32)
    # The cut is the model's own wherever it is scored: that of the datasets that it trains on.
    frame.attrs["mass_cut"] = cut = mass_cut(task, training_datasets(Manifest.read(work), task))
    if task.errors or cut > dataset.mass_cut:
        frame = frame[frame["Mstar"] >= cut].reset_index(drop=True)
    for name, floor in task.floors.items():
        frame[name] = frame[name].where(frame[name] >= floor, 0)
    return frame


def _deviates(simulation: np.ndarray, label: str) -> np.ndarray:
    """Standard normal draws, seeded by simulation so that none depends on which others are loaded."""
    draws = [
        np.random.default_rng([zlib.crc32(label.encode()), number]).standard_normal(count)
        for number, count in zip(*np.unique(simulation, return_counts=True), strict=True)
    ]
    return np.concatenate([np.empty(0), *draws])


@dataclass(frozen=True)
class TrainingData:
    """Training and validation galaxies. Beside `load`'s columns, `box` tells simulations apart across suites."""

    task: Task
    datasets: tuple[Dataset, ...]
    train: pd.DataFrame
    valid: pd.DataFrame

    @classmethod
    def read(cls, work: Path, task: Task) -> Self:
        datasets = training_datasets(Manifest.read(work), task)
        return cls(task, datasets, _side(work, task, datasets, "train"), _side(work, task, datasets, "valid"))

    @property
    def mass_cut(self) -> float:
        return mass_cut(self.task, self.datasets)

    @property
    def simulations(self) -> dict[str, list[int]]:
        """The training and validation simulations, by "Suite/SET"."""
        return {
            f"{dataset.suite}/{dataset.set}": sorted(
                simulations(self.task, dataset, "train") + simulations(self.task, dataset, "valid")
            )
            for dataset in self.datasets
        }

    @cached_property
    def fingerprint(self) -> str:
        """A digest of just the numbers that training sees."""
        digest = hashlib.sha256()
        for frame in (self.train, self.valid):
            for name in ("simulation", *self.task.properties, *self.task.given, *self.task.parameters):
                digest.update(np.ascontiguousarray(frame[name]).data)
        return digest.hexdigest()[:12]


def _side(work: Path, task: Task, datasets: tuple[Dataset, ...], side: Split) -> pd.DataFrame:
    columns = ["simulation", "subhalo", *PROPERTIES, *task.given, *task.parameters]
    parts = [galaxies(work, task, dataset, side)[columns] for dataset in datasets]
    for number, (dataset, part) in enumerate(zip(datasets, parts, strict=True)):
        if part.empty:
            raise GalpipeError(
                f"{dataset.label} has no galaxies in its {side} simulations with Mstar >= "
                f"{part.attrs['mass_cut']:.3g} Msun/h. Lower the mass cut, or ingest more simulations."
            )
        part["box"] = part["simulation"].astype("int64") * len(datasets) + number
    frame = pd.concat(parts, ignore_index=True)
    weight = 1 / frame.groupby("box")["box"].transform("size").to_numpy() if task.balance else np.ones(len(frame))
    return frame.assign(weight=weight / weight.mean())
