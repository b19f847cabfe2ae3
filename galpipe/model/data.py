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
from galpipe.errors import GalpipeError
from galpipe.model.selection import mass_cut, simulations, training_samples
from galpipe.model.task import Task
from galpipe.store.load import load
from galpipe.store.manifest import Manifest, Sample
from galpipe.store.splits import Side


def galaxies(work: Path, task: Task, sample: Sample, side: Side | None) -> pd.DataFrame:
    """One side of a sample (or all of it), after the task's measurement errors, mass cut and floors."""
    frame = load(work, sample.suite, sample.set, sample.z, simulations=simulations(task, sample, side))
    for name, dex in task.errors.items():
        # Rounded from double precision, so that every kind of CPU gets the same values, and the same fingerprint.
        factors = 10 ** (dex * _deviates(frame["simulation"].to_numpy(), f"{sample.label} {name}"))
        frame[name] *= factors.astype(np.float32)
    # The cut is the model's own wherever it is scored: that of the samples that it trains on.
    frame.attrs["mass_cut"] = cut = mass_cut(task, training_samples(Manifest.read(work), task))
    if task.errors or cut > sample.mass_cut:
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
    samples: tuple[Sample, ...]
    train: pd.DataFrame
    valid: pd.DataFrame

    @classmethod
    def read(cls, work: Path, task: Task) -> Self:
        samples = training_samples(Manifest.read(work), task)
        return cls(task, samples, _side(work, task, samples, "train"), _side(work, task, samples, "valid"))

    @property
    def mass_cut(self) -> float:
        return mass_cut(self.task, self.samples)

    @property
    def simulations(self) -> dict[str, list[int]]:
        """The training and validation simulations, by "Suite/SET"."""
        return {
            f"{sample.suite}/{sample.set}": sorted(
                simulations(self.task, sample, "train") + simulations(self.task, sample, "valid")
            )
            for sample in self.samples
        }

    @cached_property
    def fingerprint(self) -> str:
        """A digest of just the numbers that training sees."""
        digest = hashlib.sha256()
        for frame in (self.train, self.valid):
            for name in ("simulation", *self.task.properties, *self.task.given, *self.task.parameters):
                digest.update(np.ascontiguousarray(frame[name]).data)
        return digest.hexdigest()[:12]


def _side(work: Path, task: Task, samples: tuple[Sample, ...], side: Side) -> pd.DataFrame:
    columns = ["simulation", "subhalo", *PROPERTIES, *task.given, *task.parameters]
    parts = [galaxies(work, task, sample, side)[columns] for sample in samples]
    for number, (sample, part) in enumerate(zip(samples, parts, strict=True)):
        if part.empty:
            raise GalpipeError(
                f"{sample.label} has no galaxies in its {side} simulations with Mstar >= "
                f"{part.attrs['mass_cut']:.3g} Msun/h. Lower the mass cut, or ingest more simulations."
            )
        part["box"] = part["simulation"].astype("int64") * len(samples) + number
    frame = pd.concat(parts, ignore_index=True)
    weight = 1 / frame.groupby("box")["box"].transform("size").to_numpy() if task.balance else np.ones(len(frame))
    return frame.assign(weight=weight / weight.mean())
