"""Whether a model can be trusted: its search, coverage, bias and prior, and its answer for many galaxies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe import plot
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.metrics import averaged, gaussian_coverage, triple
from galpipe.analysis.results import Results
from galpipe.plot.canvas import GUIDE
from galpipe.plot.labels import plain, symbol
from galpipe.report import style
from galpipe.report.style import Plate


def model_checks(results: Results, studies: list[Evaluation]) -> Plate:
    (study,) = studies
    figure, ((search, coverage, bias, prior),) = style.panels(1, 4, 1.7)
    plot.search(study.table("history"), ax=search)
    numbers = [study.table("history").assign(panel="search"), _prior(prior, study)]
    for test in study.compared_tests:
        galaxies, look = study.table("predictions", test), style.look(results, test)
        plot.coverage(
            galaxies, study.parameter, ax=coverage, markevery=5, label=plain(style.dataset_name(test)), **look
        )
        truth, mean, _ = triple(study.parameter)
        points = averaged(galaxies, study.parameter)
        offsets = pd.DataFrame({"truth": points[truth], "bias": points[mean] - points[truth]}).reset_index()
        bias.plot(offsets["truth"], offsets["bias"], linestyle="none", markersize=2.5, **look)
        numbers += [
            gaussian_coverage(galaxies, study.parameter).assign(panel="coverage", sample=test.label),
            offsets.assign(panel="bias", sample=test.label),
        ]
    bias.axhline(0, **GUIDE)
    bias.set(xlabel=f"True {symbol(study.parameter)}", ylabel="Mean inferred \N{MINUS SIGN} true")
    bias.sharex(prior)
    style.legend_above(figure, f"Study {study.name}, tested on")
    caption = (
        "From the left: the validation loss of each complete trial, and the best so far; the share of test galaxies "
        f"whose true {study.parameter} lies within a Gaussian interval about the posterior mean, with its 95% band; "
        "the bias of each test simulation; and the prior that the model learnt from its training galaxies, beside the "
        "uniform one (dashed). A posterior mean is drawn towards the prior, so some bias at the edges is correct."
    )
    return Plate(figure, pd.concat(numbers).assign(study=study.name), caption, study.compared_tests)


def _prior(ax: Axes, study: Evaluation) -> pd.DataFrame:
    training = study.table("training")
    density, edges = np.histogram(training[study.parameter], 10, weights=training["weight"], density=True)
    ax.stairs(density, edges, fill=True, color="0.75")
    ax.axhline(1 / np.ptp(edges), **GUIDE)
    ax.set(xlabel=f"True {symbol(study.parameter)}", ylabel="Learnt prior density")
    return pd.DataFrame({"panel": "prior", "truth": (edges[:-1] + edges[1:]) / 2, "density": density})


def many_galaxies(results: Results, studies: list[Evaluation]) -> Plate | None:
    studies = [study for study in studies if study.compared_tests]
    if not studies:
        return None
    figure, grid = style.panels(len(studies), 3, 1.9 if len(studies) < 4 else 1.5, sharex=True, sharey="col")
    for study, row in zip(studies, grid, strict=True):
        for test in study.compared_tests:
            table = study.table("combined", test).assign(parameter=study.parameter)
            look: dict[str, Any] = style.look(results, test) | {"label": plain(style.dataset_name(test))}
            plot.many_galaxies(table, "rmse", average=test.own, ax=row[0], **look)
            plot.many_galaxies(table, "chi2", average=test.own, ax=row[1], **look)
            plot.many_galaxies(table, "in_distribution", ax=row[2], **look)
        style.row_heading(row[2], style.trained_on(study, studies))
    for ax in grid[:-1].flat:
        ax.set_xlabel("")
    grid[0, 0].xaxis.minorticks_off()
    style.legend_above(figure)
    caption = (
        "One answer from many galaxies of a simulation: random subsamples of 1, 10 and 100, and whole simulations "
        "(at their median size). Solid lines, with 95% bands, are the learnt combination; the dashed line is the "
        "paper's average (Eq. 9) on the training suite, whose error bar never shrinks. The right column is the "
        "share of catalogs that the "
        "model accepts as like its training population. The others get Eq. 9 with a wide error bar, and count in "
        "all three columns."
    )
    numbers = pd.concat(study.table("combined").assign(study=study.name) for study in studies)
    return Plate(figure, numbers, caption, [test for study in studies for test in study.compared_tests])
