"""`galpipe.make_report`."""

from os import PathLike
from pathlib import Path

from galpipe.analysis.evaluate import evaluate
from galpipe.campaign.plan import Plan
from galpipe.report.appearance import Appearance
from galpipe.report.build import build_report


def make_report(work: str | PathLike[str], *, style: str | PathLike[str] | None = None, footer: bool = True) -> Path:
    """What `galpipe report` does: score the last launch's models, and redraw, where either is due. It never trains.

    Args:
        work: The work folder.
        style: A matplotlib style file, or the name of one of matplotlib's styles, to lay over galpipe's own.
        footer: Whether each figure names its recipe. The mark on synthetic galaxies stays in any case.

    Returns:
        The path of the report's page. `galpipe.Results(work)` has its numbers.
    """
    appearance = Appearance.of(style, footer)
    evaluate(Plan.of_last_launch(Path(work)))
    return build_report(Path(work), appearance)
