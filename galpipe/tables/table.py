"""A table of any format: its columns as they were written, and the numbers in them."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError

PIECE_CELLS = 1_500_000
MAX_COLUMNS = 5000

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

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise GalpipeError(f"{self.name} has over {MAX_COLUMNS:,} columns, the limit. Drop those you do not need.")

    def find(self, name: str) -> int | None:
        """The position of the column called `name`, in any letter case and with or without a unit."""
        found = [index for index, label in enumerate(self.names) if label == name or is_among(label, [name])]
        if len(found) > 1:
            labels = " and ".join(repr(self.names[index]) for index in found[:2])
            raise GalpipeError(f"{self.name}: the columns {labels} may both be {name}. Rename or drop one.")
        return found[0] if found else None

    def unit(self, index: int) -> str:
        return self.units[index] or split_label(self.names[index])[1]

    def assumed_units(self, wanted: Mapping[str, Property]) -> dict[str, str]:
        """The unit of each wanted column for which the table states none."""
        if self.mass_cut is not None:
            return {}
        assumed = {}
        for name, definition in wanted.items():
            index = self.find(name)
            if definition.unit and index is not None and not self.unit(index):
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
            columns = [_typed(cells, self.decimal) for cells in columns]
        return pd.concat([as_series(cells) for cells in columns], axis=1).set_axis(list(self.names), axis=1)


def stated_in(metadata: Mapping[Any, Any]) -> dict[str, Any]:
    """The redshift and the mark of mock data in a table's metadata, as arguments for a TableReader."""
    values = {str(key).lower(): value for key, value in metadata.items()}
    z = values.get("z", values.get("redshift"))
    return {
        "redshift": float(z) if isinstance(z, Real) and math.isfinite(z) else None,
        "synthetic": str(values.get("synthetic")) in ("True", "1"),
    }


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
    return split_label(label)[0].casefold() in map(str.casefold, names)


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


def _typed(text: pa.Array, decimal: str) -> pa.Array:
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
