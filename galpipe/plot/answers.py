"""Inferred against true values, and the error for each kind of galaxy and for many together."""

from typing import Any, Literal

import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.combination import AVERAGED, LEARNT
from galpipe.analysis.metrics import FEWEST_SIMULATIONS, averaged, triple
from galpipe.analysis.subsets import NEEDS, subset_scores
from galpipe.errors import GalpipeError
from galpipe.plot.canvas import GUIDE, answered, canvas, plain_logarithms, require, styled
from galpipe.plot.labels import log_label, symbol

Points = Literal["average", "one", "all"]
FEEDBACK = "A_"  # such parameters are sampled evenly in their logarithms
SUBSETS = {"Mstar": log_label("Mstar"), "SFR": r"$\log_{10}(\mathrm{SFR}/M_*\,/\,h\,\mathrm{yr}^{-1})$", "central": ""}


def inferred_against_true(
    predictions: pd.DataFrame,
    parameter: str | None = None,
    *,
    points: Points = "average",
    prior: tuple[float, float] | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The posterior mean and standard deviation against the true value.

    Args:
        predictions: From `Model.predict` or `Results.predictions`, with the true parameter.
        parameter: By default Omega_m, or else the first that the table has.
        points: The "average" of each simulation's galaxies (the paper's Eq. 9), "one" of them at random, or "all" rows.
        prior: The least and greatest value, for the axes to span. They are then logarithmic for feedback parameters.
        ax: Where to draw.
    """
    rows, parameter = answered(predictions, parameter)
    truth, mean, std = (chosen_points(rows, parameter, points)[column] for column in triple(parameter))
    ax = canvas(ax, predictions)
    (dots,) = ax.plot(truth, mean, **styled(style, linestyle="none", marker="o", markersize=3))
    ax.vlines(truth, mean - std, mean + std, dots.get_color(), linewidth=0.6, alpha=0.6)
    ends = prior or (truth.min(), truth.max())
    ax.plot(ends, ends, **GUIDE)
    ax.set(xlabel=f"True {symbol(parameter)}", ylabel=f"Inferred {symbol(parameter)}")
    if prior:
        _span(ax, *prior, logarithmic=parameter.startswith(FEEDBACK) and prior[0] > 0)
    return ax


def chosen_points(predictions: pd.DataFrame, parameter: str, points: Points) -> pd.DataFrame:
    if points == "average":
        return averaged(predictions, parameter).reset_index()
    if points == "one":
        return predictions.groupby("simulation").sample(1, random_state=0)
    if points == "all":
        return predictions
    raise GalpipeError(f'points={points!r} is unknown. Choose "average", "one" or "all".')


def _span(ax: Axes, low: float, high: float, logarithmic: bool) -> None:
    if not logarithmic:
        limits = low - 0.05 * (high - low), high + 0.05 * (high - low)
        ax.set(xlim=limits, ylim=limits)
        return
    limits = low / (high / low) ** 0.05, high * (high / low) ** 0.05
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits)
    plain_logarithms(ax.xaxis)
    plain_logarithms(ax.yaxis)


def subsets(
    predictions: pd.DataFrame,
    by: str = "Mstar",
    parameter: str | None = None,
    *,
    metric: Literal["rmse", "chi2"] = "rmse",
    prior_std: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The RMSE for each kind of galaxy, beside the mean error bar and the prior's width; or else its chi2.

    Args:
        predictions: From `Model.predict` or `Results.predictions`, with the true parameter.
        by: "Mstar", "SFR" (for each unit of stellar mass), or "central".
        parameter: By default Omega_m, or else the first that the table has.
        metric: What to draw. It has its 95% interval where 20 simulations or more give one.
        prior_std: The prior's standard deviation. By default, that of the table's true values.
        ax: Where to draw.
    """
    if by not in NEEDS:
        raise GalpipeError(f"Galaxies cannot be divided by {by!r}. Choose from {', '.join(NEEDS)}.")
    rows, parameter = answered(predictions, parameter)
    require(rows, NEEDS[by], "Model.predict")
    if (table := subset_scores(rows, parameter, by)).empty:
        raise GalpipeError(f"No bin of {by} has ten galaxies, so there is nothing to draw. Give more galaxies.")
    ax, x = canvas(ax, predictions), table["subset"].str.replace("-", "\N{MINUS SIGN}")
    (dots,) = ax.plot(x, table[metric], **styled(style, linestyle="none", marker="o", markersize=4, label="Measured"))
    trusted = table["simulations"] >= FEWEST_SIMULATIONS
    ax.vlines(x[trusted], table[f"{metric}_low"][trusted], table[f"{metric}_high"][trusted], dots.get_color())
    if metric == "rmse":
        ax.plot(x, table["sigma"], "_", color="black", markersize=12, label="Mean error bar")
        ax.axhline(prior_std or rows[parameter].std(), **GUIDE, label="The prior's width")
    else:
        ax.axhline(1, color="0.7", linewidth=0.6, zorder=0)
    ax.update_datalim([(-0.4, 0), (len(x) - 0.6, 1.05 * ax.get_ylim()[1])])
    ax.autoscale_view()
    ax.set(xlabel=SUBSETS[by], ylabel=f"RMSE of {symbol(parameter)}" if metric == "rmse" else r"$\chi^2$")
    return ax


def many_galaxies(
    combined: pd.DataFrame,
    metric: Literal["rmse", "chi2", "in_distribution"] = "rmse",
    *,
    average: bool = True,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """A metric against the number of galaxies combined, with its 95% band where 20 simulations or more give one.

    Args:
        combined: From `galpipe.score_catalogs` or `Results.combined`.
        metric: The RMSE, chi2, or the share of catalogs that are in distribution.
        average: Also draw the paper's average (Eq. 9), dashed.
        ax: Where to draw.
    """
    require(combined, ["galaxies", "method", metric, f"{metric}_low"], "galpipe.score_catalogs")
    ax, table = canvas(ax, combined), combined.sort_values("galaxies")
    learnt, plain_mean = (table[table["method"] == method] for method in (LEARNT, AVERAGED))
    (line,) = ax.plot(learnt["galaxies"], learnt[metric], **styled(style, marker="o"))
    trusted = learnt[learnt["simulations"] >= FEWEST_SIMULATIONS] if "simulations" in learnt else learnt
    ends = trusted[f"{metric}_low"], trusted[f"{metric}_high"]
    ax.fill_between(trusted["galaxies"], *ends, color=line.get_color(), alpha=0.15, linewidth=0)
    ax.set(xscale="log", xlabel="Galaxies combined")
    ax.xaxis.set_major_formatter("{x:g}")
    if metric == "in_distribution":
        ax.set(ylabel="Share in distribution", ylim=(-0.05, 1.05))
        return ax
    if average:
        ax.plot(plain_mean["galaxies"], plain_mean[metric], "k--", linewidth=0.9, label="Eq. 9")
    of = f" of {symbol(table['parameter'].iloc[0])}" if "parameter" in table and len(table) else ""
    ax.set(yscale="log", ylabel={"rmse": f"RMSE{of}", "chi2": r"$\chi^2$"}.get(metric, metric))
    if metric == "chi2":
        ax.axhline(1, color="0.7", linewidth=0.6, zorder=0)
    plain_logarithms(ax.yaxis)
    return ax
