"""`train --like`, `adapt` and `sample` at their usual size, and at ten times that."""

from collections.abc import Callable

import pandas as pd

import galpipe
from benchmarks import development
from benchmarks.harness import SPLIT, Bench, timed
from benchmarks.scoring import QUIET
from benchmarks.surveys import TASK, mock_survey

GALAXIES, DRAWS = 10_000, 1000


def check_growth(bench: Bench, name: str, function: Callable[[int], object]) -> None:
    """`function` is told how many times the usual size to take."""
    usual, tenfold = (timed(lambda times=times: function(times))[0] for times in (1, 10))
    bench.check(f"{name}: time at ten times the size ({tenfold:.1f} s over {usual:.1f} s)", tenfold / usual, high=12)


def repeated(table: pd.DataFrame, times: int) -> pd.DataFrame:
    return pd.concat([table] * times, ignore_index=True)


def measure(bench: Bench) -> None:
    works = {1: bench.work("real"), 10: bench.work("tenfold")}
    test, tng = galpipe.load(works[1], split="test", splits=SPLIT), development.read(bench.data)[0]
    survey = mock_survey(test, 0)
    check_growth(
        bench,
        "`train --like`, the suite and the table",
        lambda times: galpipe.train(works[times], **TASK, like=repeated(survey, times)),
    )
    model = galpipe.train(works[1], given="Omega_b", split=SPLIT, properties=tng.properties)
    check_growth(bench, "`adapt`", lambda times: galpipe.adapt(model, repeated(tng.galaxies, times), works[1], **QUIET))
    check_growth(bench, "`sample`", lambda times: model.sample(repeated(test[:GALAXIES], times), DRAWS))
