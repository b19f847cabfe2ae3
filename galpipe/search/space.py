"""A study's search space, in Optuna's terms."""

from dataclasses import replace
from typing import Any

import optuna

from galpipe.campaign.job import StudySpec
from galpipe.nn.recipe import Settings


def default_point(spec: StudySpec) -> dict[str, Any]:
    """The settings of the first trial: the study's own, or the nearest that its ranges allow."""
    settings = vars(spec.settings)
    return {name: min(max(settings[name], limits.low), limits.high) for name, limits in spec.space.items()}


def suggest(trial: optuna.Trial, spec: StudySpec) -> Settings:
    """A trial trains one member; the final model is the ensemble."""
    point: dict[str, Any] = {}
    for name, (low, high, step, log) in spec.space.items():
        if isinstance(low, int):
            point[name] = trial.suggest_int(name, low, int(high), step=int(step or 1), log=log)
        else:
            point[name] = trial.suggest_float(name, low, high, step=step, log=log)
    return replace(spec.settings, members=1, **point)
