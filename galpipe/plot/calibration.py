"""Whether the error bars are right."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.calibration import BINS, TARP, interval_coverage, rank_histogram, ranked_parameters, tarp_coverage
from galpipe.analysis.metrics import FEWEST_SIMULATIONS, Floats, galaxy_chi2, gaussian_coverage, normal_share
from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError
from galpipe.plot.canvas import GUIDE, answered, canvas, require, styled
from galpipe.plot.labels import symbol

BINS_PER_DEX = 6
LOWEST = -3  # log10 chi2
GAUSSIAN = "Gaussian errors"


def chi2(
    predictions: pd.DataFrame,
    parameter: str | None = None,
    *,
    largest: float | None = None,
    ax: Axes | None = None,
    **style: Any,
) -> Axes:
    """The distribution of single galaxies' chi2 (the paper's Eq. 10), over what correct Gaussian errors would give.

    Args:
        predictions: From `Model.predict` or `Results.predictions`, with the true parameter.
        parameter: By default Omega_m, or else the first that the table has.
        largest: The bins reach this value. By default, the largest in the table.
        ax: Where to draw.
    """
    values = galaxy_chi2(*answered(predictions, parameter))
    ax, edges = canvas(ax, predictions), chi2_edges(largest or values.max())
    floor = 0.5 / len(values)
    if any(patch.get_label() == GAUSSIAN for patch in ax.patches):  # an earlier call has drawn here
        floor = min(floor, ax.get_ylim()[0])
    else:
        expected = np.diff(normal_share(np.sqrt(edges))) * BINS_PER_DEX
        ax.stairs(expected, edges, fill=True, color="0.88", zorder=0, label=GAUSSIAN)
    ax.stairs(np.histogram(values, edges)[0] / len(values) * BINS_PER_DEX, edges, **styled(style, linewidth=1.2))
    ax.set(xscale="log", yscale="log", xlim=(edges[0], max(edges[-1], ax.get_xlim()[1])), ylim=(floor, 2))
    ax.set(xlabel=r"$\chi^2$ of a single galaxy", ylabel="Share of galaxies per dex")
    ax.minorticks_off()
    return ax


def chi2_edges(largest: float) -> Floats:
    highest = int(np.ceil(np.log10(max(100, 2 * largest))))
    return np.logspace(LOWEST, highest, (highest - LOWEST) * BINS_PER_DEX + 1)


def coverage(predictions: pd.DataFrame, parameter: str | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """How often the truth lies in an interval, against its probability. Below the diagonal, error bars are too small.

    Args:
        predictions: From `galpipe.score_posteriors`, for the posterior's central intervals. Or from `Model.predict` or
            `Results.predictions`, with the true parameter, for Gaussian intervals about the mean.
        parameter: By default Omega_m, or else the first that the table has.
        ax: Where to draw. The curve has its 95% band where 20 simulations or more give one.
    """
    if TARP in getattr(predictions, "columns", ()):
        rows, table = predictions, interval_coverage(predictions, _ranked(predictions, parameter))
    else:
        rows, parameter = answered(predictions, parameter)
        table = gaussian_coverage(rows, parameter)
    return _covered(canvas(ax, predictions), table, rows["simulation"].nunique(), style)


def tarp(table: pd.DataFrame, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The coverage of the joint posterior, by TARP (Lemos et al. 2023). It follows the diagonal if that is right.

    Args:
        table: From `galpipe.score_posteriors`, or `Results.table("ranks")`.
        ax: Where to draw.
    """
    _ranked(table, None)
    return _covered(canvas(ax, table), tarp_coverage(table), table["simulation"].nunique(), style)


def ranks(table: pd.DataFrame, parameter: str | None = None, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The rank of the truth among draws from the posterior. It is flat if that is right, and a bowl if too narrow.

    Args:
        table: From `galpipe.score_posteriors`, or `Results.table("ranks")`.
        parameter: By default Omega_m, or else the first that the table has.
        ax: Where to draw.
    """
    parameter = _ranked(table, parameter)
    ax, edges, density = canvas(ax, table), np.linspace(0, 1, BINS + 1), rank_histogram(table, parameter) * BINS
    (line,) = ax.plot(edges.repeat(2)[1:-1], density["share"].repeat(2), **style)
    if table["simulation"].nunique() >= FEWEST_SIMULATIONS:
        band = density["share_low"].repeat(2), density["share_high"].repeat(2)
        ax.fill_between(line.get_xdata(), *band, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.axhline(1, **GUIDE)
    top = max(2, ax.dataLim.y1 * 1.05)
    ax.set(xlabel=f"Rank of the true {symbol(parameter)}", ylabel="Density", xlim=(0, 1), ylim=(0, top))
    return ax


def _ranked(table: pd.DataFrame, parameter: str | None) -> str:
    require(table, ["simulation", TARP, *([f"{parameter}_rank"] if parameter else [])], "galpipe.score_posteriors")
    if table.empty:
        raise GalpipeError("The table has no galaxies, so there is nothing to draw.")
    return parameter or leading(ranked_parameters(table))


def _covered(ax: Axes, table: pd.DataFrame, simulations: int, style: dict[str, Any]) -> Axes:
    (line,) = ax.plot(table["nominal"], table["share"], **style)
    if simulations >= FEWEST_SIMULATIONS:
        band = table["share_low"], table["share_high"]
        ax.fill_between(table["nominal"], *band, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="Nominal coverage", ylabel="Actual coverage", xlim=(0, 1), ylim=(0, 1))
    return ax
