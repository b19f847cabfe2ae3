"""One answer in full: its joint posterior, and what moved it."""

from collections.abc import Mapping
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from galpipe.analysis.metrics import Floats
from galpipe.errors import GalpipeError
from galpipe.plot.canvas import GUIDE, canvas, require, styled
from galpipe.plot.labels import symbol

if TYPE_CHECKING:
    from galpipe.model.model import Model

BINS = 40
SMOOTHING = 1.6  # bins, for 10,000 draws. Fewer are smoothed more
PROBABILITIES = (0.95, 0.68)
FEWEST_DRAWS = 20


def corner(
    samples: "Floats | pd.DataFrame",
    model: "Model | None" = None,
    *,
    truth: Mapping[str, float] | pd.Series | None = None,
    axes: np.ndarray | None = None,
    **style: Any,
) -> np.ndarray:
    """Each parameter's posterior, and each pair's 68% and 95% regions.

    Args:
        samples: One galaxy's or one catalog's draws, as in `model.sample(galaxies, 5000)[0]`, or a DataFrame of them.
        model: The model that drew them. It names an array's parameters, and the axes then span its prior.
        truth: Values to mark, by parameter. The galaxy's own row will do.
        axes: A square array of Axes to draw on, such as an earlier call returned.

    Returns:
        That array.
    """
    draws = _named_draws(samples, model)
    names = list(draws.columns)
    if axes is None:
        import matplotlib.pyplot as plt

        size = 1.2 + 1.3 * len(names)
        axes = plt.subplots(len(names), len(names), squeeze=False, figsize=(size, size), layout="constrained")[1]
    if np.shape(axes) != (len(names), len(names)):
        raise GalpipeError(f"A corner plot of {len(names)} parameters needs {len(names)} x {len(names)} axes.")
    prior, marks = model.card.prior if model else {}, dict(truth if truth is not None else {})
    spans = {name: prior.get(name) or (draws[name].min(), draws[name].max()) for name in names}

    for index, name in enumerate(names):
        ax = axes[index, index]
        density, edges = np.histogram(draws[name], BINS, density=True)
        outline = ax.hist(edges[:-1], edges, weights=density, **styled(style, histtype="step"))[2][0]
        ax.set(xlim=spans[name], yticks=[])
        if name in marks:
            ax.axvline(marks[name], **GUIDE)
    for (column, x), (row, y) in combinations(enumerate(names), 2):
        ax = axes[row, column]
        _regions(ax, draws[x], draws[y], outline.get_edgecolor())
        ax.set(xlim=spans[x], ylim=spans[y], ylabel=symbol(y) if column == 0 else "")
        ax.tick_params(labelleft=column == 0)
        if x in marks and y in marks:
            ax.plot(marks[x], marks[y], "+", color="black", markersize=8)
        axes[column, row].set_axis_off()
    for ax in axes[:-1].flat:
        ax.tick_params(labelbottom=False)
    for ax, name in zip(axes[-1], names, strict=True):
        ax.set_xlabel(symbol(name))
    canvas(axes[0, -1], draws)
    return axes


def _named_draws(samples: "Floats | pd.DataFrame", model: "Model | None") -> pd.DataFrame:
    if not isinstance(samples, pd.DataFrame):
        if model is None:
            raise GalpipeError(
                "An array of draws does not name its parameters. Pass the model too: corner(draws, model)."
            )
        array = np.asarray(samples)
        array = array[0] if array.ndim == 3 and len(array) == 1 else array
        if array.ndim != 2 or array.shape[1] != len(model.card.parameters):
            raise GalpipeError(f"The draws have shape {array.shape}. Give those of one galaxy: model.sample(...)[0].")
        samples = pd.DataFrame(array, columns=list(model.card.parameters))
    draws = samples.dropna()
    if len(draws) < FEWEST_DRAWS:
        raise GalpipeError(
            f"Only {len(draws)} draws have numbers. Draw a few thousand, for a galaxy that gets an answer."
        )
    draws.attrs = {"synthetic": samples.attrs.get("synthetic") or bool(model and model.card.synthetic)}
    return draws


def _regions(ax: Axes, x: pd.Series, y: pd.Series, colour: Any) -> None:
    """The densest cells of a smoothed histogram, up to each probability."""
    counts, x_edges, y_edges = np.histogram2d(x, y, BINS)
    width = SMOOTHING * (10_000 / len(x)) ** (1 / 6)
    kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(BINS), np.arange(BINS)) / width) ** 2)
    kernel /= kernel.sum(1, keepdims=True)  # so that the density does not sink at the prior's edge
    density = kernel @ counts @ kernel.T
    densest = np.argsort(density, axis=None)[::-1]
    enclosed = np.cumsum(counts.flat[densest]) / counts.sum()
    grid = [np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]] for edges in (x_edges, y_edges)]
    for level in density.flat[densest[np.searchsorted(enclosed, PROBABILITIES)]]:
        ax.contourf(*grid, np.pad(density, 1, "edge").T, [level, np.inf], colors=[colour], alpha=0.35)


def explanation(table: pd.DataFrame, row: int = 0, *, most: int = 8, ax: Axes | None = None, **style: Any) -> Axes:
    """How far each property moves one galaxy's answer from that of a typical galaxy.

    Args:
        table: From `Model.explain`.
        row: The galaxy's position in it.
        most: The number of bars. The smallest moves share the last one.
        ax: Where to draw.
    """
    require(table, ["typical"], "Model.explain")
    if not -len(table) <= row < len(table) or table.iloc[row].isna().any():
        raise GalpipeError(f"Row {row} of the table's {len(table):,} has no explanation. Choose one that has numbers.")
    moves = table.iloc[row].drop("typical").sort_values(key=abs, ascending=False).rename(symbol)
    if len(moves) > most:
        rest = moves.iloc[most - 1 :]
        moves = pd.concat([moves.iloc[: most - 1], pd.Series({f"{len(rest)} more": rest.sum()})])
    ax, typical = canvas(ax, table), table["typical"].iloc[row]
    starts, colours = typical + moves.cumsum() - moves, np.where(moves > 0, "C1", "C0")
    ax.barh(-np.arange(len(moves)), moves, left=starts, tick_label=moves.index, **styled(style, color=colours))
    ax.axvline(typical, **GUIDE, label="A typical galaxy")
    ax.axvline(typical + moves.sum(), color="black", linewidth=0.9, label="This galaxy")
    ax.use_sticky_edges = False
    ax.tick_params(axis="y", left=False, right=False)
    ax.set_xlabel("Posterior mean")
    return ax
