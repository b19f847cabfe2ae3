"""Inferred against true values: Figures 1, 2, 4, 6, 7 and 12."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from galpipe import plot
from galpipe.analysis.cuts import ALL, CHI2_LIMITS, FLAG, kept_by
from galpipe.analysis.evaluation import Evaluation, ScoredTest
from galpipe.analysis.formatting import NAMES, number, with_interval, with_removed
from galpipe.analysis.metrics import triple
from galpipe.analysis.results import Results
from galpipe.plot.answers import chosen_points
from galpipe.plot.labels import plain, symbol
from galpipe.report import style
from galpipe.report.style import Plate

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
    tests = study.own_tests
    if not tests:
        return None
    chosen = {test.label: chosen_points(study.table("predictions", test), study.parameter, "one") for test in tests}
    cells = [(test, parameter) for test in tests for parameter in test.parameters]
    figure, axes = _wrapped(len(cells), 3)
    numbers = []
    for (test, parameter), ax in zip(cells, axes, strict=True):
        points = chosen[test.label][["sample", "simulation", "subhalo", *triple(parameter)]]
        sigma, prior = study.table("predictions", test)[f"{parameter}_std"].mean(), study.prior_std(parameter)
        width = rf"$\langle\sigma\rangle$ = {number(sigma)}; the prior's is {number(prior)}"
        _scatter(ax, results, Panel(study, test), points, parameter, width)
        style.headroom(ax, 0.45)
        if len(tests) > 1:
            ax.set_title(style.dataset_heading(test))
        numbers.append(_renamed(points, parameter).assign(study=study.name, parameter=parameter))
    style.title(figure, f"Single galaxies of {' and '.join(map(style.dataset_heading, tests))}")
    caption = (
        "Each point is the posterior mean and standard deviation of one galaxy, drawn at random from each test "
        "simulation. The metrics are over all test galaxies, with 95% intervals in brackets. The axes span the prior."
    )
    return Plate(figure, pd.concat(numbers), caption, tests)


def redshifts(results: Results, studies: list[Evaluation]) -> Plate | None:
    cells = [Panel(study, test) for study in studies for test in study.own_tests]
    if not cells:
        return None
    figure, axes = _wrapped(len(cells), 2 if len(cells) == 4 else 3, shared=_one_parameter(cells))
    for (study, test, _), ax in zip(cells, axes, strict=True):
        ambiguous = sum(other.test.label == test.label for other in cells) > 1
        ax.set_title(style.dataset_heading(test) + (f" ({study.name})" if ambiguous else ""))
    caption = f"Models trained and tested at one redshift. {EQ_9} {SCORES}"
    return Plate(figure, _draw(results, list(zip(cells, axes, strict=True))), caption, [cell.test for cell in cells])


def across_suites(results: Results, studies: list[Evaluation], cut: str = ALL) -> Plate | None:
    tests = {test.label: test for study in studies for test in study.compared_tests}
    if not tests:
        return None
    if style.each_has_its_own_code(studies):
        figure, numbers = _row_for_each(results, studies, cut)
        caption = f"Each model (rows) on its own test simulations and on another code. {EQ_9} {SCORES}"
    else:
        cells = {
            (list(tests).index(test.label), column): Panel(study, test, cut)
            for column, study in enumerate(studies)
            for test in study.compared_tests
        }
        figure, numbers = _grid(results, cells, list(tests.values()), [style.trained_on(s, studies) for s in studies])
        caption = f"Each model (columns) tested on each suite (rows). {EQ_9} {SCORES}"
    if cut == FLAG:
        style.title(figure, "Without flagged galaxies: the flag needs no true value")
        caption = (
            "As Figure 6, but without the galaxies that the model itself flags as unlike its training set. The flag "
            "needs no true value. A foreign galaxy can look typical and still be biased."
        )
    elif cut != ALL:
        limit, parameter = CHI2_LIMITS[cut], studies[0].parameter
        style.title(figure, rf"Without galaxies of $\chi^2\geq{limit}$: uses the true {symbol(parameter)}")
        caption = f"{caption} Galaxies of χ² ≥ {limit} are removed. {USES_TRUTH.format(parameter)}"
    return Plate(figure, numbers, caption, [test for study in studies for test in study.compared_tests])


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
    style.title(figure, f"{style.trained_on(study, studies)}; the cuts use the true {symbol(study.parameter)}")
    caption = (
        f"The {study.train} model on {' and '.join(map(style.dataset_name, tests))}, with three cuts on the χ² of "
        f"single galaxies. {EQ_9} {SCORES} {USES_TRUTH.format(study.parameter)}"
    )
    return Plate(figure, numbers, caption, tests)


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
            style.note(ax, "not tested")
    return figure, _draw(results, [(panel, grid[place]) for place, panel in cells.items()])


def _row_for_each(results: Results, studies: list[Evaluation], cut: str) -> tuple[Figure, pd.DataFrame]:
    rows = [[Panel(s, test, cut) for test in sorted(s.compared_tests, key=lambda t: not t.own)] for s in studies]
    shared = _one_parameter([panel for row in rows for panel in row])
    figure, grid = style.panels(len(rows), max(map(len, rows)), 1.9, sharex=shared, sharey=shared)
    placed = [pair for row, axes in zip(rows, grid, strict=True) for pair in zip(row, axes, strict=False)]
    for panel, ax in placed:
        ax.set_title(plain(f"Tested on {style.dataset_name(panel.test)}"))
    for study, row, axes in zip(studies, rows, grid, strict=True):
        style.row_heading(axes[-1], style.trained_on(study, studies))
        for ax in axes[len(row) :]:
            style.note(ax, "not tested")
    return figure, _draw(results, placed)


def _draw(results: Results, placed: list[tuple[Panel, Axes]]) -> pd.DataFrame:
    """Eq. 9, over the galaxies that each panel's cut keeps."""
    numbers, shared = [], _one_parameter([panel for panel, _ in placed])
    for panel, ax in placed:
        study, test, cut = panel
        galaxies, name = study.table("predictions", test), study.parameter
        points = chosen_points(galaxies[kept_by(cut, galaxies, name)], name, "average")
        _scatter(ax, results, panel, points, name)
        style.headroom(ax, 0.33 if cut == ALL else 0.45)
        if shared:
            ax.label_outer()
        numbers.append(_renamed(points, name).assign(study=study.name, sample=test.label, parameter=name, cut=cut))
    return pd.concat(numbers)


def _renamed(points: pd.DataFrame, parameter: str) -> pd.DataFrame:
    return points.rename(columns=dict(zip(triple(parameter), POINT, strict=True)))


def _scatter(ax: Axes, results: Results, panel: Panel, points: pd.DataFrame, parameter: str, *remarks: str) -> None:
    study, test, cut = panel
    if points.empty:
        ax.set_ylim(study.prior_range(parameter))
        style.note(ax, "the cut leaves no galaxy")
        return
    look = style.look(results, test) | {"markersize": 2.2 if len(points) > 5 else 4}
    plot.inferred_against_true(points, parameter, points="all", prior=study.prior_range(parameter), ax=ax, **look)
    scores = study.scores(test, cut, parameter)
    lines = [f"{name} = {with_interval(scores, metric)}" for metric, name in NAMES.items()]
    if cut != ALL:
        lines.append(f"removed: {with_interval(with_removed(scores), 'removed')}")
    style.write_in(ax, [*lines, *remarks])
