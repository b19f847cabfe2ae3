"""Inferred against true values: Figures 1, 2, 4, 6, 7 and 12."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from galpipe.analysis.cuts import ALL, CHI2_LIMITS, FLAG, kept_by
from galpipe.analysis.metrics import averaged, triple
from galpipe.analysis.results import Evaluation, Results, ScoredTest
from galpipe.report import style
from galpipe.report.style import Plate, plain, symbol
from galpipe.report.text import NAMES, with_interval, with_removed

POINT = ["truth", "mean", "std"]
EQ_9 = "Each point averages the posterior mean and standard deviation over the galaxies of one simulation (Eq. 9)."
SCORES = "The metrics are over single galaxies, with 95% intervals in brackets."
USES_TRUTH = "This cut uses the true {}, so it improves any model and cannot be made on observed galaxies."


class Panel(NamedTuple):
    study: Evaluation
    test: ScoredTest
    cut: str = ALL


def single_galaxies(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    tests = style.own_tests(study)
    if not tests:
        return None
    chosen = {
        test.label: study.table("predictions", test).groupby("simulation").sample(1, random_state=0) for test in tests
    }
    cells = [(test, parameter) for test in tests for parameter in test.parameters]
    figure, axes = _wrapped(len(cells), 3)
    numbers = []
    for (test, parameter), ax in zip(cells, axes, strict=True):
        points = chosen[test.label][["sample", "simulation", "subhalo", *triple(parameter)]]
        points.columns = pd.Index(["sample", "simulation", "subhalo", *POINT])
        _scatter(ax, points, style.look(results, test), study.scores(test, parameter=parameter))
        _frame(ax, points, cut=False)
        ax.set(xlabel=f"True {symbol(parameter)}", ylabel=f"Inferred {symbol(parameter)}")
        if len(tests) > 1:
            ax.set_title(style.dataset_heading(test))
        numbers.append(points.assign(study=study.name, parameter=parameter))
    figure.suptitle(f"Single galaxies of {' and '.join(map(style.dataset_heading, tests))}")
    caption = (
        "Each point is the posterior mean and standard deviation of one galaxy, drawn at random from each test "
        "simulation. The metrics are over all test galaxies, with 95% intervals in brackets."
    )
    return Plate(figure, pd.concat(numbers), caption)


def redshifts(results: Results, studies: list[Evaluation]) -> Plate | None:
    cells = [Panel(study, test) for study in studies for test in style.own_tests(study)]
    if not cells:
        return None
    figure, axes = _wrapped(len(cells), 2 if len(cells) == 4 else 3, shared=_one_parameter(cells))
    for (study, test, _), ax in zip(cells, axes, strict=True):
        ambiguous = sum(other.test.label == test.label for other in cells) > 1
        ax.set_title(style.dataset_heading(test) + (f" ({study.name})" if ambiguous else ""))
    caption = f"Models trained and tested at one redshift. {EQ_9} {SCORES}"
    return Plate(figure, _draw(results, list(zip(cells, axes, strict=True))), caption)


def across_suites(results: Results, studies: list[Evaluation], cut: str = ALL) -> Plate | None:
    tests = {test.label: test for study in studies for test in style.compared_tests(study)}
    if not tests:
        return None
    cells = {
        (list(tests).index(test.label), column): Panel(study, test, cut)
        for column, study in enumerate(studies)
        for test in style.compared_tests(study)
    }
    figure, numbers = _grid(results, cells, list(tests.values()), [style.trained_on(s, studies) for s in studies])
    caption = f"Each model (columns) tested on each suite (rows). {EQ_9} {SCORES}"
    if cut == FLAG:
        figure.suptitle("Without flagged galaxies: the flag needs no true value")
        caption = (
            "As Figure 6, but without the galaxies that the model itself flags as unlike its training set. The flag "
            "needs no true value. A foreign galaxy can look typical and still be biased."
        )
    elif cut != ALL:
        limit, parameter = CHI2_LIMITS[cut], studies[0].parameter
        figure.suptitle(rf"Without galaxies of $\chi^2\geq{limit}$: uses the true {symbol(parameter)}")
        caption = f"{caption} Galaxies of χ² ≥ {limit} are removed. {USES_TRUTH.format(parameter)}"
    return Plate(figure, numbers, caption)


def harder_cuts(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    tests = [test for test in study.tests if test.whole]
    if not tests:
        return None
    cells = {
        (row, column): Panel(study, test, cut)
        for row, test in enumerate(tests)
        for column, cut in enumerate(CHI2_LIMITS)
    }
    figure, numbers = _grid(results, cells, tests, [rf"Without $\chi^2\geq{limit}$" for limit in CHI2_LIMITS.values()])
    figure.suptitle(f"{style.trained_on(study, studies)}; the cuts use the true {symbol(study.parameter)}")
    caption = (
        f"The {study.train} model on {' and '.join(map(style.dataset_name, tests))}, with three cuts on the χ² of "
        f"single galaxies. {EQ_9} {SCORES} {USES_TRUTH.format(study.parameter)}"
    )
    return Plate(figure, numbers, caption)


def _one_parameter(cells: Sequence[Panel]) -> bool:
    return len({cell.study.parameter for cell in cells}) == 1


def _wrapped(count: int, most_columns: int, shared: bool = False) -> tuple[Figure, list[Axes]]:
    columns = min(count, most_columns)
    height = 2.8 if count == 1 else 2.3
    figure, grid = style.panels(math.ceil(count / columns), columns, height, sharex=shared, sharey=shared)
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, list(grid.flat[:count])


def _grid(
    results: Results, cells: dict[tuple[int, int], Panel], rows: list[ScoredTest], columns: list[str]
) -> tuple[Figure, pd.DataFrame]:
    shared = _one_parameter(list(cells.values()))
    figure, grid = style.panels(len(rows), len(columns), 2.1, sharex=shared, sharey=shared)
    for ax, heading in zip(grid[0], columns, strict=True):
        ax.set_title(heading)
    for row, test in enumerate(rows):
        style.row_heading(grid[row, -1], plain(f"Tested on {style.dataset_name(test)}"))
        for ax in (ax for column, ax in enumerate(grid[row]) if (row, column) not in cells):
            ax.text(0.5, 0.5, "not tested", transform=ax.transAxes, ha="center", color="0.4")
    return figure, _draw(results, [(panel, grid[place]) for place, panel in cells.items()])


def _draw(results: Results, placed: list[tuple[Panel, Axes]]) -> pd.DataFrame:
    points = [_averages(panel) for panel, _ in placed]
    numbers, shared = pd.concat(points), _one_parameter([panel for panel, _ in placed])
    for ((study, test, cut), ax), own in zip(placed, points, strict=True):
        _scatter(ax, own, style.look(results, test), study.scores(test, cut))
        _frame(ax, numbers if shared else own, cut != ALL)
        ax.set(xlabel=f"True {symbol(study.parameter)}", ylabel=f"Inferred {symbol(study.parameter)}")
        if shared:
            ax.label_outer()
    return numbers


def _averages(panel: Panel) -> pd.DataFrame:
    """Eq. 9, over the galaxies that the panel's cut keeps."""
    study, test, cut = panel
    galaxies = study.table("predictions", test)
    points = averaged(galaxies[kept_by(cut, galaxies, study.parameter)], study.parameter)
    points = points.set_axis([*POINT, "galaxies"], axis=1)
    return points.reset_index().assign(study=study.name, sample=test.label, parameter=study.parameter, cut=cut)


