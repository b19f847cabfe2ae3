"""Write WORK/report from WORK/results."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib.style

from galpipe import __version__, paths
from galpipe.analysis.earlier import earlier_jobs
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.analysis.results import FORMAT, Results
from galpipe.files import atomic, fingerprint, read_json, write_json
from galpipe.hardware import cores
from galpipe.report import style, tables
from galpipe.report.appearance import Appearance
from galpipe.report.figures import PAPER, FigureSpec, orders
from galpipe.report.published import beside_the_paper
from galpipe.report.text import write_csv

OWNED = ("fig[01][0-9]*.pdf", "fig[01][0-9]*.png", "fig[01][0-9]*.csv", "ranking.csv", "extra/*.*")
SUFFIXES = (".pdf", ".png", ".csv")
FIGURES_PER_PROCESS = 4  # for fewer, starting one costs more than it saves


class Drawn(NamedTuple):
    order: FigureSpec
    caption: str
    inches: tuple[float, float]


def build_report(work: Path, redraw: bool = False, appearance: Appearance | None = None) -> Path:
    """The page's path. Nothing is drawn while the results are those of the last report, unless `redraw` is set."""
    results, folder = Results.read(work), paths.report(work)
    page, receipt = folder / "index.html", folder / ".made-from.json"
    studies = [(study.name, study.made_from, study.ranking_table is not None) for study in results.studies]
    made_from = fingerprint(__version__, results.title, results.left_out, studies)
    if not redraw and receipt.exists():
        last = read_json(receipt, FORMAT)
        if last["made_from"] == made_from and all((folder / name).exists() for name in last["files"]):
            return page

    receipt.unlink(missing_ok=True)
    drawn = [figure for figure in _draw_all(results, appearance or Appearance(), list(orders(results))) if figure]
    files = [page.name, *(figure.order.stem + suffix for figure in drawn for suffix in SUFFIXES)]
    for name, table in tables.csv_files(results):
        write_csv(folder / name, table)
        files.append(name)
    with atomic(page) as scratch:
        scratch.write_text(_render(results, drawn, files), encoding="utf-8")
    for stale in {path for pattern in OWNED for path in folder.glob(pattern)} - {folder / name for name in files}:
        stale.unlink()
    write_json(receipt, {"made_from": made_from, "files": files}, FORMAT)
    return page


def _draw_all(results: Results, appearance: Appearance, wanted: list[FigureSpec]) -> list[Drawn | None]:
    draw, processes = partial(_draw, results, appearance), min(cores(), len(wanted) // FIGURES_PER_PROCESS)
    if processes < 2:
        return list(map(draw, wanted))
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _follow_parent) as pool:
        return list(pool.map(draw, wanted))


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def _draw(results: Results, appearance: Appearance, order: FigureSpec) -> Drawn | None:
    # From matplotlib's defaults, so that a user's matplotlibrc cannot change or break a figure.
    with matplotlib.style.context(appearance.rc, after_reset=True):
        plate = order.draw(results, order.studies)
        if plate is None:
            return None
        recipe = plate.method or " and ".join(dict.fromkeys(study.spec.recipe for study in order.studies))
        synthetic = any(study.synthetic for study in order.studies)
        figure, stem = plate.figure, paths.report(results.work) / order.stem
        style.finish(figure, style.footer(plate, order.studies, recipe) if appearance.footer else [], synthetic)
        for kind, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            with atomic(Path(f"{stem}.{kind}")) as scratch:
                figure.savefig(scratch, format=kind, metadata=metadata | {"Title": order.title})
    write_csv(Path(f"{stem}.csv"), plate.numbers.assign(recipe=recipe, synthetic=synthetic))
    return Drawn(order, f"{plate.caption} {style.behind(plate.tests)}", (figure.get_figwidth(), figure.get_figheight()))


def _render(results: Results, drawn: list[Drawn], files: list[str]) -> str:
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
        other_codes=tables.other_codes(results),
        earlier=[path.relative_to(results.work).as_posix() for path in earlier_jobs(results.work)],
        headline=[tables.summary(results), beside_the_paper(results)],
        redshifts=tables.redshifts(results),
        robustness=[tables.seeds(results), tables.mass_cuts(results)],
        tables_of=tables.of_study,
        drawn=drawn,
        downloads=[name for name in files if name.endswith(".csv") and name.replace(".csv", ".png") not in files],
        version=__version__,
    )
