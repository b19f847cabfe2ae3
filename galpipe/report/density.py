"""Figures 8 to 11: where a test's worst galaxies lie in the training set."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.ticker import MaxNLocator

from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.formatting import number
from galpipe.analysis.metrics import galaxy_chi2
from galpipe.analysis.results import Results
from galpipe.plot.labels import log_label, plain
from galpipe.report import style
from galpipe.report.style import Plate

SHOWN = 10
GREYS = LinearSegmentedColormap.from_list("density", ["0.9", "0.25"])


class LogScale:
    """Logarithms, with exact zeros set apart in a strip below the smallest value."""

    def __init__(self, values: pd.Series) -> None:
        positive = values[values > 0]
        self.low, self.high = map(math.log10, (positive.min(), positive.max()) if len(positive) else (1, 1))
        span = max(self.high - self.low, 0.1)
        self.has_zeros = len(positive) < len(values)
        self.zero, self.divide = self.low - 0.14 * span, self.low - 0.06 * span
        self.limits = ((self.zero if self.has_zeros else self.low) - 0.07 * span, self.high + 0.07 * span)

    def __call__(self, values: pd.Series) -> np.ndarray:
        return np.log10(values.to_numpy(float), where=values.to_numpy() > 0, out=np.full(len(values), self.zero))

    def invert(self, positions: np.ndarray) -> np.ndarray:
        return np.where(self.has_zeros & (positions < self.divide), 0, 10**positions)

    def mark(self, axis: Axis) -> None:
        ticks = {x: f"{x:g}" for x in MaxNLocator(5, steps=[1, 2, 5]).tick_values(self.low, self.high)}
        ticks = {x: text.replace("-", "\N{MINUS SIGN}") for x, text in ticks.items() if self.low <= x <= self.high}
        ticks |= {self.zero: "zero"} if self.has_zeros else {}
        axis.set_ticks(list(ticks), list(ticks.values()))


def worst_galaxies(results: Results, studies: list[Evaluation], figure_number: int) -> Plate | None:
    (study,) = studies
    test = next((test for test in study.tests if test.density_figure == figure_number), None)
    if test is None or len(test.density_properties) < 2:
        return None
    names = test.density_properties
    training, galaxies = study.table("training"), study.table("predictions", test)
    galaxies = galaxies.assign(chi2=galaxy_chi2(galaxies, study.parameter))
    worst = galaxies.nlargest(SHOWN, "chi2").assign(kind="worst")
    random = galaxies.sample(min(SHOWN, len(galaxies)), random_state=0).assign(kind="random")
    shown = pd.concat([worst, random])[["kind", "sample", "simulation", "subhalo", "chi2", *names]]
    scales = {name: LogScale(pd.concat([training[name], shown[name]])) for name in names}

    figure, grid = style.panels(len(names) - 1, 3, 2.1, sharex="col", sharey="row")
    norm, fullest, numbers = LogNorm(1, 10), 10, [shown]
    for (column, x), (row, y) in combinations(enumerate(names), 2):
        ax, across, up = grid[row - 1, column], scales[x], scales[y]
        extent = (*across.limits, *up.limits)
        hexagons = ax.hexbin(
            across(training[x]), up(training[y]), gridsize=36, extent=extent, mincnt=1, cmap=GREYS, linewidths=0.1
        )
        counts, centres = hexagons.get_array(), hexagons.get_offsets().T
        norm.vmax = fullest = max(fullest, counts.max())
        hexagons.set_norm(norm)
        cells = {"kind": "training", x: across.invert(centres[0]), y: up.invert(centres[1]), "galaxies": counts}
        numbers.append(pd.DataFrame(cells))
        for marker, across_at, up_at, chi2 in zip(
            style.MARKERS, across(worst[x]), up(worst[y]), worst["chi2"], strict=False
        ):
            label = f"χ² = {number(chi2)}"
            ax.plot(across_at, up_at, marker, color="C1", ms=6, mec="white", mew=0.5, zorder=3, label=label)
        ax.plot(across(random[x]), up(random[y]), "o", color="C5", ms=4, mec="k", mew=0.4, label="At random")
        for scale, axis, rule in ((across, ax.xaxis, ax.axvline), (up, ax.yaxis, ax.axhline)):
            scale.mark(axis)
            if scale.has_zeros:
                rule(scale.divide, color="0.5", linewidth=0.5, linestyle=":")
        ax.set(xlim=across.limits, ylim=up.limits, xlabel=log_label(x), ylabel=log_label(y))
        ax.label_outer()
    for unused in (ax for ax in grid.flat if not ax.has_data()):
        unused.set_axis_off()
    title = plain(f"Worst galaxies of {style.dataset_name(test)}")
    grid[0, 1].legend(*grid[0, 0].get_legend_handles_labels(), loc="center left", ncols=2, title=title)
    bar = grid[1, 2].inset_axes((0.1, 0.05, 0.07, 0.9)) if len(grid) > 1 else grid[0, 2].inset_axes((0.7, 0, 0.07, 1))
    figure.colorbar(hexagons, bar, label=plain(f"Training galaxies of {study.train}"))
    caption = (
        f"The training galaxies of {study.train} (grey), with the {len(worst)} galaxies of {style.dataset_name(test)} "
        f"that the model gets most wrong (χ² from {number(worst['chi2'].min())} to {number(worst['chi2'].max())}; a "
        f"galaxy keeps its symbol across panels) and {len(random)} drawn at random. Exact zeros lie in a strip of "
        "their own, beyond a dotted line."
    )
    return Plate(figure, pd.concat(numbers).assign(study=study.name), caption, [test])
