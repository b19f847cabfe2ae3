"""What each recipe's search may vary."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from galpipe.dataset.task import Recipe, Task
from galpipe.nn.recipe import SPACES, Settings, default_settings

if TYPE_CHECKING:
    import optuna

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
