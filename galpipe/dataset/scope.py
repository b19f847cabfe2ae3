"""A task matched against a store's manifest, before any galaxy is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from galpipe.catalog.properties import KNOWN, PROPERTIES, Property
from galpipe.dataset.splits import Split
from galpipe.dataset.systematics import HUBBLE
from galpipe.dataset.task import COSMOLOGY, REDSHIFT, Task
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Dataset, Manifest, NotIngested

SCATTER_MARGIN = 2  # errors of Mstar, between the store's cut and the default one


@dataclass(frozen=True)
class Scope:
    """The datasets, simulations and columns that a task covers.

    Names are put in a fixed order here, so that the order in which a user lists them changes no result.
    """

    manifest: Manifest
    task: Task
    datasets: tuple[Dataset, ...]  # one for each suite and redshift
    only: Mapping[str, Collection[int]] | None = None  # by "Suite/SET": no other simulations are used

    @classmethod
    def of(cls, manifest: Manifest, task: Task) -> Self:
        """Raises NotIngested where more data would do, and any other GalpipeError where the task is wrong."""
        found = [manifest.find(suite, task.set, z) for suite in task.suites for z in task.redshifts]
        datasets = tuple({dataset.label: dataset for dataset in found}.values())
        if len({dataset.synthetic for dataset in datasets}) > 1:
            raise GalpipeError(
                f"Some of {', '.join(task.suites)} are synthetic and some real. Keep mocks in their own --work."
            )
        properties = task.properties or _default_properties(datasets)
        scope = cls(manifest, task.model_copy(update={"properties": properties}), datasets)
        for dataset in datasets:
            scope._check_parameters(dataset)
        for dataset in datasets:
            scope.require_galaxies(dataset)
            scope._check_splits(dataset)
        scope._check_observation()
        return scope

    @property
    def synthetic(self) -> bool:
        return self.datasets[0].synthetic

    @property
    def redshifts(self) -> tuple[float, ...]:
        """Of the first suite. The others' may differ a little, and stand for these."""
        return tuple(dataset.z for dataset in self.datasets if dataset.suite == self.datasets[0].suite)

    @property
    def mass_cut(self) -> float:
        """The task's cut, or else the store's, raised so that noisy masses can scatter across it both ways."""
        stored = max(dataset.mass_cut for dataset in self.datasets)
        return self.task.mass_cut or stored * 10 ** (SCATTER_MARGIN * self.task.errors.get("Mstar", 0))

    @property
    def fixed(self) -> dict[str, float]:
        """The parameters that have one value in all the datasets."""
        first, *others = (dataset.fixed for dataset in self.datasets)
        return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

    @property
    def outputs(self) -> tuple[str, ...]:
        """The parameters as the network orders them. The first one's precision weights the galaxies of a catalog."""
        return tuple(sorted(self.task.parameters, key=lambda name: (name != "Omega_m", name)))

    @cached_property
    def inputs(self) -> tuple[Property, ...]:
        """What the network takes: the properties, and then what is given."""
        places = {name: place for place, name in enumerate(KNOWN)}
        names = sorted(self.task.properties, key=lambda name: (places.get(name, len(places)), name))
        return (*(self.datasets[0].properties[name] for name in names), *map(self._given, sorted(self.task.known)))

    @cached_property
    def columns(self) -> tuple[Property, ...]:
        """The inputs, and then the properties that only the mass cut and the selection need."""
        extra = [name for name in self._needed if name not in self.task.properties]
        return (*self.inputs, *(self.datasets[0].properties[name] for name in extra))

    def simulations(self, dataset: Dataset, *splits: Split) -> list[int]:
        assigned = self.task.splits
        numbers = (
            dataset.counts if self.only is None else sorted(dataset.counts.keys() & self.only.get(family(dataset), ()))
        )
        return [number for number in numbers if assigned.of(number) in splits]

    @property
    def trained_on(self) -> dict[str, list[int]]:
        """The training and validation simulations, by "Suite/SET"."""
        numbers: dict[str, set[int]] = {}
        for dataset in self.datasets:
            numbers.setdefault(family(dataset), set()).update(self.simulations(dataset, "train", "valid"))
        return {name: sorted(used) for name, used in numbers.items()}

    def require_galaxies(self, dataset: Dataset) -> None:
        """Refuse a dataset that lacks a property that the task needs, or its lightest galaxies."""
        for name in self._needed:
            if name in dataset.properties:
                continue
            held = ", ".join(dataset.properties)
            if name in KNOWN or any(name in other.properties for other in self.manifest.datasets):
                raise NotIngested(f"{dataset.label} has no {name}, only {held}. Ingest it with that property.")
            raise GalpipeError(f"unknown property {name!r}; the properties of {dataset.label} are {held}.")
        for column in self.columns:
            theirs = dataset.properties.get(column.name, column)
            if (theirs.unit, theirs.logarithmic) != (column.unit, column.logarithmic):
                raise GalpipeError(
                    f"{column.name} has another unit or scale in {dataset.label} than in {self.datasets[0].label}. "
                    "Ingest both alike."
                )
        if self.mass_cut < dataset.mass_cut:
            raise NotIngested(
                f"{dataset.label} holds only Mstar >= {dataset.mass_cut:.3g} Msun/h. "
                f"Run galpipe ingest --mass-cut {self.mass_cut:.3g}."
            )

    @property
    def _needed(self) -> list[str]:
        selected_on = [name for condition in self.task.selection for name in condition.names]
        return list(dict.fromkeys([*self.task.properties, "Mstar", *selected_on]))

    def _given(self, name: str) -> Property:
        positive = name != REDSHIFT and all(dataset.ranges[name][0] > 0 for dataset in self.datasets)
        return Property(name, logarithmic=positive)

    def _check_parameters(self, dataset: Dataset) -> None:
        varying = ", ".join(name for name in dataset.parameters if name not in dataset.fixed) or "none"
        for name in (*self.task.parameters, *self.task.given):
            if name in dataset.fixed and name in self.task.parameters:
                raise GalpipeError(
                    f"{name} never varies in {dataset.label}, so it cannot be inferred. These vary: {varying}."
                )
            if name == REDSHIFT and name in self.task.given:
                continue
            if name not in dataset.parameters:
                raise GalpipeError(f"{dataset.label} has no parameter {name!r}. Choose from: {varying}.")
            if len(self.task.suites) > 1 and name not in COSMOLOGY:
                raise GalpipeError(
                    f"{name} means something different in each suite. Train on one suite, or leave it out."
                )

    def _check_splits(self, dataset: Dataset) -> None:
        for split in ("train", "valid"):
            if not any(dataset.counts[number] for number in self.simulations(dataset, split)):
                raise NotIngested(
                    f"{dataset.label} has no galaxies in its {split} split. "
                    "Ingest more simulations, or give another split."
                )

    def _check_observation(self) -> None:
        for name in (*self.task.errors, *self.task.floors):
            if name not in self._needed:
                raise GalpipeError(f"{name!r} has an error or a floor, but is not among {', '.join(self._needed)}.")
        for name in self.task.systematics:
            if name not in (*self._needed, HUBBLE):
                raise GalpipeError(f"{name!r} has a systematic, but is not among {', '.join(self._needed)}, {HUBBLE}.")
        for name in self.task.floors:
            if not self.datasets[0].properties[name].logarithmic:
                raise GalpipeError(f"{name} can be negative, so it can have no floor. Use a selection instead.")


def family(dataset: Dataset) -> str:
    """What a dataset shares with those of the same simulations at other redshifts."""
    return f"{dataset.suite}/{dataset.set}"


def _default_properties(datasets: tuple[Dataset, ...]) -> tuple[str, ...]:
    """The paper's 14 where the datasets have them all, and otherwise every property that they share."""
    shared = [name for name in datasets[0].properties if all(name in dataset.properties for dataset in datasets)]
    return tuple(PROPERTIES) if PROPERTIES.keys() <= set(shared) else tuple(shared)
