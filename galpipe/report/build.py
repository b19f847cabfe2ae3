"""Write WORK/report from WORK/results."""

from functools import partial
from pathlib import Path

from galpipe import paths
from galpipe.analysis.results import Results
from galpipe.files import atomic
from galpipe.parallel import side_by_side
from galpipe.report import tables
from galpipe.report.appearance import Appearance
from galpipe.report.drawing import draw
from galpipe.report.figures import figure_specs
from galpipe.report.page import PageTables, latex_files, render
from galpipe.report.receipt import Receipt
from galpipe.report.text import write_csv

OWNED = ("fig[01][0-9]*.pdf", "fig[01][0-9]*.png", "fig[01][0-9]*.csv", "ranking.csv", "extra/*.*", "tables/*.tex")
REFERENCES = Path(__file__).with_name("references.bib")


def build_report(work: Path, appearance: Appearance | None = None) -> Path:
    """The page's path. Nothing is drawn if the report would come out as it is."""
    results, folder, appearance = Results(work), paths.report(work), appearance or Appearance()
    page, receipt = folder / "index.html", Receipt(results, appearance)
    if receipt.holds():
        return page

    drawn = list(filter(None, side_by_side(partial(draw, results, appearance), list(figure_specs(results)))))
    files = [page.name, *(name for figure in drawn for name in figure.files)]
    for name, table in tables.csv_files(results):
        write_csv(folder / name, table)
        files.append(name)
    shown = PageTables.of(results)
    for name, text in [(REFERENCES.name, REFERENCES.read_text(encoding="utf-8")), *latex_files(results, shown)]:
        _write_text(folder / name, text)
        files.append(name)
    _write_text(page, render(results, drawn, shown, files))
    for stale in {path for pattern in OWNED for path in folder.glob(pattern)} - {folder / name for name in files}:
        stale.unlink()
    receipt.write(files)
    return page


def _write_text(path: Path, text: str) -> None:
    with atomic(path, durable=False) as scratch:
        scratch.write_text(text, encoding="utf-8")
