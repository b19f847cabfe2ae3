"""A network's hyperparameters, and each recipe's defaults."""

from dataclasses import dataclass, replace

from galpipe.model.task import Recipe, Task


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


def default_settings(task: Task) -> Settings:
    settings = DEFAULTS[task.recipe]
    return replace(settings, epochs=task.epochs or settings.epochs)
