"""What a model was made from, and where it holds."""

from typing import Any

from pydantic import BaseModel

from galpipe.dataset.task import Task
from galpipe.nn.recipe import Settings


class Card(BaseModel, frozen=True):
    task: Task
    settings: Settings
    z: float
    mass_cut: float
    fixed: dict[str, float]
    synthetic: bool
    trained_on: dict[str, list[int]]  # "Suite/SET": training and validation simulations
    provenance: dict[str, Any]

    @property
    def properties(self) -> tuple[str, ...]:
        return self.task.properties

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.task.parameters

    @property
    def given(self) -> tuple[str, ...]:
        return self.task.given

    def __str__(self) -> str:
        task = self.task
        given = f" given {', '.join(task.given)}" if task.given else ""
        fixed = [f"{name} = {value:g}" for name, value in self.fixed.items()]
        holds = ", ".join([f"z = {self.z:g}", f"Mstar >= {self.mass_cut:.3g} Msun/h", *fixed])
        errors = ", ".join(f"{name} {dex:g} dex" for name, dex in task.errors.items())
        floors = ", ".join(f"{name} {floor:g}" for name, floor in task.floors.items())
        lines = [
            f"A model of {', '.join(task.parameters)}{given}, from {', '.join(task.properties)}.",
            f"Trained with the {task.recipe} recipe on {' and '.join(self.trained_on)}. It holds at {holds}.",
            errors and f"It assumes measurement errors of {errors}.",
            floors and f"It reads values under these floors as not detected: {floors}.",
            self.synthetic and "SYNTHETIC: it learnt from mock galaxies, and says nothing of real ones.",
        ]
        return "\n".join(line for line in lines if isinstance(line, str) and line)
