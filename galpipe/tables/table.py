"""A table of any format: its columns as they were written, and the numbers in them."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError
from galpipe.tables.survey import Survey

PIECE_CELLS = 600_000
MAX_COLUMNS = 5000
MAX_LISTED = 12  # names in a message

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
BLANK = r"(?i)^(|-*|\.\.\.|\?|[+-]?nan|#?n/?a|null|none)$"
_SPELLINGS = {"\N{MINUS SIGN}": "-", "D": "e", "(?i)^true$": "1", "(?i)^false$": "0"}
_LABEL = re.compile(r"([^\[(]*)[\[(](.*)[\])]")

Cells = Sequence[pa.Array]  # some rows of every column


@dataclass(frozen=True)
class TableReader:
    """A table that is open, in a file or in memory, and what it states about itself."""

    name: str  # what messages call it
    names: Sequence[str]  # of its columns
    units: Sequence[str]  # empty where the table states none
    pieces: Callable[[], Iterator[Cells]]  # every row, in order
    decimal: str = "."
    is_text: bool = False  # its numbers are written out, as in CSV
    in_memory: Callable[[], pd.DataFrame] | None = None  # gives the source itself, if it is no file
    redshift: float | None = None
    synthetic: bool = False
    suite: str | None = None
    parameters: dict[str, float] = field(default_factory=dict)  # those that a model may be given; never its targets
    catalog_id: str | None = None  # the same for all the chunks of one SUBFIND catalog
    mass_cut: float | None = None  # known only for galaxies that galpipe itself took from catalogs
    survey: Survey = field(default_factory=Survey)
    systematics: dict[str, float] = field(default_factory=dict)  # by property, in dex: shared by all the rows
    lognormal: Collection[str] = ()  # properties whose errors `read_galaxies` took out of dex

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise GalpipeError(f"{self.name} has over {MAX_COLUMNS:,} columns, the limit. Drop those you do not need.")

    def find(self, name: str) -> int | None:
        """The position of a property's column: the one that the survey file gives it, or else the one of its name."""
        if column := self.survey.section(name).column:
            return self.require_column(column, f"{self.survey.name}: [{name}] column")
        given_away = [section.column for section in self.survey.sections.values() if section.column]
        return self._only(name, [index for index in self.called(name) if self._is_free(index, given_away)])

    def find_column(self, label: str) -> int | None:
        """The position of the column called exactly `label`, or else so in any letter case and with any unit."""
        exact = [index for index, other in enumerate(self.names) if other == label]
        return self._only(label, exact or self.called(label))

    def require_column(self, label: str, where: str) -> int:
        """`where` is the key of the survey file that names it."""
        index = self.find_column(label)
        if index is None:
            raise self.no_column(label, where)
        return index

    def no_column(self, label: str, where: str) -> GalpipeError:
        close = get_close_matches(label, self.names, n=1)
        remedy = f"Did you mean {close[0]!r}?" if close else f"Choose from {listed(self.names)}."
        return GalpipeError(f"{where}: {self.name} has no column {label!r:.80}. {remedy}")

    def is_ignored(self, index: int) -> bool:
        return any(self.find_column(label) == index for label in self.survey.ignore)

    def _is_free(self, index: int, given_away: list[str]) -> bool:
        return not self.is_ignored(index) and all(self.find_column(label) != index for label in given_away)

    def called(self, name: str) -> list[int]:
        """The positions of all the columns of this name, in any letter case and with any unit."""
        return self._by_spelling.get(name.casefold(), [])

    @cached_property
    def _by_spelling(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for index, label in enumerate(self.names):
            for spelling in _spellings(label):
                positions.setdefault(spelling, []).append(index)
        return positions

    def _only(self, name: str, found: list[int]) -> int | None:
        if len(found) > 1:
            labels = " and ".join(repr(self.names[index]) for index in found[:2])
            raise GalpipeError(f"{self.name}: the columns {labels} may both be {name}. Rename or drop one.")
        return found[0] if found else None

    def unit(self, index: int) -> str:
        """What the table itself states."""
        return self.units[index] or split_label(self.names[index])[1]

    def stated_unit(self, name: str) -> str:
        """A property's, by the survey file or else by the table."""
        index = self.find(name)
        return self.survey.section(name).unit or ("" if index is None else self.unit(index))

    def assumed_units(self, wanted: Mapping[str, Property]) -> dict[str, str]:
        """The unit of each wanted column for which the table states none."""
        if self.mass_cut is not None:
            return {}
        assumed = {}
        for name, definition in wanted.items():
            if definition.unit and self.find(name) is not None and not self.stated_unit(name):
                assumed[name] = definition.unit
        return assumed

    def all_cells(self) -> Cells:
        """The whole table as one piece."""
        pieces = list(self.pieces())
        if not pieces:
            return [pa.array([], pa.float64()) for _ in self.names]
        return pieces[0] if len(pieces) == 1 else [pa.concat_arrays(parts) for parts in zip(*pieces, strict=True)]

    def frame(self) -> pd.DataFrame:
        """The source's own columns, in its own units. A DataFrame comes back as it is."""
        if self.in_memory:
            return self.in_memory()
        columns = self.all_cells()
        if self.is_text and len(columns[0]):
            columns = [as_typed(cells, self.decimal) for cells in columns]
        return pd.concat([as_series(cells) for cells in columns], axis=1).set_axis(list(self.names), axis=1)


def stated_in(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """What a table's metadata say, as arguments for a TableReader. `read_galaxies` writes the last two."""
    values = {str(key).lower(): value for key, value in metadata.items()}
    z = values.get("z", values.get("redshift"))
    systematics, lognormal = values.get("systematics"), values.get("lognormal")
    return {
        "redshift": float(z) if isinstance(z, Real) and math.isfinite(z) else None,
        "synthetic": str(values.get("synthetic")) in ("True", "1"),
        "systematics": dict(systematics) if isinstance(systematics, Mapping) else {},
        "lognormal": lognormal if isinstance(lognormal, list) else (),
    }


def redshift_column(reader: TableReader) -> int | None:
    """`redshift`, or `z` in lower case: Z is a metallicity. Beside x and y, or r and i, z is something else."""
    if (index := reader.find("redshift")) is not None:
        return index
    names = [split_label(label)[0] for label in reader.names]
    is_something_else = {"x", "y"} <= set(names) or {"r", "i"} <= set(names)
    if "z" not in names or is_something_else or reader.is_ignored(names.index("z")):
        return None
    return names.index("z")


def describe_assumed(units: Mapping[str, str]) -> str:
    """What `TableReader.assumed_units` found, to follow the table's name."""
    return "no unit is stated, so galpipe takes " + ", ".join(f"{name} in {unit}" for name, unit in units.items())


def piece_rows(names: Collection[str]) -> int:
    return PIECE_CELLS // max(len(names), 15)


def split_label(label: str) -> tuple[str, str]:
    """The name and the unit.

    >>> split_label("Vmax [km/s]"), split_label("Zg")
    (('Vmax', 'km/s'), ('Zg', ''))
    """
    match = _LABEL.fullmatch(label.strip())
    return (match[1].strip(), match[2].strip()) if match else (label.strip(), "")


def is_among(label: str, names: Collection[str]) -> bool:
    return not _spellings(label).isdisjoint(map(str.casefold, names))


def _spellings(label: str) -> set[str]:
    return {split_label(label)[0].casefold(), label.casefold()}


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - MAX_LISTED:,} more" if len(names) > MAX_LISTED else ""
    return ", ".join(f"{name:.40}" for name in names[:MAX_LISTED]) + more


def as_series(cells: pa.Array) -> pd.Series:
    """Whole numbers stay whole where some are missing: floats would round a long identifier."""
    if pa.types.is_integer(cells.type) and cells.null_count:
        return pd.Series(cells.fill_null(0).to_numpy()).convert_dtypes().mask(np.array(cells.is_null()))
    return cells.to_pandas()


def as_text(cells: pa.Array) -> pa.Array:
    """Numbers in the fewest digits that give them back exactly; nothing for a missing cell."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False").fill_null("")
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        return pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def as_numbers(cells: pa.Array, decimal: str = ".") -> tuple[np.ndarray, int | None]:
    """The values, with NaN where there is none, and the first row that holds text other than a mark for "missing".

    True and False are 1 and 0. Floating-point cells are not copied.
    """
    if cells.type in (pa.float32(), pa.float64()):
        return cells.to_numpy(zero_copy_only=False), None
    if pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type) or pa.types.is_boolean(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None
    text = as_text(cells)
    if decimal == ".":
        try:
            return text.cast(pa.float64()).to_numpy(), None
        except pa.ArrowInvalid:
            pass
    plain = text = pc.utf8_trim_whitespace(text)
    # Beside decimal commas a point may group thousands, so it must not pass for a decimal point.
    if decimal == ",":
        plain = pc.replace_substring(pc.replace_substring(plain, ".", "_"), ",", ".")
    for written, meant in _SPELLINGS.items():
        plain = pc.replace_substring_regex(plain, written, meant)
    readable = pc.match_substring_regex(plain, NUMBER)
    first = pc.index(pc.or_(readable, pc.match_substring_regex(text, BLANK)), False).as_py()
    values = pc.if_else(readable, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, first if first >= 0 else None


def as_typed(text: pa.Array, decimal: str) -> pa.Array:
    """A column of text as flags or numbers, if that is all that it holds. Names such as 007 stay text."""
    if pc.any(pc.match_substring_regex(text, r"^ *0\d+ *$")).as_py():
        return text
    if pc.all(pc.match_substring_regex(text, "(?i)^(true|false)$")).as_py():
        return text.cast(pa.bool_())
    filled = pc.if_else(pc.equal(text, ""), None, text)
    if pc.all(pc.match_substring_regex(filled, r"^-?\d+$")).as_py():
        with suppress(pa.ArrowInvalid):
            return filled.cast(pa.int64())
        return text  # identifiers too long for any number to hold exactly
    values, first_text = as_numbers(text, decimal)
    return pa.array(values) if first_text is None else text
