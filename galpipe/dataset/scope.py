"""A task matched against a store's manifest, before any galaxy is read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from galpipe.catalog.properties import KNOWN, PROPERTIES, Property
from galpipe.dataset.likeness import Likeness
from galpipe.dataset.splits import Split
from galpipe.dataset.systematics import HUBBLE
from galpipe.dataset.task import COSMOLOGY, REDSHIFT, Task
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Dataset, Manifest, NotIngested

Like = Likeness | tuple[Any, Any] | None

SURVEY_MARGIN = 2  # a factor in Mstar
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
    likeness: Likeness | None = None

    @classmethod
    def of(cls, manifest: Manifest, task: Task, like: Like = None) -> Self:
        """Raises NotIngested where more data would do, and any other GalpipeError where the task is wrong.

        `like` stands in for the task's paths: a likeness that is known already, or a table and its survey file.
        """
        found = [manifest.find(suite, task.set, z) for suite in task.suites for z in task.redshifts]
        datasets = tuple({dataset.label: dataset for dataset in found}.values())
        if len({dataset.synthetic for dataset in datasets}) > 1:
            raise GalpipeError(
                f"Some of {', '.join(task.suites)} are synthetic and some real. Keep mocks in their own --work."
            )
        likeness = like if isinstance(like, Likeness) else _read_likeness(task, datasets, like)
        properties = task.properties or _default_properties(datasets, likeness)
        scope = cls(manifest, task.model_copy(update={"properties": properties}), datasets, likeness=likeness)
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
        """The task's cut, or else the store's, raised so that noisy masses can scatter across it both ways.

        Like a survey, it is lowered instead, so that a row is answered if its galaxy may well be above the store's.
        """
        stored = max(dataset.mass_cut for dataset in self.datasets)
        if self.likeness:
            return self.task.mass_cut or stored / SURVEY_MARGIN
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

    @property
    def network_inputs(self) -> tuple[Property, ...]:
        """The inputs, and then a survey's errors and limits."""
        return (*self.inputs, *(self.likeness.extra_inputs if self.likeness else ()))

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
        if (self.task.mass_cut or self.mass_cut * (SURVEY_MARGIN if self.likeness else 1)) < dataset.mass_cut:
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


def _read_likeness(task: Task, datasets: tuple[Dataset, ...], like: tuple[Any, Any] | None) -> Likeness | None:
    if not task.like:
        return None
    from galpipe.dataset.likeness_fit import read_likeness  # with pandas, which planning otherwise does without

    source, survey = like or (task.like, task.survey)
    wanted = {*task.properties, "Mstar"} if task.properties else datasets[0].properties
    offered = {name: column for name, column in datasets[0].properties.items() if name in wanted}
    cut = task.mass_cut or max(dataset.mass_cut for dataset in datasets) / SURVEY_MARGIN
    likeness = read_likeness(source, survey, offered, cut, sorted({dataset.z for dataset in datasets}), print)
    if missing := [name for name in task.properties if not likeness.measured(name)]:
        raise GalpipeError(f"{likeness.source} has no values of {missing[0]}. Leave it out of the properties.")
    if twice := [each.name for each in likeness.properties if each.errors and each.name in task.errors]:
        raise GalpipeError(f"{likeness.source} has its own errors of {twice[0]}. Leave it out of the errors.")
    if task.properties and "Mstar" not in task.properties:
        raise GalpipeError("A model that is trained like a table needs Mstar among its properties. Add it.")
    return likeness


def _default_properties(datasets: tuple[Dataset, ...], likeness: Likeness | None) -> tuple[str, ...]:
    """A survey's; or the paper's 14 where the datasets have them all; or else every property that they share."""
    if likeness:
        return tuple(each.name for each in likeness.properties)
    shared = [name for name in datasets[0].properties if all(name in dataset.properties for dataset in datasets)]
    return tuple(PROPERTIES) if PROPERTIES.keys() <= set(shared) else tuple(shared)
