"""A FITS binary table, written a piece at a time. astropy makes the headers."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.errors import GalpipeError
from galpipe.tables.spool import Spool

MAX_COLUMNS, MAX_NAME = 999, 68  # by the standard
BLOCK = 2880  # bytes, of which a file has a whole number
MAX_RECORDS = 50_000_000  # bytes in memory at a time
# FITS's letter, NumPy's type, and what stands for an empty cell. FITS keeps unsigned numbers less an offset.
_KINDS = {
    pa.bool_(): ("L", "S1", None),
    pa.int64(): ("K", ">i8", -(2**63)),
    pa.uint64(): ("K", ">u8", 2**63 - 1),
    pa.float32(): ("E", ">f4", None),
    pa.float64(): ("D", ">f8", None),
}
_OFFSET = 2**63


def plain_type(type: pa.DataType) -> pa.DataType:
    """Flags, whole numbers, floats or text: what FITS and ECSV can both hold."""
    if type in _KINDS:
        return type
    return pa.int64() if pa.types.is_integer(type) else pa.float32() if type == pa.float16() else pa.string()


def check_names(path: Path, names: Sequence[str]) -> None:
    if len(names) > MAX_COLUMNS or any(len(_ascii(name).replace("'", "''")) > MAX_NAME for name in names):
        raise GalpipeError(
            f"{path}: FITS holds up to {MAX_COLUMNS} columns, with names of up to {MAX_NAME} characters. "
            "Write .parquet, .ecsv or .csv instead."
        )


def write_fits(file: IO[bytes], spool: Spool, units: Mapping[str, str]) -> None:
    from astropy.io import fits

    types = [plain_type(type) for type in spool.types]
    widths, has_gaps = _widths_and_gaps(spool, types)
    columns = []
    numpy_types: list[str] = []
    for name, type, width, gaps in zip(spool.names, types, widths, has_gaps, strict=True):
        letter, numpy_type, null = _KINDS.get(type, (f"{width}A", f"S{width}", None))
        offset, unit = _OFFSET if type == pa.uint64() else None, _ascii(units.get(name, ""))
        label = _ascii(name) or f"col{len(numpy_types)}"
        columns.append({"name": label, "format": letter, "unit": unit, "null": null if gaps else None, "bzero": offset})
        numpy_types.append(numpy_type)
    with warnings.catch_warnings(action="ignore"):  # of names with more than letters and digits
        header = fits.BinTableHDU.from_columns([fits.Column(**column) for column in columns]).header
    header["NAXIS2"] = spool.rows
    file.write((fits.PrimaryHDU().header.tostring() + header.tostring()).encode())

    record = np.dtype([("", numpy_type) for numpy_type in numpy_types])
    step = max(1, MAX_RECORDS // record.itemsize)
    for piece in spool.pieces(types):
        for start in range(0, len(piece[0]), step):
            file.write(np.rec.fromarrays([_stored(cells.slice(start, step)) for cells in piece], record).tobytes())
    file.write(bytes(-file.tell() % BLOCK))


def _widths_and_gaps(spool: Spool, types: Sequence[pa.DataType]) -> tuple[list[int], list[bool]]:
    widths, has_gaps = [1] * len(types), [False] * len(types)
    for piece in spool.pieces(types):
        for index, cells in enumerate(piece):
            has_gaps[index] |= cells.null_count > 0
            if cells.type == pa.string():
                widths[index] = max(widths[index], pc.max(pc.binary_length(_ascii_cells(cells))).as_py() or 0)
    return widths, has_gaps


def _stored(cells: pa.Array) -> np.ndarray:
    if cells.type == pa.string():
        return np.array(_ascii_cells(cells).to_pylist(), "S")
    if cells.type == pa.bool_():
        return np.array(pc.if_else(cells, "T", "F").fill_null("").to_pylist(), "S1")
    if cells.type == pa.uint64():
        return cells.fill_null(pa.scalar(2**64 - 1, pa.uint64())).to_numpy() ^ np.uint64(_OFFSET)
    return cells.fill_null(_KINDS[cells.type][2] or np.nan).to_numpy()


def _ascii_cells(cells: pa.Array) -> pa.Array:
    cells = cells.fill_null("")
    if pc.all(pc.ascii_is_printable(cells), min_count=0).as_py():
        return cells
    return pa.array([_ascii(cell) for cell in cells.to_pylist()], pa.string())


def _ascii(text: str) -> str:
    r"""FITS has only printable ASCII, so other characters are escaped.

    >>> print(_ascii("Boötes"))
    Bo\xf6tes
    """
    return "".join(letter if " " <= letter <= "~" else letter.encode("unicode_escape").decode() for letter in text)
