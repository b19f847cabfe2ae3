"""The ranking of properties (Figure 3) as a stage that resumes. It needs no model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from galpipe.analysis import elimination
from galpipe.analysis.metrics import leading, resampled_sums, with_intervals
from galpipe.analysis.results import FORMAT, ranking_path, read_table, write_table
from galpipe.campaign.job import RANKING_FIGURE
from galpipe.campaign.plan import Plan
from galpipe.dataset.galaxies import TrainingData, galaxies
from galpipe.dataset.holdings import training_datasets
from galpipe.dataset.task import Task
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint, read_json, write_json
from galpipe.store.manifest import Dataset, Manifest


def ranked_tasks(plan: Plan) -> list[Task]:
    return [study.spec.task for study in plan.studies if RANKING_FIGURE in study.spec.figures]


def rank_studies(plan: Plan) -> None:
    for task in ranked_tasks(plan):
        rank(plan.work, task)


def ranking_key(work: Path, task: Task) -> str:
    """Names all that a ranking depends on, so that jobs which differ only in their networks share it."""
    asked = task.model_dump(mode="json", exclude={"suites", "set", "z", "parameters", "recipe", "epochs", "seed"})
    data = [(dataset.label, dataset.checksum) for dataset in training_datasets(Manifest.read(work), task)]
    return fingerprint(FORMAT, elimination.METHOD, asked, leading(task.parameters), data)


def rank(work: Path, task: Task, say: Callable[[str], object] = lambda progress: None) -> pd.DataFrame:
    """A row for each property, most important first, with the test RMSE of it and all those above it."""
    path = ranking_path(work, ranking_key(work, task))
    if path.exists():
        return read_table(path)
    parameter, data = leading(task.parameters), TrainingData.read(work, task)
    test, box = _test_galaxies(work, task, data.datasets)
    search = elimination.Elimination(data.train, data.valid, parameter, task.given)

    checkpoint = path.with_suffix(".json")
    steps: list[dict[str, Any]] = read_json(checkpoint, FORMAT)["steps"] if checkpoint.exists() else []
    while len(steps) < len(task.properties):
        fit = search.best(elimination.without_each(steps[-1]["properties"]) if steps else [task.properties])
        by_box = np.bincount(box, search.squared_errors(fit.trees, fit.properties, test))
        steps.append({"properties": fit.properties, "valid_rmse": fit.rmse, "test_errors": by_box.tolist()})
        write_json(checkpoint, {"steps": steps}, FORMAT)
        say(f"Chose {len(steps)} of {len(task.properties)} sets")

    table = _tabulate(steps, np.bincount(box)).assign(
        parameter=parameter,
        given=" ".join(task.given),
        train=", ".join(dataset.label for dataset in data.datasets),
        synthetic=any(dataset.synthetic for dataset in data.datasets),
    )
    write_table(path, table)
    checkpoint.unlink(missing_ok=True)
    return table


def _test_galaxies(work: Path, task: Task, datasets: tuple[Dataset, ...]) -> tuple[pd.DataFrame, np.ndarray]:
    """The galaxies, and a number for each one's box: two suites both have a simulation 7."""
    test = pd.concat([galaxies(work, task, dataset, "test").assign(sample=dataset.label) for dataset in datasets])
    if test.empty:
        raise GalpipeError(
            f"{datasets[0].label} has no galaxies in test simulations. Ingest more, or change the split."
        )
    return test, test.groupby(["sample", "simulation"]).ngroup().to_numpy()


def _tabulate(steps: list[dict[str, Any]], galaxies_by_box: np.ndarray) -> pd.DataFrame:
    terms = [galaxies_by_box, *(step["test_errors"] for step in steps)]
    counts, *errors = resampled_sums(terms, np.arange(len(galaxies_by_box)))
    order: list[str] = []
    rows = []
    for step, error in zip(reversed(steps), reversed(errors), strict=True):
        order += [name for name in step["properties"] if name not in order]
        accuracy = {"rmse": np.sqrt(error / counts), "loss_percent": 100 * (np.sqrt(error / errors[0]) - 1)}
        rows.append(
            {"rank": len(order), "property": order[-1]} | with_intervals(accuracy) | {"valid_rmse": step["valid_rmse"]}
        )
    return pd.DataFrame(rows)
