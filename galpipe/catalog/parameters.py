"""CAMELS's parameter tables, read by column name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

from galpipe.catalog.layout import SET, name_key
from galpipe.catalog.properties import PROPERTIES
from galpipe.catalog.text import Dialect, sniff
from galpipe.errors import GalpipeError

MAX_BYTES = 20_000_000
MAX_DIGITS = 6  # of a simulation's number
OMEGA_B = 0.049  # in every CAMELS set whose table has no such column
OMEGA_TOLERANCE = 1e-3  # between a table and a header: lets the table be rounded to three decimals
SIX = ("Omega_m", "sigma_8", "A_SN1", "A_AGN1", "A_SN2", "A_AGN2")  # in the order of latin_hypercube_params.txt
NAME, SEED = "simulation", "seed"
SPELLINGS = {name_key(name): name for name in (*SIX, "Omega_b", NAME, SEED)} | {
    "omega0": "Omega_m",
    "omegamatter": "Omega_m",
    "omegabaryon": "Omega_b",
    "name": NAME,
    "simname": NAME,
}


@dataclass(frozen=True)
class ParameterTable:
    path: Path
    names: tuple[str, ...]
    numbers: dict[str, int]  # by folder name: n for <SET>_n, and the table's row in the 1P set
    values: dict[int, tuple[float, ...]]  # by number
    states_omega_b: bool  # or else its values of Omega_b are CAMELS's usual one

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        columns = zip(*self.values.values(), strict=True)
        return {name: (min(column), max(column)) for name, column in zip(self.names, columns, strict=True)}

    def omega_m(self, number: int) -> float:
        return self.values[number][self.names.index("Omega_m")]


def parameter_name(name: str) -> str:
    """galpipe's spelling of a parameter, or the name as it is.

    >>> parameter_name("Omega0"), parameter_name("ASN1"), parameter_name("n_s")
    ('Omega_m', 'A_SN1', 'n_s')
    """
    return SPELLINGS.get(name_key(name), name)


def simulation_name(name: str) -> str | None:
    """A folder's or a row's name as CAMELS spells it, if it names a simulation."""
    set, _, suffix = name.partition("_")
    if set.upper() == "1P" and suffix:
        return f"1P_{suffix.lower()}"
    if SET.fullmatch(set) and suffix.isdecimal() and len(suffix) <= MAX_DIGITS:
        return f"{set.upper()}_{int(suffix)}"
    return None


def number_simulations(names: Sequence[str]) -> dict[str, int]:
    """n for `n`, and for `<SET>_n` within one set. Other names, the 1P set's among them, count from 0 as they come.

    >>> number_simulations(["LH_7", "LH_2"]), number_simulations(["1P_1_n5", "1P_1_0"])
    ({'LH_7': 7, 'LH_2': 2}, {'1P_1_n5': 0, '1P_1_0': 1})
    """
    parts = [(simulation_name(name) or f"_{name}").partition("_") for name in names]
    sets = {set for set, _, _ in parts}
    numbers = [int(suffix) for _, _, suffix in parts if suffix.isdecimal() and len(suffix) <= MAX_DIGITS]
    if len(sets) == 1 and sets != {"1P"} and len(set(numbers)) == len(names):
        return dict(zip(names, numbers, strict=True))
    return {name: position for position, name in enumerate(names)}


def check_density(where: str, name: str, value: float) -> None:
    if name in ("Omega_m", "Omega_b") and not 0 < value <= 1:
        raise GalpipeError(f"{where}: {name} is {value:g}, but lies between 0 and 1. Are the columns in order?")


def read_table(path: Path, set: str | None = None) -> ParameterTable:
    """The rows of one set: by default, of the first row's. Rows without names are <SET>_0, <SET>_1 and so on."""
    if path.stat().st_size > MAX_BYTES:
        raise GalpipeError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a parameter table. Is it one?")
    dialect, rows = _read_rows(path)
    header = _header(path, dialect, rows[0][1])
    names = tuple(name for column, name in enumerate(header) if _is_parameter(name, column, rows))
    by_name: dict[str, tuple[float, ...]] = {}
    for position, (line, cells) in enumerate(rows):
        where = f"{path}, line {line}"
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise GalpipeError(f"{where}: there are {len(cells)} cells for {len(header)} columns. Fix the row.")
        row = dict(zip(header, cells, strict=False))
        label = row.get(NAME, str(position))
        if not (name := simulation_name(f"{set or 'LH'}_{label}" if label.isdigit() else label)):
            raise GalpipeError(f"{where}: {label!r} is not a simulation's name, such as LH_0. Fix or delete the row.")
        its_set = name.partition("_")[0]
        set = set or its_set
        if its_set != set:
            continue
        if name in by_name:
            raise GalpipeError(f"{where}: {name} has a row already. Delete one of the two.")
        by_name[name] = tuple(_number(where, dialect, column, row[column]) for column in names)
    if not by_name:
        raise GalpipeError(f"{path} has no row of the {set} set. Download that set's table.")
    numbers = number_simulations(list(by_name))
    values = {numbers[name]: row for name, row in by_name.items()}
    states_omega_b = "Omega_b" in names
    if not states_omega_b:
        names, values = (*names, "Omega_b"), {number: (*row, OMEGA_B) for number, row in values.items()}
    return ParameterTable(path, names, numbers, values, states_omega_b)


