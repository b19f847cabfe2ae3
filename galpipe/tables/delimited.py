"""CSV, TSV, whitespace columns and ECSV. Every cell is kept as the text that it is."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.text import HEAD, WHITESPACE, Dialect, guess_names, read_lines, sniff
from galpipe.errors import GalpipeError
from galpipe.tables.lines import line_blocks
from galpipe.tables.scanning import may_contain, starts_plainly
from galpipe.tables.table import TableReader, as_numbers, is_among, listed, stated_in
from galpipe.tables.units import astropy_header, states_no_unit

MAX_ECSV_HEADER = 20_000  # lines
_TOTALS = r"(?i)^((grand |sub)?totals?|sum)[ :]*$"


class UnknownColumns(GalpipeError):
    """A table has a header, but none of the names that were looked for."""


def open_delimited(path: Path, known: Collection[str]) -> TableReader:
    dialect = sniff(path, partial(is_among, names=known))
    if not dialect.names:
        raise _no_known_column(path, known)
    names = list(dialect.names)
    while not names[-1]:  # spreadsheets pad rows with separators
        names.pop()
    dialect = replace(dialect, names=tuple(names))
    units = [""] * len(names)
    rows = dialect.rows(path)
    line, first = next(rows, (0, []))
    if _is_unit_row(first, dialect, known):
        units = _row_units(f"{path}, line {line}", first, below=next(rows, (0, []))[1])
        dialect = replace(dialect, skip=line)
    return TableReader(str(path), names, units, partial(delimited_pieces, path, dialect), dialect.decimal, is_text=True)


def open_ecsv(path: Path, known: Collection[str]) -> TableReader:
    lines = list(takewhile(lambda line: line[:1] in ("#", ""), islice(read_lines(path), MAX_ECSV_HEADER)))
    units, separator, metadata = astropy_header(path, [line[2:] for line in lines[1:]])
    dialect = Dialect(separator, names=tuple(units), skip=len(lines) + 1)
    header = next(islice(read_lines(path), len(lines), None), "")
    if dialect.split(header) != [" ".join(name.split()) for name in units]:
        raise GalpipeError(f"{path}, line {dialect.skip}: these are not the columns that its ECSV header lists.")
    pieces = partial(delimited_pieces, path, dialect)
    return TableReader(str(path), dialect.names, list(units.values()), pieces, is_text=True, **stated_in(metadata))


def _no_known_column(path: Path, known: Collection[str]) -> GalpipeError:
    if names := guess_names(path):
        return UnknownColumns(
            f"{path} has the columns {listed(names)}, but none of {', '.join(known)}. Rename them, or say which is "
            "which in a survey file: `galpipe inspect` prints one to start from."
        )
    return GalpipeError(
        f"{path} has no row of column names that galpipe can find in its first {HEAD:,} lines, with any of "
        f"{', '.join(known)}. Add one, or name the columns under [layout] in a survey file."
    )


def _is_unit_row(row: list[str], dialect: Dialect, known: Collection[str]) -> bool:
    """Text, and no number, under the names of the properties."""
    if len(row) < len(dialect.names) or any(cell.startswith(("<", ">")) for cell in row):  # limits are data
        return False
    cells = [cell for name, cell in zip(dialect.names, row, strict=False) if is_among(name, known)]
    values, first_text = as_numbers(pa.array(cells), dialect.decimal)
    return first_text is not None and bool(np.isnan(values).all())


def _row_units(where: str, row: list[str], below: list[str]) -> list[str]:
    """In VizieR's tables, which have dashes under the units, brackets mean log10. Others put every unit in them."""
    if any(below) and not "".join(below).strip("- "):
        return row
    stated = [unit for unit in row if not states_no_unit(unit.strip("[]"))]
    bracketed = [unit for unit in stated if unit.startswith("[")]
    doubtful = [unit for unit in bracketed if not unit.endswith("/h]")]  # VizieR has no such unit
    if doubtful and len(bracketed) < len(stated):
        plain = doubtful[0].strip("[]")
        raise GalpipeError(
            f"{where}: only some units are in brackets, so {doubtful[0]} may mean a logarithm, as in VizieR. "
            f"Write dex({plain}) if it does, and {plain} if not."
        )
    return [unit.removeprefix("[").removesuffix("]") for unit in row]


