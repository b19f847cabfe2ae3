"""What the CAMELS tree in which a catalog lies says about it: its suite, and its Omega_b."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from galpipe.catalog.layout import SUITES, split_volume
from galpipe.catalog.parameters import OMEGA_TOLERANCE, ParameterTable, read_table, simulation_name
from galpipe.catalog.snapshots import CHUNK_FOLDER
from galpipe.catalog.tree import find_holdings
from galpipe.errors import GalpipeError


class Origin(NamedTuple):
    suite: str | None = None
    omega_b: float | None = None


# The suite and the parameter table of each folder of simulations. Finding them costs more than reading a catalog.
_SETS: dict[tuple[Path, str], tuple[str, Path | None]] = {}


def find_origin(catalog: Path, omega_m: float) -> Origin:
    """`omega_m` is the header's: a table that gives another is not this catalog's."""
    folder = Path(os.path.normpath(catalog.absolute())).parent
    if CHUNK_FOLDER.fullmatch(folder.name):
        folder = folder.parent
    if not (simulation := simulation_name(folder.name)):
        return Origin()
    set = simulation.partition("_")[0]
    suite, path = _suite_and_table(folder, set)
    table = _readable_table(path, set) if path else None
    if table is None or simulation not in table.numbers:
        return Origin(suite)
    row = dict(zip(table.names, table.values[table.numbers[simulation]], strict=True))
    is_camels = split_volume(suite)[0] in SUITES
    if abs(row["Omega_m"] - omega_m) > OMEGA_TOLERANCE or not (table.states_omega_b or is_camels):
        return Origin(suite)
    return Origin(suite, row["Omega_b"])


def _suite_and_table(folder: Path, set: str) -> tuple[str, Path | None]:
    key = folder.parent, set
    if key not in _SETS:
        [holding] = find_holdings(folder)
        _SETS[key] = holding.suite, None
        with suppress(GalpipeError):
            _SETS[key] = holding.suite, holding.table()
    return _SETS[key]


def _readable_table(path: Path, set: str) -> ParameterTable | None:
    try:
        return _cached_table(path, set, path.stat().st_mtime_ns)
    except (GalpipeError, OSError):
        return None


@lru_cache(maxsize=8)
def _cached_table(path: Path, set: str, modified: int) -> ParameterTable:
    return read_table(path, set)
