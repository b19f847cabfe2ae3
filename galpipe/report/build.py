"""Write WORK/report from WORK/results."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style

from galpipe import __version__, paths
from galpipe.analysis.earlier import earlier_jobs
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.analysis.results import Results
from galpipe.files import atomic
from galpipe.parallel import side_by_side
from galpipe.report import latex, style, tables
from galpipe.report.appearance import Appearance
from galpipe.report.figures import PAPER, FigureSpec, orders
from galpipe.report.published import beside_the_paper
from galpipe.report.receipt import Receipt
from galpipe.report.text import write_csv

OWNED = ("fig[01][0-9]*.pdf", "fig[01][0-9]*.png", "fig[01][0-9]*.csv", "ranking.csv", "extra/*.*", "tables/*.tex")
SUFFIXES = (".pdf", ".png", ".csv")
REFERENCES = Path(__file__).with_name("references.bib")


class Drawn(NamedTuple):
    order: FigureSpec
    caption: str
    inches: tuple[float, float]


class Tables(NamedTuple):
    """By their places on the page."""

    headline: list[tables.TextTable]
    redshifts: tables.TextTable
    robustness: list[tables.TextTable]
    other_codes: tables.TextTable
    tables_of: dict[str, list[tables.TextTable]]  # each study


def build_report(work: Path, appearance: Appearance | None = None) -> Path:
    """The page's path. Nothing is drawn if the report would come out as it is."""
    results, folder, appearance = Results(work), paths.report(work), appearance or Appearance()
    page, receipt = folder / "index.html", Receipt(results, appearance)
    if receipt.holds():
        return page

    wanted = list(orders(results))
    captions = side_by_side(partial(_draw, results, appearance), wanted)
    drawn = [Drawn(order, *caption) for order, caption in zip(wanted, captions, strict=True) if caption]
    files = [page.name, REFERENCES.name, *(figure.order.stem + suffix for figure in drawn for suffix in SUFFIXES)]
    for name, table in tables.csv_files(results):
        write_csv(folder / name, table)
        files.append(name)
    shown = _tables(results)
    for name, text in _latex_files(results, shown):
        _write_text(folder / name, text)
        files.append(name)
    _write_text(folder / REFERENCES.name, REFERENCES.read_text(encoding="utf-8"))
    _write_text(page, _render(results, drawn, shown, files))
    for stale in {path for pattern in OWNED for path in folder.glob(pattern)} - {folder / name for name in files}:
        stale.unlink()
    receipt.write(files)
    return page


def _write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _tables(results: Results) -> Tables:
    return Tables(
        headline=[
            tables.summary(results),
            tables.sharpness(results),
            tables.searches(results),
            beside_the_paper(results),
        ],
        redshifts=tables.redshifts(results),
        robustness=[tables.seeds(results), tables.mass_cuts(results)],
        other_codes=tables.other_codes(results),
        tables_of={study.name: tables.of_study(study) for study in results.studies},
    )


def _latex_files(results: Results, shown: Tables) -> Iterator[tuple[str, str]]:
    common = [*shown.headline, shown.redshifts, *shown.robustness, shown.other_codes]
    for study, own in {"": common, **shown.tables_of}.items():
        synthetic = any(each.synthetic for each in results.studies if study in ("", each.name))
        yield from ((latex.file_name(table, study), latex.latex(table, synthetic)) for table in own if table.rows)


@contextmanager
def _collected_at_the_end() -> Iterator[None]:
    """A figure is so many small objects that Python's garbage collector would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_collected_at_the_end()
def _draw(results: Results, appearance: Appearance, order: FigureSpec) -> tuple[str, tuple[float, float]] | None:
    """Write a figure's three files, and return its caption and its size in inches."""
    # From matplotlib's defaults, so that a user's matplotlibrc cannot change or break a figure.
    with matplotlib.style.context(appearance.rc, after_reset=True):
        plate = order.draw(results, order.studies)
        if plate is None:
            return None
        recipe = plate.method or " and ".join(dict.fromkeys(study.spec.recipe for study in order.studies))
        synthetic = any(study.synthetic for study in order.studies)
        figure, stem = plate.figure, paths.report(results.work) / order.stem
        style.finish(figure, style.footer(plate, order.studies, recipe) if appearance.footer else [], synthetic)
        saving: dict[str, dict[str, Any]] = {
            "png": {"metadata": {"Title": order.title}, "pil_kwargs": {"compress_level": 3}},
            "pdf": {"metadata": {"Title": order.title, "CreationDate": None}},
        }
        for kind, options in saving.items():
            with atomic(Path(f"{stem}.{kind}")) as scratch:
                figure.savefig(scratch, format=kind, **options)
    write_csv(Path(f"{stem}.csv"), plate.numbers.assign(recipe=recipe, synthetic=synthetic))
    return f"{plate.caption} {style.behind(plate.tests)}", (figure.get_figwidth(), figure.get_figheight())


def _render(results: Results, drawn: list[Drawn], shown: Tables, files: list[str]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    asked = {number for study in results.studies for number in study.spec.figures}
    missing = [number for number in PAPER if number in asked and f"fig{number:02}.png" not in files]
    return pages.get_template("index.html").render(
        results=results,
        synthetic=style.SYNTHETIC if any(study.synthetic for study in results.studies) else None,
        left_out=[*results.left_out, *(sentence for study in results.studies for sentence in study.skipped)],
        missing=missing,
        too_few=any(test.simulations < FEWEST_SIMULATIONS for s in results.studies for test in s.tests)
        and style.TOO_FEW,
        earlier=[path.relative_to(results.work).as_posix() for path in earlier_jobs(results.work)],
        **shown._asdict(),
        latex_name=latex.file_name,
        drawn=drawn,
        downloads=[name for name in files if name.endswith(".csv") and name.replace(".csv", ".png") not in files],
        version=__version__,
    )
