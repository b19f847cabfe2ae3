"""A table of any format: its columns as they were written, and the numbers in them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.errors import GalpipeError

BATCH_CELLS = 1_500_000
MAX_COLUMNS = 5000

NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
BLANK = r"(?i)^(|-*|\.\.\.|\?|[+-]?nan|#?n/?a|null|none)$"
_LABEL = re.compile(r"([^\[(]*)[\[(](.*)[\])]")


@dataclass(frozen=True)
class TableReader:
    path: Path
    names: Sequence[str]
    units: Sequence[str]  # empty where the file states none
    batches: Callable[[], Iterator[list[pa.Array]]]
    decimal: str = "."
    redshift: float | None = None  # where the file states one
    synthetic: bool = False

    def __post_init__(self) -> None:
        if len(self.names) > MAX_COLUMNS:
            raise GalpipeError(f"{self.path} has over {MAX_COLUMNS:,} columns, the limit. Drop those you do not need.")

    def find(self, name: str) -> int | None:
        """The position of the column called `name`, in any letter case and with or without a unit."""
        found = [index for index, label in enumerate(self.names) if label == name or is_among(label, [name])]
        if len(found) > 1:
            labels = " and ".join(repr(self.names[index]) for index in found[:2])
            raise GalpipeError(f"{self.path}: the columns {labels} may both be {name}. Rename or drop one.")
        return found[0] if found else None

    def unit(self, index: int) -> str:
        return self.units[index] or split_label(self.names[index])[1]


def batch_rows(names: Collection[str]) -> int:
    return BATCH_CELLS // max(len(names), 15)


def split_label(label: str) -> tuple[str, str]:
    """The name and the unit.

    >>> split_label("Vmax [km/s]"), split_label("Zg")
    (('Vmax', 'km/s'), ('Zg', ''))
    """
    match = _LABEL.fullmatch(label.strip())
    return (match[1].strip(), match[2].strip()) if match else (label.strip(), "")


def is_among(label: str, names: Collection[str]) -> bool:
    return split_label(label)[0].casefold() in map(str.casefold, names)


def as_text(cells: pa.Array) -> pa.Array:
    """Numbers in the fewest digits that give them back exactly; nothing for a missing cell."""
    if pa.types.is_boolean(cells.type):
        return pc.if_else(cells, "True", "False").fill_null("")
    try:
        return cells.cast(pa.string()).fill_null("")
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):  # lists, records and raw bytes
        return pa.array(["" if cell is None else str(cell) for cell in cells.to_pylist()], pa.string())


def as_numbers(cells: pa.Array, decimal: str = ".") -> tuple[np.ndarray, int | None]:
    """The values, with NaN where there is none, and the first row that holds text other than a mark for "missing"."""
    if pa.types.is_floating(cells.type):
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False), None
    text = as_text(cells)
    if decimal == ".":
        try:
            return text.cast(pa.float64()).to_numpy(), None
        except pa.ArrowInvalid:
            pass
    plain = text = pc.utf8_trim_whitespace(text)
    # Beside decimal commas a point may group thousands, so it must not pass for a decimal point.
    for written, meant in [(".", "_"), (",", ".")] * (decimal == ",") + [("\N{MINUS SIGN}", "-"), ("D", "e")]:
        plain = pc.replace_substring(plain, written, meant)
    readable = pc.match_substring_regex(plain, NUMBER)
    first = pc.index(pc.or_(readable, pc.match_substring_regex(text, BLANK)), False).as_py()
    values = pc.if_else(readable, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, first if first >= 0 else None