def _read_rows(path: Path) -> tuple[Dialect, list[tuple[int, list[str]]]]:
    """Each row is a line's number and its cells."""
    dialect = sniff(path, lambda name: name_key(name) in SPELLINGS)
    if sum(name_key(name) in SPELLINGS for name in dialect.names) == 1:  # a remark that mentions a parameter
        dialect = sniff(path, lambda name: False)
    rows = list(dialect.rows(path))
    if not dialect.names:
        rows = list(dropwhile(lambda row: sum(map(_looks_numeric, row[1])) < 3, rows))  # titles
    if not rows:
        raise GalpipeError(f"{path} holds no rows of parameters. Download it again.")
    return dialect, rows


def _looks_numeric(cell: str) -> bool:
    return cell.lstrip("+-.,\N{MINUS SIGN}")[:1].isdigit()


def _is_parameter(name: str, column: int, rows: list[tuple[int, list[str]]]) -> bool:
    """Rather than the name, the seed or a column of remarks."""
    cells = (cell for _, row in rows for cell in row[column : column + 1])
    return name not in (NAME, SEED, "") and (name in SPELLINGS.values() or any(map(_looks_numeric, cells)))


def _header(path: Path, dialect: Dialect, first: list[str]) -> list[str]:
    """A name for each column; "" for one to pass over."""
    named = bool(simulation_name(first[0]))
    width = len(list(dropwhile(lambda cell: not cell, reversed(first)))) - named
    header = [parameter_name(name) for name in dialect.names or _implied_names(path, width, named)]
    if named and len(header) == len(first) - 1 and NAME not in header:
        header.insert(0, NAME)
    elif named and NAME not in header:
        header[0] = NAME
    while not header[-1]:
        header.pop()
    if "Omega_m" not in header:
        raise GalpipeError(f"{path} has no Omega_m column, only {', '.join(header)}. Name one Omega_m.")
    for name in filter(None, header):
        if header.count(name) > 1 or name in (*PROPERTIES, "subhalo"):
            raise GalpipeError(f"{path}: the name {name} is taken by another column or a property. Rename it.")
    return header


def _implied_names(path: Path, width: int, named: bool) -> list[str]:
    """Of a table with no header: those of the Info file beside it, or the six of the old Latin hypercubes."""
    if not named and width == len(SIX):
        return list(SIX)
    for count, extra in ((width - 1, [SEED]), (width, [])):
        for info in sorted(path.parent.glob(f"Info_*_{count}params.*")):
            if name_key(info.name.split("_")[1]) in name_key(path.name):
                dialect = sniff(info, lambda name: name_key(name) == "paramname")
                names = [cells[0] for _, cells in dialect.rows(info)]
                if len(names) == count:
                    return names + extra
    raise GalpipeError(
        f"{path} has no header line that names Omega_m and its other columns. "
        f"Add one, or put the suite's Info_<suite>_L25n256_{width - 1}params file beside it."
    )


def _number(where: str, dialect: Dialect, name: str, cell: str) -> float:
    try:
        value = dialect.number(cell)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise GalpipeError(f"{where}: {name} is {cell!r}, not a number. Fix the cell.")
    check_density(where, name, value)
    return value
