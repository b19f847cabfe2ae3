"""What each recipe's search may vary."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from galpipe.model.settings import Settings, default_settings
from galpipe.model.task import Recipe, Task

if TYPE_CHECKING:
    import optuna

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
RANDOM_TRIALS: dict[Recipe, int] = {"fast": 10, "paper": 30}


def default_point(task: Task) -> dict[str, Any]:
    return {name: getattr(default_settings(task), name) for name in SPACES[task.recipe]}


def suggest(trial: "optuna.Trial", task: Task) -> Settings:
    """A trial trains one member; the final model is the ensemble."""
    point = {
        name: (trial.suggest_int if isinstance(limits["low"], int) else trial.suggest_float)(name, **limits)
        for name, limits in SPACES[task.recipe].items()
    }
    return replace(default_settings(task), members=1, **point)  # type: ignore[arg-type]
