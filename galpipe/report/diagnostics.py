"""Whether a model can be trusted: its search, coverage, bias and prior, and its answer for many galaxies."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.combination import AVERAGED, LEARNT
from galpipe.analysis.metrics import averaged, galaxy_chi2, normal_share, shares, triple
from galpipe.analysis.results import Evaluation, Results
from galpipe.report import style
from galpipe.report.style import Plate, plain, symbol

WIDTHS = np.linspace(0, 3, 31)  # of the intervals whose coverage is drawn, in standard deviations


def model_checks(results: Results, studies: list[Evaluation]) -> Plate:
    (study,) = studies
    figure, ((search, coverage, bias, prior),) = style.panels(1, 4, 1.7)
    numbers = [_search(search, study.table("history")), _prior(prior, study)]
    for test in style.compared_tests(study):
        galaxies, look = study.table("predictions", test), style.look(results, test)
        chi2 = galaxy_chi2(galaxies, study.parameter).to_numpy()
        covered = shares(chi2 < WIDTHS[:, None] ** 2, galaxies["simulation"]).assign(nominal=normal_share(WIDTHS))
        coverage.plot(covered["nominal"], covered["share"], markevery=5, label=plain(style.dataset_name(test)), **look)
        band = covered["share_low"], covered["share_high"]
        coverage.fill_between(covered["nominal"], *band, color=look["color"], alpha=0.2, linewidth=0)
        truth, mean, _ = triple(study.parameter)
        points = averaged(galaxies, study.parameter)
        offsets = pd.DataFrame({"truth": points[truth], "bias": points[mean] - points[truth]}).reset_index()
        bias.plot(offsets["truth"], offsets["bias"], linestyle="none", markersize=2.5, **look)
        numbers += [
            covered.assign(panel="coverage", sample=test.label),
            offsets.assign(panel="bias", sample=test.label),
        ]
    coverage.axline((0, 0), slope=1, **style.GUIDE)
    coverage.set(xlabel="Nominal coverage", ylabel="Actual coverage", xlim=(0, 1), ylim=(0, 1))
    bias.axhline(0, **style.GUIDE)
    bias.set(xlabel=f"True {symbol(study.parameter)}", ylabel="Mean inferred \N{MINUS SIGN} true")
    bias.sharex(prior)
    style.legend_above(figure, f"Study {study.name}, tested on")
    caption = (
        "From the left: the validation loss of each complete trial, and the best so far; the share of test galaxies "
        f"whose true {study.parameter} lies within a Gaussian interval about the posterior mean, with its 95% band; "
        "the bias of each test simulation; and the prior that the model learnt from its training galaxies, beside the "
        "uniform one (dashed). A posterior mean is drawn towards the prior, so some bias at the edges is correct."
    )
    return Plate(figure, pd.concat(numbers).assign(study=study.name), caption)


def _search(ax: Axes, history: pd.DataFrame) -> pd.DataFrame:
    complete, pruned = (history[history["state"] == state] for state in ("complete", "pruned"))
    ax.plot(complete["number"], complete["value"], "o", color="0.5")
    ax.step(complete["number"], complete["value"].cummin(), where="post", color="black")
    ax.set(xlabel=f"Trial ({len(pruned)} of {len(history)} pruned)", ylabel="Validation loss")
    ax.set_xlim(-0.5, max([1, *history["number"]]) + 0.5)
    ax.locator_params(axis="x", integer=True)
    return history.assign(panel="search")


def _prior(ax: Axes, study: Evaluation) -> pd.DataFrame:
    training = study.table("training")
    density, edges = np.histogram(training[study.parameter], 10, weights=training["weight"], density=True)
    ax.stairs(density, edges, fill=True, color="0.75")
    ax.axhline(1 / np.ptp(edges), **style.GUIDE)
    ax.set(xlabel=f"True {symbol(study.parameter)}", ylabel="Learnt prior density")
    return pd.DataFrame({"panel": "prior", "truth": (edges[:-1] + edges[1:]) / 2, "density": density})


def many_galaxies(results: Results, studies: list[Evaluation]) -> Plate | None:
    studies = [study for study in studies if style.compared_tests(study)]
    if not studies:
        return None
    figure, grid = style.panels(len(studies), 3, 1.9, sharex=True, sharey="col")
    legend = {}
    for study, (error, chi2, inside) in zip(studies, grid, strict=True):
        for test in style.compared_tests(study):
            table, look = study.table("combined", test).sort_values("galaxies"), style.look(results, test)
            learnt, plain_mean = (table[table["method"] == method] for method in (LEARNT, AVERAGED))
            for ax, metric in ((error, "rmse"), (chi2, "chi2"), (inside, "in_distribution")):
                (legend[plain(style.dataset_name(test))],) = ax.plot(learnt["galaxies"], learnt[metric], **look)
                ends = learnt[f"{metric}_low"], learnt[f"{metric}_high"]
                ax.fill_between(learnt["galaxies"], *ends, color=look["color"], alpha=0.15, linewidth=0)
                if test.own and ax is not inside:
                    (line,) = ax.plot(plain_mean["galaxies"], plain_mean[metric], "k--", linewidth=0.9)
                    legend = {"Eq. 9, on the training suite": line} | legend
        error.set_ylabel(f"RMSE of {symbol(study.parameter)}")
        chi2.set_ylabel(r"$\chi^2$")
        chi2.axhline(1, color="0.7", linewidth=0.6, zorder=0)
        inside.set(ylabel="Share in distribution", ylim=(-0.05, 1.05), xscale="log")
        inside.xaxis.set_major_formatter("{x:g}")
        inside.minorticks_off()
        style.row_heading(inside, style.trained_on(study, studies))
    for ax in grid[-1]:
        ax.set_xlabel("Galaxies combined")
    style.logarithmic(grid[0, 0])
    style.logarithmic(grid[0, 1])
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=5)
    caption = (
        "One answer from many galaxies of a simulation: random subsamples of 1, 10 and 100, and whole simulations "
        "(at their median size). Solid lines, with 95% bands, are the learnt combination; the dashed line is the "
        "paper's average (Eq. 9), whose error bar never shrinks. The right column is the share of catalogs that the "
        "model accepts as like its training population. The others get Eq. 9 with a wide error bar, and count in "
        "all three columns."
    )
    return Plate(figure, pd.concat(study.table("combined").assign(study=study.name) for study in studies), caption)
