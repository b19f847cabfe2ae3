"""One figure, from its specification to its files."""

from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style

from galpipe import paths
from galpipe.analysis.results import Results
from galpipe.files import atomic
from galpipe.report import style
from galpipe.report.appearance import Appearance
from galpipe.report.figures import FigureSpec
from galpipe.report.text import write_csv

SUFFIXES = (".pdf", ".png", ".csv")


class Drawn(NamedTuple):
    """What the page needs of a figure."""

    stem: str
    title: str
    section: str
    caption: str
    inches: tuple[float, float]

    @property
    def files(self) -> list[str]:
        return [self.stem + suffix for suffix in SUFFIXES]


def draw(results: Results, appearance: Appearance, spec: FigureSpec) -> Drawn | None:
    """Write a figure's three files, unless its studies lack what it shows."""
    # From matplotlib's defaults, so that a user's matplotlibrc cannot change or break a figure.
    with matplotlib.style.context(appearance.rc, after_reset=True):
        plate = spec.draw(results, spec.studies)
        if plate is None:
            return None
        recipe = plate.method or " and ".join(dict.fromkeys(study.spec.recipe for study in spec.studies))
        synthetic = any(study.synthetic for study in spec.studies)
        figure, stem = plate.figure, paths.report(results.work) / spec.stem
        style.finish(figure, style.footer(plate, spec.studies, recipe) if appearance.footer else [], synthetic)
        saving: dict[str, dict[str, Any]] = {
            "png": {"metadata": {"Title": spec.title}, "pil_kwargs": {"compress_level": 3}},
            "pdf": {"metadata": {"Title": spec.title, "CreationDate": None}},
        }
        for kind, options in saving.items():
            with atomic(Path(f"{stem}.{kind}"), durable=False) as scratch:
                figure.savefig(scratch, format=kind, **options)
    write_csv(Path(f"{stem}.csv"), plate.numbers.assign(recipe=recipe, synthetic=synthetic))
    caption = f"{plate.caption} {style.behind(plate.tests)}"
    return Drawn(spec.stem, spec.title, spec.section, caption, (figure.get_figwidth(), figure.get_figheight()))
