"""What happens between a true galaxy and a row of a table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from operator import itemgetter
from typing import Self

import numpy as np

from galpipe.catalog.properties import Property
from galpipe.dataset.likeness import LATENTS, Array, Likeness, library
from galpipe.dataset.selection import Condition
from galpipe.dataset.systematics import HUBBLE
from galpipe.dataset.task import Task
from galpipe.tables.units import LN10

Normal = Callable[[Sequence[int]], Array]  # standard normal draws of any shape

REACH = 3.5  # standard deviations: noise is taken to carry no galaxy further than this across a cut
TILT = 0.5  # of a property's shift, for each dex of Mstar
SURVEY_SPREAD = 0.3  # standard deviations, by which a mock catalog's errors, gaps and limits are all off
AMPLITUDE_SPREAD = 0.4  # of the natural logarithm of a catalog's overall amplitude: some codes differ more than others


@dataclass(frozen=True)
class Observation:
    """Shifts and noise, then detection floors, then the mass cut and the selection.

        offset = a (shift (z + TILT t m) + hubble z_h) + error n

    Here z, t, z_h and n are standard normal, m is log10 Mstar less the pivot, and a is log-normal with <a^2> = 1.
    A catalog shares all of them but n. A logarithmic property is multiplied by 10^offset; any other has it added.

    The same object observes each training batch on the device, the catalogs that calibrate `combine`, and the test
    galaxies. Values have shape (..., columns), and each array here has an entry for each column.
    """

    names: tuple[str, ...]
    conditions: tuple[Condition, ...]
    logarithmic: Array
    errors: Array
    floors: Array  # a value under its floor is not detected, and is written as zero
    shifts: Array
    hubble: Array
    pivot: float | None = None  # None where there are no shifts
    has_errors: bool = False
    likeness: Likeness | None = None
    mixing: Array = None  # its Cholesky factor

    @classmethod
    def of(cls, task: Task, columns: Sequence[Property], mass_cut: float) -> Self:
        """For galaxies of the training code, which are not shifted."""
        names = tuple(column.name for column in columns)
        return cls(
            names,
            conditions=(Condition(("Mstar",), ">=", mass_cut), *task.selection),
            logarithmic=np.array([column.logarithmic for column in columns]),
            errors=np.array([task.errors.get(name, 0) for name in names], np.float32),
            floors=np.array([task.floors.get(name, -np.inf) for name in names], np.float32),
            shifts=np.zeros(len(names), np.float32),
            hubble=np.zeros(len(names), np.float32),
            has_errors=any(task.errors.values()),
        )

    def with_shifts(self, columns: Sequence[Property], sizes: Mapping[str, float], pivot: float) -> Self:
        shifts = np.array([sizes.get(column.name, 0) for column in columns], np.float32)
        carries_h = np.array([column.logarithmic and "/h" in column.unit for column in columns], np.float32)
        return replace(self, shifts=shifts, hubble=sizes[HUBBLE] * carries_h, pivot=pivot)

    def like(self, likeness: Likeness | None) -> Self:
        """With a survey's errors, limits and gaps. What is seen then has its `table_names` as further columns."""
        return replace(self, likeness=likeness, mixing=np.array(likeness.cholesky, np.float32)) if likeness else self

    def map(self, convert: Callable[[Array], Array]) -> Self:
        """The same observation with its arrays converted, say to tensors on a GPU."""
        arrays = [field.name for field in fields(self) if field.type is Array and getattr(self, field.name) is not None]
        return replace(self, **{name: convert(getattr(self, name)) for name in arrays})

    def only(self, names: Sequence[str]) -> Self:
        """Of just these columns, with the conditions that they can decide."""
        places = [self.names.index(name) for name in names]
        conditions = tuple(condition for condition in self.conditions if set(condition.names) <= set(names))
        return replace(
            replace(self, likeness=None, mixing=None).map(itemgetter(places)), names=tuple(names), conditions=conditions
        )

    @property
    def is_random(self) -> bool:
        return self.has_errors or self.pivot is not None or self.likeness is not None

    def __call__(self, true: Array, normal: Normal, catalog: Array = None) -> tuple[Array, Array]:
        """The values as seen, and which galaxies are selected.

        Galaxies with the same number in `catalog` share their shifts. Without it, each is a catalog of its own.
        """
        seen = true
        if self.is_random:
            noise = self.errors * normal(true.shape) if self.has_errors else 0
            shared = 0 if self.pivot is None else self._shared_offsets(true, normal, catalog)
            seen = self.displace(true, noise + shared)
        seen = self.detect(seen)
        return self._surveyed(seen, normal, catalog) if self.likeness else (seen, self.selects(seen))

    def _surveyed(self, values: Array, normal: Normal, catalog: Array) -> tuple[Array, Array]:
        likeness, galaxies = self.likeness, values.shape[:-1]
        assert likeness
        count = len(likeness.properties)
        latent = normal((*galaxies, LATENTS * count)) @ self.mixing.T
        if catalog is not None:  # the summary is rough, so each mock catalog has a slightly different survey
            latent = latent + SURVEY_SPREAD * normal((catalog.max() + 1, LATENTS * count))[catalog]
        latent = latent.reshape(*galaxies, LATENTS, count)

        true = self.columns(values)
        measured = likeness.measure(true, latent, normal((*galaxies, count)))
        # Noise does not make a galaxy without star formation one that SFR > 0 selects.
        selected = self._holds(
            {name: column * (true[name] != 0) for name, column in likeness.positive(measured).items() if name in true}
        )
        table = likeness.censor(measured, latent)
        return library(values).stack([table[name] for name in self.seen_names], -1), selected

    @property
    def seen_names(self) -> tuple[str, ...]:
        return (*self.names, *(self.likeness.table_names if self.likeness else ()))

    def inputs(self, seen: Array, names: Sequence[str]) -> Array:
        """What a network takes, of what was seen."""
        if not self.likeness:
            return seen[..., : len(names)]
        inputs = self.likeness.as_inputs(self.columns(seen))
        return library(seen).stack([inputs[name] for name in names], -1)

    def _shared_offsets(self, true: Array, normal: Normal, catalog: Array) -> Array:
        def draw(count: int) -> Array:
            return normal((*true.shape[:-1], count)) if catalog is None else normal((catalog.max() + 1, count))[catalog]

        mass = self.columns(true)["Mstar"][..., None]
        log_mass = library(mass).log10(mass)
        zero_points, tilts, z_h, z_a = draw(len(self.names)), draw(len(self.names)), draw(1), draw(1)
        amplitude = math.e ** (AMPLITUDE_SPREAD * z_a - AMPLITUDE_SPREAD**2)
        return amplitude * (self.shifts * (zero_points + TILT * tilts * (log_mass - self.pivot)) + self.hubble * z_h)

    def displace(self, values: Array, offsets: Array) -> Array:
        """Offsets are in dex for a logarithmic property, whose zeros so stay zero, and otherwise in its own unit."""
        return values * library(values).exp(LN10 * offsets * self.logarithmic) + offsets * ~self.logarithmic

    def detect(self, values: Array) -> Array:
        return values * ((values >= self.floors) | (values < 0))

    def selects(self, values: Array) -> Array:
        return self._holds(self.columns(values))

    def _holds(self, columns: Mapping[str, Array]) -> Array:
        selected = True
        with np.errstate(divide="ignore", invalid="ignore"):
            for condition in self.conditions:
                selected = condition.holds(columns) & selected
        return selected

    def might_select(self, true: Array) -> np.ndarray:
        """Which galaxies of a frame noise could carry into the selection. Training need not draw the others."""
        possible = np.ones(len(true), bool)
        for condition in self.conditions:
            if self.likeness and condition.value != 0:  # its errors may be of any size
                continue
            part = replace(self.only(condition.names), conditions=(condition,))
            values = true[list(condition.names)].to_numpy(np.float32)
            directions = np.array([1, -1], np.float32)[: len(part.names)]  # a ratio rises as its denominator falls
            push = REACH * part.errors * directions
            raised, lowered = (part.detect(part.displace(values, offsets)) for offsets in (push, -push))
            possible &= part.selects(raised) | part.selects(lowered)
        return possible

    def columns(self, values: Array) -> dict[str, Array]:
        return {name: values[..., index] for index, name in enumerate(self.seen_names[: values.shape[-1]])}
