"""Cosmology from single galaxies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from galpipe.errors import GalpipeError

if TYPE_CHECKING:
    from galpipe import plot
    from galpipe.analysis.calibration import score_posteriors
    from galpipe.analysis.combination import score_catalogs
    from galpipe.analysis.comparison import compare
    from galpipe.analysis.ranking import rank
    from galpipe.analysis.results import Results
    from galpipe.analysis.scoring import score
    from galpipe.dataset.sources import load
    from galpipe.model.adapt import adapt
    from galpipe.model.model import Model
    from galpipe.model.training import train
    from galpipe.report.making import make_report
    from galpipe.tables.galaxies import read_galaxies

__version__ = "0.2.0"
__all__ = [
    "GalpipeError",
    "Model",
    "Results",
    "adapt",
    "compare",
    "load",
    "make_report",
    "plot",
    "rank",
    "read_galaxies",
    "score",
    "score_catalogs",
    "score_posteriors",
    "train",
]

# Imported on first use: torch and pandas take seconds, and ingest and --help need neither.
_HOMES = {
    "Model": "model.model",
    "Results": "analysis.results",
    "adapt": "model.adapt",
    "compare": "analysis.comparison",
    "load": "dataset.sources",
    "make_report": "report.making",
    "rank": "analysis.ranking",
    "read_galaxies": "tables.galaxies",
    "score": "analysis.scoring",
    "score_catalogs": "analysis.combination",
    "score_posteriors": "analysis.calibration",
    "train": "model.training",
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("galpipe.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'galpipe' has no attribute {name!r}")
    return getattr(import_module(f"galpipe.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
