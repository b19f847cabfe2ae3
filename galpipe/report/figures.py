"""Which figures a campaign gets, and from which of its studies."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from galpipe.analysis.cuts import FLAG, PAPERS_CUT
from galpipe.analysis.evaluation import DENSITY_FIGURES, Evaluation
from galpipe.analysis.results import Results
from galpipe.report import accuracy, density, diagnostics, importance, other_codes, outliers, posteriors, style
from galpipe.report.style import Plate

ROWS = 6  # that a figure has room for, where each study takes one
Draw = Callable[[Results, list[Evaluation]], Plate | None]  # None where the studies lack what it shows


class Kind(NamedTuple):
    title: str
    draw: Draw
    room: int = 1  # for so many studies; further ones get figures of their own


class FigureSpec(NamedTuple):
    """A figure to draw. `stem` is its path in the report, without a suffix."""

    stem: str
    title: str
    section: str
    draw: Draw
    studies: list[Evaluation]


PAPER = {
    1: Kind("Single galaxies", accuracy.single_galaxies),
    2: Kind("Each redshift", accuracy.redshifts, room=6),
    3: Kind("The ranking of properties", importance.ranking),
    4: Kind("Across suites", accuracy.across_suites, room=3),
    5: Kind("The distribution of χ²", outliers.chi2_distributions, room=4),
    6: Kind("Across suites, without outliers", partial(accuracy.across_suites, cut=PAPERS_CUT), room=3),
    7: Kind("Harder cuts", accuracy.harder_cuts),
    **{n: Kind("The worst galaxies", partial(density.worst_galaxies, figure_number=n)) for n in DENSITY_FIGURES},
    12: Kind("Training on several suites", accuracy.across_suites, room=3),
}
FLAGGED = Kind("Figure 6 with the label-free flag", partial(accuracy.across_suites, cut=FLAG), room=3)
CUTS = Kind("The gain from each cut", outliers.gain_from_cuts)
COMBINED = Kind("Many galaxies, one answer", diagnostics.many_galaxies, room=4)
THREE_ANSWERS = Kind("Other codes, with three kinds of error bar", other_codes.three_answers, room=6)
DEPARTURES = Kind("Where each code departs", other_codes.departures, room=6)
CHECKS = Kind("Search, coverage, bias and prior", diagnostics.model_checks)
IN_DEPTH = {
    "calibration": Kind("The calibration of each parameter", posteriors.calibration),
    "kinds": Kind("Accuracy by kind of galaxy", posteriors.kinds_of_galaxy),
    "why": Kind("Why four galaxies got their answers", posteriors.explanations),
}


def figure_specs(results: Results) -> Iterator[FigureSpec]:
    def feeding(*numbers: int) -> list[Evaluation]:
        return [study for study in results.studies if set(numbers) & set(study.spec.figures)]

    for number, kind in PAPER.items():
        yield from _in_groups(f"fig{number:02}", kind._replace(title=f"Figure {number}. {kind.title}"), feeding(number))
    cross_code = [study for study in results.studies if "cross_code" in study.tables]
    yield from _in_groups("extra/cross-code", THREE_ANSWERS, cross_code, "codes")
    yield from _in_groups("extra/departures", DEPARTURES, cross_code, "codes")
    outlier_studies = feeding(5, 6) or results.studies
    yield from _in_groups("extra/flagged", FLAGGED, feeding(6), "beyond")
    yield from _in_groups("extra/cuts", CUTS, outlier_studies, "beyond")
    yield from _in_groups("extra/combined", COMBINED, outlier_studies, "beyond")
    for study in results.studies:
        yield from _in_groups(f"extra/checks-{study.name}", CHECKS, [study], f"study {study.name}")
    for study in feeding(1, 3) or results.studies[:1]:
        for name, kind in IN_DEPTH.items():
            yield from _in_groups(f"extra/{name}-{study.name}", kind, [study], f"study {study.name}")


def _in_groups(stem: str, kind: Kind, studies: list[Evaluation], section: str = "paper") -> Iterator[FigureSpec]:
    room = ROWS if kind.room > 1 and style.each_has_its_own_code(studies) else kind.room
    for start in range(0, len(studies), room):
        group = studies[start : start + room]
        yield FigureSpec(f"{stem}-{group[0].name}" if start else stem, kind.title, section, kind.draw, group)
