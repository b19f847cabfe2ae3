"""A network's hyperparameters, and each recipe's defaults."""

from dataclasses import dataclass, replace
from typing import Any

from galpipe.dataset.task import Recipe, Task


@dataclass(frozen=True)
class Settings:
    depth: int
    width: int
    dropout: float
    weight_decay: float
    learning_rate: float
    members: int
    epochs: float
    batch: int = 1024


DEFAULTS: dict[Recipe, Settings] = {
    "fast": Settings(depth=3, width=128, dropout=0.0, weight_decay=1e-2, learning_rate=5e-3, members=6, epochs=2),
    "paper": Settings(depth=2, width=256, dropout=0.2, weight_decay=1e-4, learning_rate=1e-3, members=1, epochs=40),
}
SPACES: dict[Recipe, dict[str, dict[str, Any]]] = {
    "fast": {
        "depth": {"low": 2, "high": 4},
        "width": {"low": 32, "high": 192, "step": 32},
        "dropout": {"low": 0.0, "high": 0.15, "step": 0.05},
        "weight_decay": {"low": 1e-4, "high": 1.0, "log": True},
        "learning_rate": {"low": 1e-3, "high": 2e-2, "log": True},
    },
    "paper": {
        "depth": {"low": 1, "high": 5},
        "width": {"low": 4, "high": 1500},
        "dropout": {"low": 0.2, "high": 0.8},
        "weight_decay": {"low": 1e-8, "high": 1.0, "log": True},
        "learning_rate": {"low": 1e-5, "high": 1e-1, "log": True},
    },
}


def default_settings(task: Task) -> Settings:
    settings = DEFAULTS[task.recipe]
    return replace(settings, epochs=task.epochs or settings.epochs)
