"""A study in depth: each parameter's calibration, accuracy by kind of galaxy, and why galaxies got their answers."""

import math

import pandas as pd

from galpipe import plot
from galpipe.analysis.calibration import interval_coverage, rank_histogram, ranked_parameters, tarp_coverage
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.formatting import number
from galpipe.analysis.results import Results
from galpipe.analysis.subsets import NEEDS, subset_scores
from galpipe.plot.labels import plain, symbol
from galpipe.report import style
from galpipe.report.style import Plate

COLUMNS = 4


def calibration(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    tests = study.tests_in("ranks")
    if not tests:
        return None
    names = ranked_parameters(study.table("ranks"))
    cells = [(kind, name) for name in names for kind in ("ranks", "coverage")] + [("tarp", "")] * (len(names) > 1)
    columns = min(COLUMNS, len(cells))
    figure, grid = style.panels(math.ceil(len(cells) / columns), columns, 1.55)
    for unused in grid.flat[len(cells) :]:
        unused.remove()
    numbers = []
    for index, test in enumerate(tests):
        table, look = study.table("ranks", test), {"color": f"C{index}", "label": style.dataset_heading(test)}
        for (kind, name), ax in zip(cells, grid.flat, strict=False):
            if kind == "ranks":
                plot.ranks(table, name, ax=ax, **look)
                shown = rank_histogram(table, name)
            elif kind == "coverage":
                plot.coverage(table, name, ax=ax, **look)
                shown = interval_coverage(table, name)
            else:
                plot.tarp(table, ax=ax, **look)
                shown = tarp_coverage(table)
            if kind != "ranks" and not index:
                style.write_in(ax, [symbol(name) if name else "All at once (TARP)"])
            numbers.append(shown.assign(study=study.name, sample=test.label, panel=kind, parameter=name))
    style.legend_above(figure)
    caption = (
        "For each parameter, the rank of the true value among draws from each galaxy's posterior, which is flat if the "
        "posterior is right (a bowl means error bars that are too small, and a slope a bias), and how often the "
        "central interval holds the truth. Bands are 95% intervals from resampling simulations: where a galaxy says "
        "little of a parameter, a simulation's galaxies all have one rank, and the bands are wide. The prior itself "
        "would pass these tests, so read them with the table of error bars beside the prior."
    )
    joint = " TARP (Lemos et al. 2023) tests the joint posterior, and also follows the diagonal if that is right."
    return Plate(figure, pd.concat(numbers), caption + joint * (len(names) > 1), tests)


def kinds_of_galaxy(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    if not (tests := study.own_tests):
        return None
    name, galaxies = study.parameter, study.table("predictions", tests[0]).dropna(axis=1, how="all")
    known = [by for by, columns in NEEDS.items() if set(columns) <= set(galaxies)]
    tables = {by: table for by in known if len(table := subset_scores(galaxies, name, by)) > 1}
    if not tables:
        return None
    widths = [max(2.5, len(table)) for table in tables.values()]
    figure, grid = style.panels(2, len(tables), 1.4, sharex="col", sharey="row", width_ratios=widths)
    figure.set_figwidth(style.PAGE_WIDTH)
    for by, (error, chi2) in zip(tables, grid.T, strict=True):
        plot.subsets(galaxies, by, name, prior_std=study.prior_std(name), ax=error, color="C0")
        plot.subsets(galaxies, by, name, metric="chi2", ax=chi2, color="C0")
        error.label_outer()
        chi2.label_outer()
    style.legend_above(figure, style.dataset_heading(tests[0]))
    caption = (
        f"The error of {name} for single galaxies of each kind, with 95% intervals, beside the mean error bar that the "
        "model gives them. The dashed line is the prior's standard deviation: the error of a model that knows nothing. "
        "Bins span 0.5 dex in mass and 1 dex in star formation. Those of under ten galaxies are left out."
    )
    numbers = pd.concat(tables.values()).assign(prior_std=study.prior_std(name), study=study.name, parameter=name)
    return Plate(figure, numbers, caption, tests[:1])


def explanations(results: Results, studies: list[Evaluation]) -> Plate | None:
    (study,) = studies
    if not (tests := study.tests_in("explained")):
        return None
    table = study.table("explained", tests[0])
    galaxies = table.groupby("chosen_as", sort=False)
    figure, (axes,) = style.panels(1, len(galaxies), 2.1)
    for (chosen_as, rows), ax in zip(galaxies, axes, strict=True):
        truth, mean, std = rows[["truth", "mean", "std"]].iloc[0]
        plot.explanation(pd.DataFrame([rows.set_index("property")["move"]]), ax=ax)
        ax.axvline(truth, color="C2", linewidth=1.2, linestyle=":", label="The truth")
        ax.set(
            title=f"{plain(str(chosen_as))}\n{number(mean)} ± {std:#.2g}", xlabel=f"Inferred {symbol(study.parameter)}"
        )
        ax.locator_params("x", nbins=4)
    style.legend_above(figure)
    caption = (
        f"From the answer for a typical galaxy, each bar is how far one property moves the mean of {study.parameter} "
        "up (orange) or down (blue), by integrated gradients. A property counts by how it departs from what is usual "
        "at that stellar mass. "
        "Properties that are correlated can push in opposite ways, and the split between them is the network's, not a "
        "physical cause. Three galaxies are drawn at random, from across the prior; the last has the largest χ²."
    )
    return Plate(figure, table.assign(study=study.name, parameter=study.parameter), caption, tests[:1])
