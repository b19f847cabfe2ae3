"""Placing a figure's panels once, and fixing all that matplotlib would otherwise work out again for each format.

Matplotlib's constrained layout gives much the same picture, but it measures every label twice, and drawing finds the
ticks and the labels' places several times more. That was half of the time that a report took.
"""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpecBase
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FixedLocator
from matplotlib.transforms import Bbox, offset_copy

from galpipe.analysis.metrics import Floats

PAD = 3.0  # points, about each panel
LEAST_SHARE = 0.2  # of the figure that the panels keep, however large a style makes the labels


def lay_out(figure: Figure, footer: Text | None) -> None:
    """The panels of one grid fill what their labels, the figure's title or legend, and the footer leave."""
    renderer, pad = FigureCanvasAgg(figure).get_renderer(), PAD * figure.dpi / 72
    panels = [(ax, spec) for ax in figure.axes if (spec := ax.get_subplotspec())]
    grid = panels[0][1].get_gridspec()
    for ax, _ in panels:
        if ax.axison:
            _fix_ticks(ax.xaxis)
            _fix_ticks(ax.yaxis)
    labels = {ax: (_labels_box(ax.xaxis, renderer), _labels_box(ax.yaxis, renderer)) for ax, _ in panels}

    # What reaches beyond the frames, in pixels: (columns, left and right) and (rows, above and below).
    beside, between = np.zeros((grid.ncols, 2)), np.zeros((grid.nrows, 2))
    label_offsets = np.zeros(grid.ncols)  # the y labels of a column are aligned
    for ax, spec in panels:
        label_offsets[spec.colspan[0]] = max(label_offsets[spec.colspan[0]], ax.bbox.x0 - labels[ax][1].x0)
    for ax, spec in panels:
        _fix_labels(ax, below=ax.bbox.y0 - labels[ax][0].y0, left=label_offsets[spec.colspan[0]])
        frame, row, column = ax.bbox, spec.rowspan[0], spec.colspan[0]
        texts = [text for text in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts) if _is_shown(text)]
        outer = Bbox.union([*labels[ax], *(text.get_window_extent(renderer) for text in texts)])
        reach = (
            np.array([frame.x0 - outer.x0, outer.x1 - frame.x1]),
            np.array([outer.y1 - frame.y1, frame.y0 - outer.y0]),
        )
        beside[column], between[row] = np.maximum(beside[column], reach[0]), np.maximum(between[row], reach[1])

    heads: list[Artist] = [*figure.legends, *(text for text in figure.texts if text is not footer)]
    height = figure.bbox.height
    between[0, 0] += max((height - head.get_window_extent(renderer).y0 for head in heads), default=0)
    between[-1, 1] += footer.get_window_extent(renderer).y1 if footer else 0
    _place(figure, grid, beside + pad, between + pad)


def _fix_ticks(axis: Axis) -> None:
    """Those in view, with their texts. An offset such as 1e-3 stays above the axis."""
    formatter, (low, high) = axis.get_major_formatter(), sorted(axis.get_view_interval())
    every = axis.get_majorticklocs()
    slack = 1e-9 * (high - low)
    shown = {
        x: text
        for x, text in zip(every, formatter.format_ticks(list(every)), strict=True)
        if low - slack <= x <= high + slack
    }
    fixed = FixedFormatter(list(shown.values()))
    fixed.set_offset_string(formatter.get_offset())
    axis.set_major_locator(FixedLocator(list(shown)))
    axis.set_major_formatter(fixed)


def _labels_box(axis: Axis, renderer: RendererBase) -> Bbox:
    """The frame and the axis's tick labels."""
    labels = axis.get_majorticklabels() if axis.axes.axison else []
    return Bbox.union([axis.axes.bbox, *(label.get_window_extent(renderer) for label in labels if label.get_text())])


def _fix_labels(ax: Axes, below: float, left: float) -> None:
    """At so many pixels from the frame, whichever size it gets."""
    figure = ax.get_figure(root=True)
    assert figure
    x, y = (-pixels * 72 / figure.dpi - axis.labelpad for pixels, axis in ((left, ax.yaxis), (below, ax.xaxis)))
    ax.xaxis.set_label_coords(0.5, 0, offset_copy(ax.transAxes, figure, 0, y, "points"))
    ax.yaxis.set_label_coords(0, 0.5, offset_copy(ax.transAxes, figure, x, 0, "points"))


def _is_shown(text: Text) -> bool:
    return bool(text.get_text()) and text.get_visible() and text.get_in_layout()


def _place(figure: Figure, grid: GridSpecBase, beside: Floats, between: Floats) -> None:
    lefts, widths = _cells(beside / figure.bbox.width, np.array(grid.get_width_ratios()))
    tops, heights = _cells(between / figure.bbox.height, np.array(grid.get_height_ratios()))
    for ax in figure.axes:
        if spec := ax.get_subplotspec():
            row, column = spec.rowspan[0], spec.colspan[0]
            ax.set_position((lefts[column], 1 - tops[row] - heights[row], widths[column], heights[row]))


def _cells(margins: Floats, ratios: Floats) -> tuple[Floats, Floats]:
    """The start and size of each cell along one direction, as shares of the figure. `margins` are (cells, 2)."""
    margins = margins * min(1, (1 - LEAST_SHARE) / margins.sum())
    sizes = (1 - margins.sum()) * ratios / ratios.sum()
    return np.cumsum(margins.sum(1) + sizes) - margins[:, 1] - sizes, sizes
