"""How a model came about: its search, and its training."""

from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from galpipe.errors import GalpipeError
from galpipe.plot.canvas import canvas, require, styled


def search(history: pd.DataFrame, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The validation loss of each complete trial, and the best so far.

    Args:
        history: From `Results.history`.
        ax: Where to draw.
    """
    require(history, ["number", "state", "value"], "Results.history")
    ax = canvas(ax, history)
    complete, pruned = (history[history["state"] == state] for state in ("complete", "pruned"))
    ax.plot(complete["number"], complete["value"], **styled(style, linestyle="none", marker="o", color="0.5"))
    ax.step(complete["number"], complete["value"].cummin(), where="post", color="black")
    ax.set(xlabel=f"Trial ({len(pruned)} of {len(history)} pruned)", ylabel="Validation loss")
    ax.set_xlim(-0.5, max([1, *history["number"]]) + 0.5)
    ax.locator_params(axis="x", integer=True)
    return ax


def loss(history: pd.DataFrame, *, ax: Axes | None = None, **style: Any) -> Axes:
    """The loss curve, on the training galaxies (dashed) and on the validation ones.

    Args:
        history: `Model.history`.
        ax: Where to draw.
    """
    require(history, ["epoch", "training_loss", "validation_loss"], "Model.history")
    if history.empty:
        raise GalpipeError("The model has no loss curve, since galpipe 0.1.0 kept none. Train it again to get one.")
    ax = canvas(ax, history)
    name = f"{style.pop('label')}, " if "label" in style else ""
    (line,) = ax.plot(history["epoch"], history["validation_loss"], label=f"{name}validation", **style)
    ax.plot(history["epoch"], history["training_loss"], "--", color=line.get_color(), label=f"{name}training")
    ax.set(xlabel="Epoch", ylabel="Loss")
    ax.legend()
    return ax