def delimited_pieces(path: Path, dialect: Dialect) -> Iterator[list[pa.Array]]:
    width = len(dialect.names)
    for lines, rows in _rows(path, dialect):
        keep = _hold_data(rows, dialect)
        lines, rows = lines[keep], rows if keep.all() else rows.filter(keep)
        lengths = pc.list_value_length(rows).to_numpy()
        misfits, is_long = lengths < width, lengths > width
        surplus = pc.utf8_trim_whitespace(pc.binary_join(pc.list_slice(rows.filter(is_long), width), ""))
        misfits[is_long] = pc.binary_length(surplus).to_numpy() > 0  # empty cells are only a spreadsheet's padding
        for row in np.flatnonzero(misfits)[:1]:
            raise GalpipeError(
                f"{path}, line {lines[row]}: {lengths[row]} cells under {width} column names. "
                "Give every column a name and every row all its cells, and quote cells that hold the separator."
            )
        starts = rows.offsets.to_numpy()[:-1]
        columns = [rows.values.take(starts + column) for column in range(width)]
        if (row := pc.index(pc.match_substring_regex(columns[0], _TOTALS), True).as_py()) >= 0:
            raise GalpipeError(f"{path}, line {lines[row]}: a row of totals is no galaxy. Delete it, or rename it.")
        yield columns


def _rows(path: Path, dialect: Dialect) -> Iterator[tuple[np.ndarray, pa.ListArray]]:
    """Line numbers and lists of cells. Arrow splits lines without quotes, several times faster than `csv` does."""
    done = dialect.skip
    for lines, later in line_blocks(path, dialect.skip, dialect.names):
        if may_contain(lines, b'"'):
            every = chain(lines.to_pylist(), later)
            numbers, rows, done = _split_quoted(path, every, len(lines), done, dialect.separator)
        else:
            numbers, rows = done + 1 + np.arange(len(lines)), _split(lines, dialect.separator)
            done += len(lines)
        yield numbers, rows


def _split(lines: pa.Array, separator: str) -> pa.ListArray:
    if separator == WHITESPACE:
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    rows = pc.split_pattern(lines, separator)
    if not may_contain(lines, b" "):
        return rows
    return pa.ListArray.from_arrays(rows.offsets, pc.ascii_ltrim(rows.values, " "))


def _split_quoted(
    path: Path, lines: Iterator[str], count: int, done: int, separator: str
) -> tuple[np.ndarray, pa.ListArray, int]:
    """Takes `count` lines, and more if a quoted cell runs on."""
    if separator == WHITESPACE:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True, strict=True)
    numbers, rows = [], []
    try:
        while reader.line_num < count:
            numbers.append(done + reader.line_num + 1)
            rows.append(tuple(next(reader)) or ("",))
    except csv.Error as error:
        raise GalpipeError(
            f'{path}, line {numbers[-1]}: a quoted cell does not end properly ({error}). Inside quotes, write " as "".'
        ) from error
    return np.array(numbers), pa.array(rows, pa.list_(pa.string())), done + reader.line_num


def _hold_data(rows: pa.ListArray, dialect: Dialect) -> np.ndarray:
    """False for empty rows, rules and comments. Between separators, a full row that begins like #12 is data."""
    first = pc.list_element(rows, 0)
    holds_data = starts_plainly(first)  # which settles most rows
    rows, first = rows.filter(~holds_data), first.filter(~holds_data)
    comment = pc.starts_with(first, "#")
    if dialect.separator != WHITESPACE:
        short = pc.less(pc.list_value_length(rows), len(dialect.names))
        comment = pc.or_(pc.and_(comment, short), pc.match_substring_regex(first, r"^#+(\s|$)"))
    empty = pc.equal(pc.utf8_trim(pc.binary_join(rows, ""), " \t\n\N{NO-BREAK SPACE}-"), "")
    holds_data[~holds_data] = ~np.array(pc.or_(comment, empty))
    return holds_data
