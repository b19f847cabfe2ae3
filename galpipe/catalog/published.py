"""The text files of Villaescusa-Navarro et al. 2022: a suite's galaxies, and the rows of each simulation."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from galpipe.catalog.galaxies import Catalog, above_cut, check_galaxies, check_values
from galpipe.catalog.properties import PROPERTIES, Property
from galpipe.catalog.text import Dialect
from galpipe.errors import GalpipeError

COLUMNS = ("Mg", "Mstar", "MBH", "Mt", "Vmax", "sigma_v", "Zg", "Zstar", "SFR", "J", "V", "Rstar", "Rt", "Rmax")
KPC_PER_MPC = 1e3
MAX_RADIUS = 5  # Mpc/h: no subhalo of a 25 Mpc/h simulation comes near it


@dataclass(frozen=True)
class PublishedRows:
    """One simulation's part of a galaxy file."""

    files: tuple[Path, Path]  # the galaxies and their offsets
    z: float
    rows: range
    total: int

    def redshift(self) -> float:
        return self.z

    def read(self, mass_cut: float, properties: Mapping[str, Property]) -> Catalog:
        path = self.files[0]
        if others := [name for name in properties if name not in COLUMNS]:
            raise GalpipeError(f"{path} has only the paper's 14 properties. Drop {others[0]} from --properties.")
        starts = _row_starts(path, path.stat().st_mtime_ns)
        if len(starts) - 1 != self.total:
            raise GalpipeError(
                f"{path} has {len(starts) - 1:,} galaxies, but {self.files[1].name} counts {self.total:,}. "
                "It may be truncated: download both again."
            )
        with path.open("rb") as file:
            file.seek(starts[self.rows.start])
            lines = file.read(starts[self.rows.stop] - starts[self.rows.start]).splitlines()
        try:
            table = np.loadtxt(lines, ndmin=2, encoding="utf-8-sig") if self.rows else np.empty((0, len(COLUMNS)))
            columns = dict(zip(COLUMNS, table.T[: len(COLUMNS)], strict=True))
        except ValueError as error:
            raise GalpipeError(
                f"{path}: rows {self.rows.start} to {self.rows.stop - 1} are not {len(COLUMNS)} or more columns "
                f"of numbers ({error}). Download it again."
            ) from error
        if columns["Rt"].max(initial=0) > MAX_RADIUS:
            raise GalpipeError(f"{path}: its radii are too large to be in Mpc/h. Use the file as it was published.")
        check_values(path, PROPERTIES["Mstar"], columns["Mstar"], range(len(table)))
        kept = np.flatnonzero(above_cut(columns["Mstar"], mass_cut))
        values = {}
        for name, definition in properties.items():
            scale = KPC_PER_MPC if definition.unit == "kpc/h" else 1
            values[name] = (columns[name][kept] * scale).astype(np.float32)
        catalog = Catalog(kept, values, self.z)
        check_galaxies(path, catalog, properties.values())
        return catalog


def published_sources(galaxies: Path, z: float) -> dict[str, PublishedRows]:
    """By simulation: row n of the offsets is LH_n."""
    offsets = galaxies.with_name(galaxies.name.replace("galaxies", "offset", 1))
    if not offsets.exists():
        raise GalpipeError(f"{offsets} is missing, and {galaxies.name} cannot be read without it. Download it.")
    spans, total = [], 0
    for line, cells in Dialect().rows(offsets):
        if len(cells) != 2 or cells[0] != str(total) or not cells[1].isdecimal():
            raise GalpipeError(
                f"{offsets}, line {line}: expected the first row, {total}, and a count. Download it again."
            )
        spans.append(range(total, total + int(cells[1])))
        total = spans[-1].stop
    return {f"LH_{number}": PublishedRows((galaxies, offsets), z, rows, total) for number, rows in enumerate(spans)}


@lru_cache(maxsize=1)
def _row_starts(path: Path, modified: int) -> array:
    """The byte at which each row starts, and the last one ends, so that a rank parses only its own simulations."""
    starts, position = array("q"), 0
    with path.open("rb") as file:
        for line in file:
            if line.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"", b"#"):
                starts.append(position)
            position += len(line)
    starts.append(position)
    return starts
