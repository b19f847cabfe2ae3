"""Whether the error bars are right."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.metrics import FEWEST_SIMULATIONS, Floats, galaxy_chi2, gaussian_coverage, normal_share
from galpipe.plot.canvas import GUIDE, answered, canvas, styled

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
    """How often the truth lies in a Gaussian interval about the mean. Below the diagonal, error bars are too small.

    Args:
        predictions: From `Model.predict` or `Results.predictions`, with the true parameter.
        parameter: By default Omega_m, or else the first that the table has.
        ax: Where to draw. The curve has its 95% band where 20 simulations or more give one.
    """
    rows, parameter = answered(predictions, parameter)
    return _covered(canvas(ax, predictions), gaussian_coverage(rows, parameter), rows["simulation"].nunique(), style)


def _covered(ax: Axes, table: pd.DataFrame, simulations: int, style: dict[str, Any]) -> Axes:
    (line,) = ax.plot(table["nominal"], table["share"], **style)
    if simulations >= FEWEST_SIMULATIONS:
        band = table["share_low"], table["share_high"]
        ax.fill_between(table["nominal"], *band, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.plot([0, 1], [0, 1], **GUIDE)
    ax.set(xlabel="Nominal coverage", ylabel="Actual coverage", xlim=(0, 1), ylim=(0, 1))
    return ax
