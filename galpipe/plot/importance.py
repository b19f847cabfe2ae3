"""What each property adds."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.formatting import number
from galpipe.plot.canvas import GUIDE, canvas, require, styled
from galpipe.plot.labels import symbol


def ranking(table: pd.DataFrame, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The paper's Figure 3: the RMSE as properties are added, and in each bar its loss against using them all.

    Args:
        table: From `galpipe.rank` or `Results.ranking`.
        ax: Where to draw.
    """
    require(table, ["rank", "property", "parameter", "rmse", "rmse_low", "rmse_high", "loss_percent"], "galpipe.rank")
    ax = canvas(ax, table)
    ax.bar(table["rank"], table["rmse"], **styled(style, width=0.82, color="#56B4E9"))
    ax.vlines(table["rank"], table["rmse_low"], table["rmse_high"], color="black", linewidth=0.8)
    ax.axhline(table["rmse"].iloc[-1], **GUIDE)
    for rank, loss in zip(table["rank"], table["loss_percent"], strict=True):
        text = number(loss, "loss_percent")
        ax.annotate(text, (rank, 0), (0, 18), textcoords="offset points", ha="center", size="small")
    ax.set_xticks(table["rank"], [("+" if n else "") + symbol(name) for n, name in enumerate(table["property"])])
    ax.tick_params(axis="x", bottom=False, top=False, labelsize="medium")
    ax.set(
        xlabel="Property, added to all those on its left",
        ylabel=f"RMSE of {symbol(table['parameter'].iloc[0])}",
        xlim=(0.4, len(table) + 0.6),
    )
    return ax
