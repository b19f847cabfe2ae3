"""The ranking of properties (Figure 3) as a stage that resumes. It needs no model."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from galpipe.analysis import elimination
from galpipe.analysis.evaluation import FORMAT, ranking_path, read_table, write_table
from galpipe.analysis.metrics import resampled_sums, with_intervals
from galpipe.campaign.job import RANKING_FIGURE
from galpipe.campaign.plan import Plan
from galpipe.dataset.galaxies import TrainingData, number_simulations, unseen_galaxies
from galpipe.dataset.scope import Scope
from galpipe.dataset.sources import WorkOrTable, scope_of
from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint, read_json, write_json
from galpipe.nn.recipe import Settings
from galpipe.wording import Notify, silent

NETWORK_ONLY = {"recipe", "seed", "systematics", *(field.name for field in fields(Settings))}


def ranked_scopes(plan: Plan) -> list[Scope]:
    return [study.scope for study in plan.studies if RANKING_FIGURE in study.spec.figures]


def rank_studies(plan: Plan) -> None:
    for scope in ranked_scopes(plan):
        rank_scope(scope)


def ranking_key(scope: Scope) -> str:
    """Names all that a ranking depends on, so that jobs which differ only in their networks share it."""
    task = scope.task
    asked = task.model_dump(exclude={"suites", "set", "z", "parameters", *NETWORK_ONLY}, exclude_defaults=True)
    data = [(dataset.label, dataset.checksum) for dataset in scope.datasets]
    asked["like"] = scope.likeness and scope.likeness.model_dump()
    return fingerprint(FORMAT, elimination.METHOD, asked, leading(task.parameters), data)


def rank(
    work_or_table: WorkOrTable,
    suite: str | None = None,
    set: str | None = None,
    z: float | None = None,
    *,
    parameter: str = "Omega_m",
    given: str | Sequence[str] = (),
    properties: str | Sequence[str] = (),
    select: str = "",
    split: str | None = None,
) -> pd.DataFrame:
    """Order the properties by backward elimination with gradient-boosted trees. The arguments are those of `train`.

    Returns:
        A row for each `property`, most important first, with the test `rmse` of it and all those above it, and that
        as a `loss_percent` against using them all. Both have 95% intervals.
    """
    options = {"suites": suite, "set": set, "z": z, "parameters": parameter, "given": given, "properties": properties}
    return rank_scope(scope_of(work_or_table, options | {"select": select, "split": split}, "rank"))


def rank_scope(scope: Scope, notify: Notify = silent) -> pd.DataFrame:
    """Kept in the work folder, where there is one."""
    if not scope.manifest.in_memory:
        return _rank(scope, ranking_path(scope.manifest.work, ranking_key(scope)), notify)
    with TemporaryDirectory() as folder:
        return _rank(scope, Path(folder, "ranking.parquet"), notify)


def _rank(scope: Scope, path: Path, notify: Notify) -> pd.DataFrame:
    if path.exists():
        return read_table(path)
    task, data = scope.task, TrainingData.read(scope).observed_once()
    parameter = leading(task.parameters)
    test = _test_galaxies(scope)
    simulation = test["simulation_index"].to_numpy()
    train = elimination.jittered(data.train, scope.inputs[: len(task.properties)], [*task.given, parameter])
    search = elimination.Elimination(train, data.valid, parameter, task.known)

    checkpoint = path.with_suffix(".json")
    steps: list[dict[str, Any]] = read_json(checkpoint, FORMAT)["steps"] if checkpoint.exists() else []
    while len(steps) < len(task.properties):
        fit = search.best(elimination.without_each(steps[-1]["properties"]) if steps else [task.properties])
        by_simulation = np.bincount(simulation, search.squared_errors(fit.trees, fit.properties, test))
        steps.append({"properties": fit.properties, "valid_rmse": fit.rmse, "test_errors": by_simulation.tolist()})
        write_json(checkpoint, {"steps": steps}, FORMAT)
        notify(f"Chose {len(steps)} of {len(task.properties)} sets")

    table = _tabulate(steps, np.bincount(simulation)).assign(
        parameter=parameter,
        given=" ".join(task.known),
        train=", ".join(dataset.label for dataset in scope.datasets),
        synthetic=any(dataset.synthetic for dataset in scope.datasets),
    )
    write_table(path, table)
    checkpoint.unlink(missing_ok=True)
    return table


def _test_galaxies(scope: Scope) -> pd.DataFrame:
    test = number_simulations([unseen_galaxies(scope, dataset) for dataset in scope.datasets])
    if test.empty:
        label = scope.datasets[0].label
        raise GalpipeError(f"{label} has no galaxies in test simulations. Ingest more, or change the split.")
    return test


def _tabulate(steps: list[dict[str, Any]], galaxies_by_simulation: np.ndarray) -> pd.DataFrame:
    terms = [galaxies_by_simulation, *(step["test_errors"] for step in steps)]
    counts, *errors = resampled_sums(terms, np.arange(len(galaxies_by_simulation)))
    order: list[str] = []
    rows = []
    for step, error in zip(reversed(steps), reversed(errors), strict=True):
        order += [name for name in step["properties"] if name not in order]
        accuracy = {"rmse": np.sqrt(error / counts), "loss_percent": 100 * (np.sqrt(error / errors[0]) - 1)}
        rows.append(
            {"rank": len(order), "property": order[-1]} | with_intervals(accuracy) | {"valid_rmse": step["valid_rmse"]}
        )
    return pd.DataFrame(rows)
