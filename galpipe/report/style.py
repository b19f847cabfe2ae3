"""What all figures share: type, colours, labels and the grid of panels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, StrMethodFormatter

from galpipe.analysis.results import Evaluation, Results, ScoredTest
from galpipe.catalog.properties import PROPERTIES

# Okabe and Ito's palette. Markers repeat the distinction for readers in grey.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^DvPX*<>"
GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.7, "linestyle": "--", "zorder": 1}
SYNTHETIC = "Synthetic galaxies from a toy model: not a physical result."
PAGE_WIDTH = 7.1  # inches, across both columns of a journal

RC: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals refuse Type 3
}

PARAMETER_SYMBOLS = {"Omega_m": r"\Omega_\mathrm{m}", "Omega_b": r"\Omega_\mathrm{b}", "sigma_8": r"\sigma_8"} | {
    f"A_{process}": rf"A_\mathrm{{{process}}}" for process in ("SN1", "SN2", "AGN1", "AGN2")
}
UNITS = {"Msun/h": r"h^{-1}\,\mathrm{M}_\odot", "km/s": r"\mathrm{km\,s^{-1}}"}


class Plate(NamedTuple):
    """A figure, the numbers that it shows, and its caption."""

    figure: Figure
    numbers: pd.DataFrame
    caption: str
    method: str = ""  # where it is not the studies' recipe


def plain(text: str) -> str:
    """Names from users' files are never read as mathematics."""
    return text.replace("$", r"\$")


def symbol(name: str) -> str:
    latex = PROPERTIES[name].symbol if name in PROPERTIES else PARAMETER_SYMBOLS.get(name)
    return f"${latex}$" if latex else plain(name)


def log_label(name: str) -> str:
    latex, unit = PROPERTIES[name].symbol, UNITS.get(PROPERTIES[name].unit)
    return rf"$\log_{{10}}({latex}\,/\,{unit})$" if unit else rf"$\log_{{10}} {latex}$"


def dataset_name(test: ScoredTest) -> str:
    return test.suite if test.set == "LH" else f"{test.suite} {test.set}"


def dataset_heading(test: ScoredTest) -> str:
    return f"{plain(dataset_name(test))}, $z={test.z:g}$"


def trained_on(study: Evaluation, beside: Sequence[Evaluation]) -> str:
    """A heading, with the study's name where the suite alone would not tell it from its neighbours."""
    ambiguous = sum(other.train == study.train for other in beside) > 1
    return plain(f"Trained on {study.train.replace('+', ' + ')}" + (f"\n({study.name})" if ambiguous else ""))


def look(results: Results, test: ScoredTest) -> dict[str, Any]:
    """The colour and marker that a suite keeps throughout the report."""
    names = dict.fromkeys(dataset_name(other) for study in results.studies for other in study.tests)
    index = list(names).index(dataset_name(test))
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def compared_tests(study: Evaluation) -> list[ScoredTest]:
    return [test for test in study.tests if test.same_z]


def own_tests(study: Evaluation) -> list[ScoredTest]:
    return [test for test in study.tests if test.own]


def panels(rows: int, columns: int, height: float = 2.2, **options: Any) -> tuple[Figure, np.ndarray]:
    """A grid as wide as the page, or as one column of it for a single column of panels."""
    figure = Figure((max(3.5, min(columns, 3) * PAGE_WIDTH / 3), rows * height + 0.9), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def row_heading(axes: Axes, text: str) -> None:
    axes.annotate(text, (1, 0.5), (5, 0), "axes fraction", "offset points", rotation=-90, ha="left", va="center")


def finish(figure: Figure, studies: list[Evaluation], recipe: str, synthetic: bool) -> None:
    """Add what must travel with a figure that is copied out of the report, and lay it out once for all formats."""
    notes = [f"Recipe: {recipe}."]
    if given := [name for name in studies[0].spec.given if all(name in study.spec.given for study in studies)]:
        notes.append(f"Given {', '.join(map(symbol, given))}.")
    if all(study.spec.errors for study in studies):
        notes.append("With measurement errors.")
    gap = "\n" if _is_narrow(figure) else " "
    text = " ".join(notes) + (gap + SYNTHETIC if synthetic else "")
    figure.supxlabel(text, x=0.995, ha="right", fontsize=7, color="#A33B00" if synthetic else "0.3")
    figure.align_ylabels()
    ConstrainedLayoutEngine().execute(figure)
    figure.set_layout_engine(None)


def logarithmic(axes: Axes) -> None:
    """A logarithmic y axis in plain numbers, labelled however little it spans."""
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    axes.set_ylim(low / 1.3, high * 1.3)
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 5, 7)
    axes.yaxis.set(major_locator=LogLocator(subs=steps), major_formatter=StrMethodFormatter("{x:g}"))
    axes.minorticks_off()


def legend_above(figure: Figure, title: str | None = None) -> None:
    """One legend for the figure, where it can hide no data."""
    entries = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    labels = {label: handle for panel in entries for handle, label in panel}
    columns = 1 if _is_narrow(figure) else min(len(labels), 6)
    figure.legend(list(labels.values()), list(labels), loc="outside upper center", ncols=columns, title=title)


def _is_narrow(figure: Figure) -> bool:
    return figure.get_figwidth() < 0.9 * PAGE_WIDTH
