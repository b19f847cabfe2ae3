"""The tails of chi2 (Figure 5), and what cutting them off gains."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe import plot
from galpipe.analysis.cuts import FLAG, PAPERS_CUT, cut_curves
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.metrics import galaxy_chi2, shares
from galpipe.analysis.results import Results
from galpipe.plot.calibration import chi2_edges
from galpipe.plot.canvas import plain_logarithms
from galpipe.plot.labels import plain, symbol
from galpipe.report import style
from galpipe.report.style import Plate

THRESHOLDS = (4, 5, 7, 10)
LINES = ("-", "--", "-.", ":")


def chi2_distributions(results: Results, studies: list[Evaluation]) -> Plate | None:
    studies = [study for study in studies if study.compared_tests]
    if not studies:
        return None
    chi2 = {
        (study.name, test.label): galaxy_chi2(study.table("predictions", test), study.parameter)
        for study in studies
        for test in study.compared_tests
    }
    largest = max(values.max() for values in chi2.values())
    edges = chi2_edges(largest)
    figure, grid = style.panels(
        len(studies), 2, 2.1 if len(studies) < 4 else 1.6, sharex="col", sharey="col", width_ratios=[4, 3]
    )
    figure.set_figwidth(style.PAGE_WIDTH)
    numbers = []
    for study, (ax, table_ax) in zip(studies, grid, strict=True):
        tests, under = study.compared_tests, []
        for test in tests:
            values, keys = chi2[study.name, test.label], {"study": study.name, "sample": test.label}
            share = np.histogram(values, edges)[0] / len(values)
            colour, name = style.look(results, test)["color"], plain(style.dataset_name(test))
            line, galaxies = LINES[style.suite_number(results, test) % len(LINES)], study.table("predictions", test)
            plot.chi2(galaxies, study.parameter, largest=largest, ax=ax, color=colour, linestyle=line, label=name)
            under.append(shares([values < threshold for threshold in THRESHOLDS], galaxies["simulation"]))
            numbers.append(pd.DataFrame(keys | {"chi2_from": edges[:-1], "chi2_to": edges[1:], "share": share}))
            numbers.append(under[-1].assign(**keys, chi2_from=0, chi2_to=THRESHOLDS))
        ax.set_ylim(0.5 / max(map(len, chi2.values())), 2)
        ax.set_title(style.trained_on(study, studies).replace("\n", " "))
        ax.label_outer()
        _list_shares(table_ax, [plain(style.dataset_name(test)) for test in tests], under)
    style.legend_above(figure)
    caption = (
        "The χ² of single test galaxies (Eq. 10), for each model and test suite. Grey is what correct Gaussian errors "
        "would give. The tables give the share of galaxies under each threshold; the CSV adds its interval."
    )
    return Plate(figure, pd.concat(numbers), caption, [t for study in studies for t in study.compared_tests])


def _list_shares(ax: Axes, names: list[str], under: list[pd.DataFrame]) -> None:
    ax.set_axis_off()
    rows = [[name, *(f"{share:.1%}" for share in own["share"])] for name, own in zip(names, under, strict=True)]
    heading = ["Tested on", *(rf"$\chi^2<{threshold}$" for threshold in THRESHOLDS)]
    table = ax.table([heading, *rows], colWidths=[0.36, *[0.16] * len(THRESHOLDS)], loc="center", edges="open")
    table.auto_set_font_size(False)
    table.set_fontsize(8)
    for (row, column), cell in table.get_celld().items():
        cell.set(height=min(0.13, 1 / (len(rows) + 1)), linewidth=0.5)
        cell.visible_edges = "" if row else "B"
        cell.set_text_props(ha="right" if column else "left")


def gain_from_cuts(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    tests = study.compared_tests
    if not tests:
        return None
    curves = {
        "outlier_score": ("By outlier score (no true value)", FLAG, "-", "C0"),
        "chi2": (rf"By $\chi^2$ (uses the true {symbol(study.parameter)})", PAPERS_CUT, "--", "C1"),
        "random": ("At random", None, ":", "0.2"),
    }
    figure, grid = style.panels(2, len(tests), 1.6, sharex=True, sharey="row")
    numbers = []
    for test, column in zip(tests, grid.T, strict=True):
        table = cut_curves(study.table("predictions", test), study.parameter)
        for ax, metric in zip(column, ("rmse", "chi2"), strict=True):
            for dropped_by, (label, cut, line, colour) in curves.items():
                curve = table[table["dropped_by"] == dropped_by]
                ax.plot(curve["kept"], curve[metric], line, color=colour, label=label)
                if cut:
                    ax.plot(*study.scores(test, cut)[["kept", metric]], "o", markersize=4, color=colour)
        column[0].set_title(plain(f"Tested on {style.dataset_name(test)}"))
        column[1].set(xlabel="Fraction kept", xlim=(0.15, 1.05))
        column[1].axhline(1, color="0.7", linewidth=0.6, zorder=0)
        numbers.append(table.assign(study=study.name, sample=test.label))
    grid[0, 0].set(ylabel=f"RMSE of {symbol(study.parameter)}", ylim=(0, None))
    grid[1, 0].set(ylabel=r"$\chi^2$")
    grid[1, 0].set_yscale("log")
    plain_logarithms(grid[1, 0].yaxis)
    style.legend_above(figure, style.trained_on(study, studies))
    caption = (
        f"What dropping galaxies gains for the {study.train} model. Dots mark the model's own flag and the paper's cut "
        "at χ² = 7. The cut by χ² knows the answer, and so bounds what any flag could do for χ²; a flag with no "
        "skill follows the random cut."
    )
    return Plate(figure, pd.concat(numbers), caption, tests)