def _scatter(ax: Axes, points: pd.DataFrame, look: dict[str, Any], scores: pd.Series) -> None:
    truth, mean, std = (points[column] for column in POINT)
    ax.vlines(truth, mean - std, mean + std, look["color"], linewidth=0.6, alpha=0.6)
    ax.plot(truth, mean, linestyle="none", markersize=2.2, **look)
    lines = [f"{name} = {with_interval(scores, metric)}" for metric, name in NAMES.items()]
    if scores["cut"] != ALL:
        lines.append(f"removed: {with_interval(with_removed(scores), 'removed')}")
    ax.text(0.04, 0.965, "\n".join(lines), transform=ax.transAxes, va="top", fontsize=7, linespacing=1.1)


def _frame(ax: Axes, points: pd.DataFrame, cut: bool) -> None:
    """Limits that hold every error bar, with room above them for the metrics."""
    if points.empty:
        return
    first, last = points["truth"].min(), points["truth"].max()
    low = min(first, (points["mean"] - points["std"]).min())
    high = max(last, (points["mean"] + points["std"]).max())
    margin = 0.05 * (last - first or high - low)
    ax.plot([first - margin, last + margin], [first - margin, last + margin], **style.GUIDE)
    ax.locator_params("x", nbins=6, steps=[1, 2, 5])
    ax.locator_params("y", nbins=8, steps=[1, 2, 5])
    headroom = 0.5 if cut else 0.38
    ax.set(xlim=(first - margin, last + margin), ylim=(low - 0.04 * (high - low), high + headroom * (high - low)))
