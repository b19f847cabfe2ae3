"""The report's page, and its tables as LaTeX."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

import jinja2

from galpipe import __version__
from galpipe.analysis.earlier import earlier_jobs
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.analysis.results import Results
from galpipe.report import latex, style, tables
from galpipe.report.drawing import Drawn
from galpipe.report.figures import PAPER
from galpipe.report.published import beside_the_paper


class PageTables(NamedTuple):
    """By their places on the page."""

    headline: list[tables.TextTable]
    redshifts: tables.TextTable
    robustness: list[tables.TextTable]
    other_codes: tables.TextTable
    tables_of: dict[str, list[tables.TextTable]]  # each study

    @classmethod
    def of(cls, results: Results) -> Self:
        headline = tables.summary, tables.sharpness, tables.searches, beside_the_paper
        return cls(
            headline=[table(results) for table in headline],
            redshifts=tables.redshifts(results),
            robustness=[tables.seeds(results), tables.mass_cuts(results)],
            other_codes=tables.other_codes(results),
            tables_of={study.name: tables.of_study(study) for study in results.studies},
        )


def latex_files(results: Results, shown: PageTables) -> Iterator[tuple[str, str]]:
    """The name and the text of each table that has rows."""
    synthetic = any(study.synthetic for study in results.studies)
    for table in (*shown.headline, shown.redshifts, *shown.robustness, shown.other_codes):
        if table.rows:
            yield latex.file_name(table), latex.latex(table, synthetic)
    for study in results.studies:
        for table in shown.tables_of[study.name]:
            if table.rows:
                yield latex.file_name(table, study.name), latex.latex(table, study.synthetic)


def render(results: Results, drawn: list[Drawn], shown: PageTables, files: list[str]) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    asked = {number for study in results.studies for number in study.spec.figures}
    missing = [number for number in PAPER if number in asked and f"fig{number:02}.png" not in files]
    too_few = any(test.simulations < FEWEST_SIMULATIONS for study in results.studies for test in study.tests)
    return pages.get_template("index.html").render(
        results=results,
        synthetic=style.SYNTHETIC if any(study.synthetic for study in results.studies) else None,
        left_out=[*results.left_out, *(sentence for study in results.studies for sentence in study.skipped)],
        missing=missing,
        too_few=style.TOO_FEW if too_few else None,
        earlier=[path.relative_to(results.work).as_posix() for path in earlier_jobs(results.work)],
        **shown._asdict(),
        latex_name=latex.file_name,
        drawn=drawn,
        downloads=[name for name in files if name.endswith(".csv") and name.replace(".csv", ".png") not in files],
        version=__version__,
    )
