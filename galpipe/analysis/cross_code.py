"""A model on another code: with the paper's error bars, with the default ones, and after adaptation."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from galpipe.analysis.combination import UNCHECKED, combination_scores
from galpipe.analysis.departures import departures
from galpipe.analysis.evaluation import ADAPTED, DEFAULT, PAPERS
from galpipe.analysis.metrics import averaged, scores_of, triple
from galpipe.campaign.study import StudyPlan, Test
from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError
from galpipe.model.adapt import adapt
from galpipe.model.model import Model
from galpipe.wording import silent

ONE_COSMOLOGY = 0.1  # departures are measured on the simulations within this share of the median parameter
FEWEST_DETECTED = 10  # a property that is zero in all but so few galaxies has no departure


class CrossCode(NamedTuple):
    tables: dict[str, pd.DataFrame]
    remarks: list[str]


def cross_code(study: StudyPlan, test: Test, model: Model, galaxies: pd.DataFrame) -> CrossCode:
    """All three answers are scored on the same galaxies: those that the adaptation did not see."""
    parameter, remarks = leading(study.spec.parameters), []
    seen = _for_adaptation(test, galaxies)
    names = ", ".join(test.dataset.name(number) for number in galaxies["simulation"][seen].unique())
    answers = {PAPERS: (model, True), DEFAULT: (model, False)}
    try:
        answers[ADAPTED] = adapt(model, galaxies[seen], study.work, notify=silent), True
        left_out = galaxies[~seen]
    except GalpipeError as refusal:
        remarks.append(f"{study.name} is not adapted to {test.dataset.label}: {refusal}")
        left_out, names = galaxies, ""

    scores, points = [], []
    for answer, (answering, same_code) in answers.items():
        predictions = answering.predict(left_out, same_code=same_code, **UNCHECKED)
        scores += [{"answer": answer} | row for row in _scores(answering, same_code, left_out, predictions, parameter)]
        whole = answering.combine(left_out, by="simulation", same_code=same_code, **UNCHECKED).set_index("simulation")
        single = averaged(predictions, parameter)
        for size, table in (("1", single), ("all", whole.join(single[parameter]))):
            table = table[triple(parameter)].set_axis(["truth", "mean", "std"], axis=1)
            points.append(table.reset_index().assign(answer=answer, size=size))
    halves = bool(galaxies["simulation"][seen].isin(left_out["simulation"]).any()) and ADAPTED in answers
    tables = {
        "cross_code": pd.DataFrame(scores).assign(adapted_on=names, halves=halves),
        "cross_code_points": pd.concat(points),
        "departures": _departures(study, model, galaxies, parameter),
    }
    return CrossCode(tables, remarks)


def _for_adaptation(test: Test, galaxies: pd.DataFrame) -> pd.Series:
    """The galaxies of the simulations that the test names; or a random half, where those are all that it has."""
    simulation = galaxies["simulation"]
    named = [number for number in simulation.unique() if test.dataset.name(number) in test.adapt_on]
    chosen = simulation.isin(named if test.adapt_on else [simulation.iloc[0]])
    if chosen.all():
        return pd.Series(np.random.default_rng(0).permutation(len(galaxies)) % 2 == 0, galaxies.index)
    return chosen


def _scores(
    model: Model, same_code: bool, galaxies: pd.DataFrame, predictions: pd.DataFrame, parameter: str
) -> Iterator[dict[str, Any]]:
    """Of single galaxies, and then of catalogs of each size."""
    row = {"size": "1", "galaxies": 1.0, "catalogs": len(galaxies), "simulations": galaxies["simulation"].nunique()}
    yield row | scores_of(predictions, parameter)
    table = combination_scores(model, galaxies, predictions, parameter, same_code, sizes=(10, 100, None))
    yield from table.query("method == 'learnt'").drop(columns="method").to_dict("records")  # type: ignore[misc]


def _departures(study: StudyPlan, model: Model, galaxies: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """Beside each, the `allowed` size of shift that the model's default answer was trained with."""
    middle = galaxies[parameter].quantile(0.5, interpolation="lower")
    fiducial = galaxies[(galaxies[parameter] - middle).abs() <= ONE_COSMOLOGY * abs(middle)]
    columns = study.scope.inputs[: len(study.spec.properties)]
    logarithmic = [column.name for column in columns if column.logarithmic]
    names = [name for name in logarithmic if (fiducial[name] > 0).sum() > FEWEST_DETECTED]
    if not set(names) - {"Mstar"}:
        return pd.DataFrame(columns=["property", "zero_point", "tilt", "rms", "allowed"])
    table = departures(fiducial, study.data.observed_once().train, names).rename_axis("property").reset_index()
    return table.assign(allowed=table["property"].map(model.card.systematics))
