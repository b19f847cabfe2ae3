"""What all figures share: colours, headings, the grid of panels and the footer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from galpipe.analysis.evaluation import Evaluation, ScoredTest
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.analysis.results import Results
from galpipe.plot.canvas import MARK_COLOUR
from galpipe.plot.labels import plain, symbol
from galpipe.report.layout import lay_out
from galpipe.wording import counted

MARKERS = "os^DvPX*<>"
SYNTHETIC = "Synthetic galaxies from a toy model: not a physical result."
TOO_FEW = f"Intervals from under {FEWEST_SIMULATIONS} simulations cannot be trusted, so only the CSV files have them."
PAGE_WIDTH = 7.1  # inches, across both columns of a journal


class Plate(NamedTuple):
    """A figure, the numbers that it shows, its caption, and the tests that they come from."""

    figure: Figure
    numbers: pd.DataFrame
    caption: str
    tests: Sequence[ScoredTest] = ()
    method: str = ""  # where it is not the studies' recipe


def dataset_name(test: ScoredTest) -> str:
    return test.suite if test.set == "LH" else f"{test.suite} {test.set}"


def dataset_heading(test: ScoredTest) -> str:
    return f"{plain(dataset_name(test))}, $z={test.z:g}$"


def trained_on(study: Evaluation, beside: Sequence[Evaluation]) -> str:
    """A heading, with the study's name where the suite alone would not tell it from its neighbours."""
    ambiguous = sum(other.train == study.train for other in beside) > 1
    return plain(f"Trained on {study.train.replace('+', ' + ')}" + (f"\n({study.name})" if ambiguous else ""))


def suite_number(results: Results, test: ScoredTest) -> int:
    tests = [other for study in results.studies for other in study.tests]
    names = dict.fromkeys(dataset_name(other) for other in sorted(tests, key=lambda other: not other.own))
    return list(names).index(dataset_name(test))


def look(results: Results, test: ScoredTest) -> dict[str, Any]:
    """The colour and marker that a suite keeps throughout the report."""
    index = suite_number(results, test)
    return {"color": f"C{index}", "marker": MARKERS[index % len(MARKERS)]}


def behind(tests: Sequence[ScoredTest]) -> str:
    """How many simulations stand behind a figure, for its caption."""
    counts = dict.fromkeys(f"{test.simulations:,} of {test.label}" for test in tests)
    few = any(test.simulations < FEWEST_SIMULATIONS for test in tests)
    return f"Test simulations: {', '.join(counts)}.{f' {TOO_FEW}' if few else ''}" if tests else ""


def each_has_its_own_code(studies: list[Evaluation]) -> bool:
    """Whether they train on one suite and share no other test, as when each is made for another code's table."""
    others = [test.label for study in studies for test in study.compared_tests if not test.own]
    return len({study.train for study in studies}) == 1 < len(studies) and len(set(others)) == len(others) > 0


def panels(rows: int, columns: int, height: float = 2.2, **options: Any) -> tuple[Figure, np.ndarray]:
    """A grid as wide as the page, or as one column of it for a single column of panels."""
    inches = max(3.5, min(columns, 3) * PAGE_WIDTH / 3), rows * height + 0.9
    figure = Figure(inches)
    figure.set_layout_engine("none")  # whatever a style asks for
    figure.subplots_adjust(0.1, 0.12, 0.97, 0.92)  # near their final size, for which the ticks are chosen
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def title(figure: Figure, text: str) -> None:
    figure.suptitle(text, y=1 - 0.05 / figure.get_figheight())


def row_heading(axes: Axes, text: str) -> None:
    axes.annotate(text, (1, 0.5), (5, 0), "axes fraction", "offset points", rotation=-90, ha="left", va="center")


def note(axes: Axes, text: str) -> None:
    """In place of a panel's data."""
    axes.text(0.5, 0.5, text, transform=axes.transAxes, ha="center", color="0.4")


def write_in(axes: Axes, lines: list[str]) -> None:
    text = axes.text(0.04, 0.965, "\n".join(lines), transform=axes.transAxes, va="top", size="small", linespacing=1.1)
    text.set_in_layout(False)


def headroom(axes: Axes, share: float) -> None:
    """Room for `write_in` above the data."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, high * (high / low) ** share if axes.get_yscale() == "log" else high + share * (high - low))


def footer(plate: Plate, studies: list[Evaluation], recipe: str) -> list[str]:
    """What should travel with a figure that is copied out of the report."""
    notes = []
    if counts := [test.simulations for test in plate.tests]:
        fewest = f"{min(counts):,} to " if min(counts) < max(counts) else ""
        notes.append(f"{fewest}{counted(max(counts), 'test simulation')}.")
    if given := [name for name in studies[0].spec.given if all(name in study.spec.given for study in studies)]:
        notes.append(f"Given {', '.join(map(symbol, given))}.")
    if all(study.spec.errors for study in studies):
        notes.append("With measurement errors.")
    return [*notes, f"Recipe: {recipe}."]


def finish(figure: Figure, notes: list[str], synthetic: bool) -> None:
    """Add the footer and the mark on synthetic galaxies, and lay the figure out once for all formats."""
    lines = filter(None, [" ".join(notes), SYNTHETIC if synthetic else ""])
    text, colour = ("\n" if _is_narrow(figure) else " ").join(lines), MARK_COLOUR if synthetic else "0.3"
    place = 0.995, 0.04 / figure.get_figheight()
    lay_out(figure, figure.text(*place, text, ha="right", va="bottom", fontsize=7, color=colour) if text else None)


def legend_above(figure: Figure, title: str | None = None) -> None:
    """One legend for the figure, where it can hide no data."""
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    labels = {label: handle for panel in entries for handle, label in panel}
    columns = 1 if _is_narrow(figure) else min(len(labels), 6)
    figure.legend(
        list(labels.values()), list(labels), loc="upper center", ncols=columns, title=title, borderaxespad=0.2
    )


def _is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() < 0.9 * PAGE_WIDTH
