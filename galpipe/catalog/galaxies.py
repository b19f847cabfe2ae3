"""The galaxies of one simulation, whichever kind of file they came from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError


@dataclass(frozen=True)
class Catalog:
    subhalo: np.ndarray  # each galaxy's index among all the subhalos
    properties: dict[str, np.ndarray]  # float32
    redshift: float
    omega_m: float | None = None
    synthetic: bool = False
    spurious: int = 0  # above the cut, but dropped for their SubhaloFlag

    @property
    def columns(self) -> dict[str, np.ndarray]:
        return {"subhalo": self.subhalo} | self.properties


class Source(Protocol):
    """Where one simulation's galaxies can be read."""

    @property
    def files(self) -> tuple[Path, ...]: ...

    def redshift(self) -> float: ...

    def read(self, mass_cut: float, properties: Mapping[str, Property]) -> Catalog: ...


def above_cut(mstar: np.ndarray, mass_cut: float) -> np.ndarray:
    """Decided in float32, as galaxies are stored, so that cutting at ingest and cutting later agree."""
    return mstar.astype(np.float32, copy=False) >= np.float32(mass_cut)


def unusable(definition: Property, values: np.ndarray) -> np.ndarray:
    """True for each value that this property cannot have."""
    return ~np.isfinite(values) | (definition.logarithmic & (values < 0))


def check_values(path: Path, definition: Property, values: np.ndarray, subhalo: np.ndarray | range) -> None:
    if _suits_any_property(values):
        return
    wrong = np.flatnonzero(unusable(definition, values))
    if len(wrong):
        value = values[wrong[0]]
        cause = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else "negative"
        others = f" and wrong for {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
        may_be_signed = cause == "negative" and not definition.unit
        remedy = "If the field is signed, add :linear to it in --properties" if may_be_signed else "Download it again"
        raise GalpipeError(
            f"{path}: {definition.name} ({definition.field}) is {cause} for subhalo {subhalo[wrong[0]]}{others}. "
            f"{remedy}."
        )


def check_galaxies(path: Path, catalog: Catalog, properties: Iterable[Property]) -> None:
    if catalog.properties and not _suits_any_property(np.concatenate(list(catalog.properties.values()))):
        for definition in properties:
            check_values(path, definition, catalog.properties[definition.name], catalog.subhalo)


def _suits_any_property(values: np.ndarray) -> bool:
    """The usual case, which is quick to tell."""
    return not values.size or bool(values.min() >= 0 and values.max() < np.inf)
