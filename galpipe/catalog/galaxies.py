"""The galaxies of one simulation, whichever kind of file they came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from galpipe.catalog.properties import PROPERTIES
from galpipe.errors import GalpipeError


@dataclass(frozen=True)
class Catalog:
    subhalo: np.ndarray  # each galaxy's index among all the subhalos
    properties: np.ndarray  # float32, a row for each of PROPERTIES
    redshift: float
    omega_m: float | None = None
    synthetic: bool = False
    spurious: int = 0  # above the cut, but dropped for their SubhaloFlag

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {"subhalo": self.subhalo} | dict(zip(PROPERTIES, self.properties, strict=True))


class Source(Protocol):
    """Where one simulation's galaxies can be read."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    def redshift(self) -> float: ...

    def read(self, mass_cut: float) -> Catalog: ...


def above_cut(mstar: np.ndarray, mass_cut: float) -> np.ndarray:
    """Decided in float32, as galaxies are stored, so that cutting at ingest and cutting later agree."""
    return mstar.astype(np.float32, copy=False) >= np.float32(mass_cut)


def check_values(path: Path, name: str, values: np.ndarray, subhalo: np.ndarray | range) -> None:
    if not _valid(values):
        wrong = np.flatnonzero(~np.isfinite(values) | (values < 0))
        value = values[wrong[0]]
        cause = "NaN" if np.isnan(value) else "negative" if value < 0 else "infinite"
        others = f" and wrong for {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
        raise GalpipeError(
            f"{path}: {name} ({PROPERTIES[name].field}) is {cause} for subhalo {subhalo[wrong[0]]}{others}. "
            "Download it again."
        )


def check_galaxies(path: Path, properties: np.ndarray, subhalo: np.ndarray) -> None:
    if not _valid(properties):
        for name, values in zip(PROPERTIES, properties, strict=True):
            check_values(path, name, values, subhalo)


def _valid(values: np.ndarray) -> bool:
    return not values.size or bool(values.min() >= 0 and values.max() < np.inf)
