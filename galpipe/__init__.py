"""Cosmology from single galaxies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from galpipe.errors import GalpipeError

if TYPE_CHECKING:
    from galpipe.model.model import Model
    from galpipe.model.training import train
    from galpipe.store.load import load

__version__ = "0.1.0"
__all__ = ["GalpipeError", "Model", "load", "train"]

# Imported on first use: torch and pandas take seconds, and ingest and --help need neither.
_HOMES = {"Model": "galpipe.model.model", "train": "galpipe.model.training", "load": "galpipe.store.load"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'galpipe' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
