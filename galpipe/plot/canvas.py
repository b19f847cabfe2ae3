"""What all plots share: the Axes with its mark, checks of the table, and guide lines."""

from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from galpipe.analysis.metrics import scorable, triple
from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError

GUIDE: dict[str, Any] = {"color": "0.35", "linewidth": 0.7, "linestyle": "--", "zorder": 1}
MARK, MARK_COLOUR = "Synthetic galaxies", "#A33B00"


def canvas(ax: Axes | None, table: pd.DataFrame) -> Axes:
    """`ax`, or a new one. It is marked if the table comes from synthetic galaxies."""
    if ax is None:
        import matplotlib.pyplot as plt  # only here, since it starts a window system

        ax = plt.subplots(layout="constrained")[1]
    if is_synthetic(table) and not any(text.get_text() == MARK for text in ax.texts):
        ax.text(0.98, 0.02, MARK, transform=ax.transAxes, ha="right", va="bottom", color=MARK_COLOUR, zorder=10)
    return ax


def styled(style: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """The user's keywords over ours, whether they write `ls` or `linestyle`."""
    return defaults | normalize_kwargs(style, Line2D)


def is_synthetic(table: pd.DataFrame) -> bool:
    return bool(table.attrs.get("synthetic") or ("synthetic" in table and table["synthetic"].any()))


def require(table: pd.DataFrame, columns: Iterable[str], source: str) -> None:
    """Refuse a table that lacks `columns`, or that mixes several studies or tests."""
    if not isinstance(table, pd.DataFrame):
        raise GalpipeError(f"This plot takes a DataFrame, not a {type(table).__name__}. Give it what {source} returns.")
    if missing := [name for name in columns if name not in table]:
        raise GalpipeError(f"The table has no column {missing[0]}. Give this plot what {source} returns.")
    for column, keyword in (("study", "study"), ("sample", "test")):
        if column in table and len(names := table[column].unique()) > 1:
            raise GalpipeError(f"The table mixes {', '.join(map(str, names))}. Choose one: {keyword}={names[0]!r}.")


def answered(predictions: pd.DataFrame, parameter: str | None) -> tuple[pd.DataFrame, str]:
    """The rows that have a number, and the parameter to show. Without `simulation`, the true value stands for it."""
    require(predictions, (), "Model.predict")
    known = scorable(predictions)
    if not known or (parameter and parameter not in known):
        name = parameter or "Omega_m"
        raise GalpipeError(f"This plot needs the true {name}, beside the {name}_mean and _std of Model.predict.")
    parameter = parameter or leading(known)
    rows = predictions.dropna(subset=triple(parameter))
    if rows.empty:
        raise GalpipeError(f"No row has a number for {parameter}, so there is nothing to draw. See its `reason`.")
    return (rows if "simulation" in rows else rows.assign(simulation=rows[parameter])), parameter


def plain_logarithms(axis: Axis) -> None:
    """Label a logarithmic axis in plain numbers, however little it spans."""
    low, high = axis.get_view_interval()
    steps = (1,) if high > 300 * low else (1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 5, 7)
    axis.set(
        major_locator=LogLocator(subs=steps), major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator()
    )
