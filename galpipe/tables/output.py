"""Tables written a piece at a time, in the format that their name asks for.

In CSV and ECSV, numbers and coordinates stay as they are, and no other text is a spreadsheet formula.
"""

import io
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from galpipe.errors import GalpipeError
from galpipe.files import atomic
from galpipe.tables.fits_output import check_names, plain_type, write_fits
from galpipe.tables.scanning import joined_bytes, may_contain, starts_plainly
from galpipe.tables.spool import Columns, Spool
from galpipe.tables.table import as_text

Append = Callable[[Columns], None]

FORMATS = {".parquet": "parquet", ".pq": "parquet", ".fits": "fits", ".fit": "fits", ".ecsv": "ecsv"}
OTHER_FORMATS = (".bz2", ".gz", ".h5", ".hdf5", ".json", ".tsv", ".vot", ".xls", ".xlsx", ".xml", ".zip")

_FORMULA = r"^[\s\pZ]*[-+=@]|^[\t\r]"
_QUANTITY = r"[.,]?\d[\d.,]*([eEdD][+-]?\d+)?"
_MARKS = "[ :dhms°º'\"\N{PRIME}\N{DOUBLE PRIME}%]"
_HARMLESS = (
    rf"^ *(-+|\+|[+-](?i:inf|infinity|nan)|[+-]{_QUANTITY}({_MARKS}+( [+-])?{_QUANTITY}| [+-]{_QUANTITY})*{_MARKS}*)$"
)
_QUOTED = r'[",\r\n]'


def output_format(path: Path) -> str:
    """Any name that suggests no other format means CSV.

    >>> output_format(Path("answers.FITS")), output_format(Path("answers.txt"))
    ('fits', 'csv')
    """
    if path.suffix.lower() in OTHER_FORMATS:
        raise GalpipeError(f"{path}: galpipe does not write that format. End it in .csv, .parquet, .fits or .ecsv.")
    return FORMATS.get(path.suffix.lower(), "csv")


def table_writer(
    path: Path, names: Sequence[str], units: Mapping[str, str] | None = None
) -> AbstractContextManager[Append]:
    """Yield a function that appends rows; columns that it is not given stay empty. `path` appears only when whole.

    One piece is in memory at a time. `units` are by column, and CSV has no place for them.
    """
    format = output_format(path)
    if format == "csv":
        return csv_writer(path, names)
    if format == "fits":
        check_names(path, names)
    write = {"parquet": _write_parquet, "fits": write_fits, "ecsv": _write_ecsv}[format]
    return _spooled(path, names, units or {}, write)


def as_columns(frame: pd.DataFrame) -> dict[str, pa.Array]:
    """As a writer appends them."""
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    return {name: table[name].combine_chunks() for name in table.column_names}


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    with table_writer(path, list(frame.columns)) as append:
        append(as_columns(frame))


@contextmanager
def csv_writer(path: Path, names: Sequence[str]) -> Iterator[Append]:
    """As `table_writer`, whatever the name."""
    with atomic(path) as scratch, scratch.open("wb") as file:

        def append(columns: Columns) -> None:
            _write_rows(file, [_cells(columns[name]) if name in columns else "" for name in names])

        append({name: pa.array([name]) for name in names})
        yield append


@contextmanager
def _spooled(
    path: Path,
    names: Sequence[str],
    units: Mapping[str, str],
    write: Callable[[IO[bytes], Spool, Mapping[str, str]], None],
) -> Iterator[Append]:
    with atomic(path) as scratch, tempfile.TemporaryFile(dir=path.parent) as held:
        spool = Spool(held, names)
        yield spool.append
        with scratch.open("wb") as file:
            write(file, spool, units)


def _write_parquet(file: IO[bytes], spool: Spool, units: Mapping[str, str]) -> None:
    schema = pa.schema(
        pa.field(name, type, metadata={"unit": units[name]} if units.get(name) else None)
        for name, type in zip(spool.names, spool.types, strict=True)
    )
    repetitive = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer:
        for piece in spool.pieces(schema.types):
            writer.write_table(pa.table(piece, schema=schema))


def _write_ecsv(file: IO[bytes], spool: Spool, units: Mapping[str, str]) -> None:
    from astropy.table import Column, Table
    from astropy.units import UnrecognizedUnit  # which keeps a unit as it was spelt

    types = [plain_type(type) for type in spool.types]
    names = [" ".join(name.split()) or f"col{index}" for index, name in enumerate(spool.names)]
    labels = _without_formulas(pa.array(names)).to_pylist()
    empty = []
    for name, label, type in zip(spool.names, labels, types, strict=True):
        unit = UnrecognizedUnit(units[name]) if units.get(name) else None
        empty.append(Column([], label, str if type == pa.string() else type.to_pandas_dtype(), unit=unit))
    header = io.StringIO()
    Table(empty).write(header, format="ascii.ecsv", delimiter=",")
    file.write("".join(header.getvalue().splitlines(keepends=True)[:-1]).encode())  # all but the row of names
    _write_rows(file, [_quoted(pa.array([label])) for label in labels])
    for piece in spool.pieces(types):
        _write_rows(file, [_ecsv_cells(cells) for cells in piece])


def _ecsv_cells(cells: pa.Array) -> pa.Array:
    """Text is always quoted, since ECSV would take a row that begins with # for a comment."""
    return _quoted(_without_formulas(as_text(cells))) if cells.type == pa.string() else as_text(cells)


def _write_rows(file: IO[bytes], columns: Sequence[pa.Array | str]) -> None:
    *first, last = columns
    rows = pc.binary_join_element_wise(*first, pc.binary_join_element_wise(last, "\n", ""), ",")
    file.write(joined_bytes(rows).data)


def _cells(values: pa.Array) -> pa.Array:
    text = as_text(values)
    if pa.types.is_primitive(values.type) or _is_plain(text):
        return text
    text = _without_formulas(text)
    return pc.if_else(pc.match_substring_regex(text, _QUOTED), _quoted(text), text)


def _is_plain(text: pa.Array) -> bool:
    """Whether no cell needs quotes or could be a formula. A quick look settles it for positive numbers."""
    if may_contain(text, b'",\r\n'):
        return False
    doubtful = text.filter(~starts_plainly(text))
    return not pc.any(pc.match_substring_regex(doubtful, _FORMULA)).as_py()


def _without_formulas(text: pa.Array) -> pa.Array:
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)


def _quoted(text: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
