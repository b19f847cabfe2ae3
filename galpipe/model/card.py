"""What a model was made from, and where it holds."""

from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, PlainSerializer

from galpipe.catalog.layout import list_redshifts, name_key
from galpipe.catalog.properties import Property
from galpipe.dataset.likeness import Likeness
from galpipe.dataset.task import COSMOLOGY, Task
from galpipe.nn.recipe import Settings

NamedProperty = Annotated[Property, PlainSerializer(Property._asdict)]


class Lap(NamedTuple):
    """A point on the loss curve."""

    epoch: float
    training_loss: float  # a member's, averaged over the lap's steps
    validation_loss: float  # the ensemble's, at its end


class Adaptation(BaseModel, frozen=True):
    """The galaxies of another code that a model was carried over to."""

    source: str
    suite: str | None
    simulations: list[str]
    galaxies: int


class Card(BaseModel, frozen=True):
    task: Task
    settings: Settings
    columns: tuple[NamedProperty, ...]  # the network's inputs, and then any that only the selection needs
    outputs: tuple[str, ...]  # the parameters, in the network's order
    prior: dict[str, tuple[float, float]]  # each one's range
    redshifts: tuple[float, ...]
    mass_cut: float
    fixed: dict[str, float]
    synthetic: bool
    trained_on: dict[str, list[int]]  # "Suite/SET": training and validation simulations
    systematics: dict[str, float] = {}  # the size of each property's shift, in the answer for other codes
    likeness: Likeness | None = None  # of the survey's table that it was trained like
    adapted_on: Adaptation | None = None
    history: tuple[Lap, ...] = ()
    provenance: dict[str, Any]

    @property
    def properties(self) -> tuple[str, ...]:
        return self.task.properties

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.task.parameters

    @property
    def given(self) -> tuple[str, ...]:
        return self.task.known

    @property
    def is_of_format_1(self) -> bool:
        """Such a model has no answer for other codes, and no record of the prior that it learnt."""
        return not self.systematics

    @property
    def z(self) -> float:
        return self.redshifts[0]

    @property
    def inputs(self) -> tuple[str, ...]:
        """The network's: the properties, what is given, and any errors and limits."""
        extra = self.likeness.extra_inputs if self.likeness else ()
        return tuple(column.name for column in (*self.columns[: len(self.properties) + len(self.given)], *extra))

    @property
    def output_order(self) -> list[int]:
        """Where each of `parameters` is among the `outputs`."""
        return [self.outputs.index(name) for name in self.parameters]

    @property
    def fixed_cosmology(self) -> dict[str, float]:
        """The fixed parameters that mean the same for any galaxy."""
        return {name: value for name, value in self.fixed.items() if name in COSMOLOGY}

    def is_own_code(self, suite: str | None, synthetic: bool) -> bool:
        """Whether galaxies of that suite come from the code that the model was trained on, or adapted to."""
        own = [self.adapted_on.suite or ""] if self.adapted_on else self.task.suites
        return bool(suite and name_key(suite) in map(name_key, own)) and synthetic == self.synthetic

    def __str__(self) -> str:
        task = self.task
        given = f" given {', '.join(self.given)}" if self.given else ""
        limits = [list_redshifts(self.redshifts), f"Mstar >= {self.mass_cut:.3g} Msun/h", *map(str, task.selection)]
        limits += [f"{name} = {value:g}" for name, value in self.fixed.items()]
        lines = [
            f"A model of {', '.join(task.parameters)}{given}, from {', '.join(task.properties)}.",
            f"Trained with the {task.recipe} recipe on {' and '.join(self.trained_on)}. "
            f"It holds at {', '.join(limits)}.",
        ]
        if adapted := self.adapted_on:
            lines.append(
                f"Adapted on {adapted.galaxies:,} galaxies of {adapted.source}, from the simulations "
                f"{', '.join(adapted.simulations[:10])}{' and others' if adapted.simulations[10:] else ''}."
            )
        if self.likeness:
            lines.append(str(self.likeness))
        if task.errors:
            lines.append(f"It assumes measurement errors of {self._offsets(task.errors)}.")
        if task.floors:
            floors = ", ".join(f"{name} {floor:g}" for name, floor in task.floors.items())
            lines.append(f"It reads values under these floors as not detected: {floors}.")
        if self.systematics:
            lines.append(f"For other codes and the sky it allows shared shifts of {self._offsets(self.systematics)}.")
        if self.synthetic:
            lines.append("SYNTHETIC: it learnt from mock galaxies, and says nothing of real ones.")
        return "\n".join(lines)

    def with_unit(self, name: str, offset: float) -> str:
        """An error or a shift: in dex, or in its own unit if the property is signed."""
        unit = next((column.unit for column in self.columns if column.name == name and not column.logarithmic), "dex")
        return f"{offset:.2g} {unit}".strip()

    def _offsets(self, sizes: dict[str, float]) -> str:
        return ", ".join(f"{name} {self.with_unit(name, size)}" for name, size in sizes.items())
