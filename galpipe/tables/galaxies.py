"""A user's galaxies, wherever they are: their own cells to pass on, and their properties in galpipe's units."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.layout import nearest
from galpipe.catalog.properties import KNOWN, MASS_CUT, Property
from galpipe.catalog.text import HEAD, read_lines, unpacked
from galpipe.errors import GalpipeError
from galpipe.tables.binary import open_fits, open_parquet
from galpipe.tables.catalog import is_catalog, open_catalog
from galpipe.tables.delimited import open_delimited, open_ecsv
from galpipe.tables.memory import open_astropy, open_frame
from galpipe.tables.standard import has_readme, is_ipac, is_journal, open_text, open_votable
from galpipe.tables.table import Cells, TableReader, as_numbers, as_text, piece_rows
from galpipe.tables.units import HUBBLE, Conversion, conversion

if TYPE_CHECKING:
    from astropy.table import Table

Source: TypeAlias = "str | PathLike[str] | pd.DataFrame | Table"
Notify = Callable[[str], None]

_OPENERS = {
    b"SIMPLE  =": open_fits,
    b"PAR1": open_parquet,
    b"# %ECSV": open_ecsv,
    b"<?xml": open_votable,
    b"<VOTABLE": open_votable,
}


def read_galaxies(
    source: Source, *, z: float | None = None, mass_cut: float = MASS_CUT, whole: bool = False
) -> pd.DataFrame:
    """Galaxies as a DataFrame, with galpipe's names and units. Each conversion is printed.

    Args:
        source: The path of a SUBFIND catalog or of a table, a DataFrame, or an astropy Table.
        z: The galaxies' redshift, if the source states none. Physical lengths need it, and take it to be 0 otherwise.
        mass_cut: For a catalog, the least stellar mass of a galaxy, in Msun/h. A table keeps all its rows.
        whole: For one chunk of a catalog, whether to read all the chunks beside it.

    Returns:
        The source's columns in their order. Those that are known properties are renamed and converted, and have NaN
        for a missing value. `attrs` has `synthetic`, and `z` and `suite` where they are known.

    Example:
        >>> frame = pd.DataFrame({"name": ["NGC 1"], "mstar [1e10 Msun/h]": [2.0]})
        >>> read_galaxies(frame)
        The frame: Mstar is converted from 1e10 Msun/h (times 1e+10).
            name         Mstar
        0  NGC 1  2.000000e+10
    """
    reader = open_galaxies(source, {}, mass_cut=mass_cut, whole=whole, notify=print)
    z = stated_redshift(reader, z)
    columns = find_columns(reader, KNOWN)
    numbers = read_numbers(reader, KNOWN, z or 0.0, print)
    if z is None and any(_conversion(reader, KNOWN[name], index, 0.0).uses_z for name, index in columns.items()):
        z = 0.0  # so that a model of another redshift refuses lengths that were converted for this one

    frame = reader.frame().copy(deep=False)
    labels = list(frame.columns)
    for name, index in columns.items():
        frame.isetitem(index, numbers[name].to_numpy())
        labels[index] = name
    frame.columns = pd.Index(labels)
    stated = {"z": z, "suite": reader.suite, "mass_cut": reader.mass_cut, "synthetic": reader.synthetic}
    frame.attrs.update({key: value for key, value in stated.items() if value is not None})
    return frame


def open_galaxies(
    source: Source,
    wanted: Mapping[str, Property],
    *,
    mass_cut: float = MASS_CUT,
    whole: bool = False,
    notify: Notify = print,
) -> TableReader:
    """Open a source without reading its rows. `mass_cut` and `whole` apply to SUBFIND catalogs alone."""
    if isinstance(source, pd.DataFrame):
        return open_frame(source)
    if isinstance(source, str | PathLike):
        path = Path(source)
        if is_catalog(path):
            return open_catalog(path, wanted, mass_cut, whole, notify)
        return open_table(path, wanted or KNOWN)
    from astropy.table import Table

    if isinstance(source, Table):
        return open_astropy(source)
    raise GalpipeError(f"Galaxies cannot be read from a {type(source).__name__}. Give a path, a DataFrame or a Table.")


def open_table(path: Path, known: Collection[str]) -> TableReader:
    """The format is told by the file's first bytes or lines, and the header by its `known` column names."""
    if not path.exists():
        raise GalpipeError(f"{path}: No such file or directory. Check the path.")
    if not path.is_file():
        raise GalpipeError(f"{path} is a folder or a pipe. Name the files of galaxies themselves.")
    with unpacked(path) as file:
        start = file.read(16).removeprefix(b"\xef\xbb\xbf")
    if start.startswith(b"PK\x03\x04"):
        raise GalpipeError(f"{path} is a workbook or an archive. Save the table as CSV.")
    for mark, opener in _OPENERS.items():
        if start.startswith(mark):
            return opener(path, known)
    head = list(islice(read_lines(path), HEAD))
    if is_journal(head):
        return open_text(path, "cds")
    if has_readme(path):
        return open_text(path, "cds", readme=True)
    if is_ipac(head):
        return open_text(path, "ipac")
    return open_delimited(path, known)


def stated_redshift(reader: TableReader, z: float | None) -> float | None:
    """The source's own redshift, or else the user's. They may not disagree."""
    if reader.redshift is None:
        return z
    if z is not None and nearest([reader.redshift], z) is None:
        raise GalpipeError(f"{reader.name} states z = {reader.redshift:g}, not {z:g}. Give no redshift, or that one.")
    return reader.redshift


def find_columns(reader: TableReader, names: Collection[str]) -> dict[str, int]:
    """The position of each of `names` that the table has."""
    positions = {name: reader.find(name) for name in names}
    return {name: index for name, index in positions.items() if index is not None}


def read_numbers(reader: TableReader, wanted: Mapping[str, Property], z: float, notify: Notify) -> pd.DataFrame:
    """The numbers of all the pieces."""
    pieces = [numbers for _, numbers in read_pieces(reader, wanted, z, notify)]
    if not pieces:
        return pd.DataFrame(columns=list(find_columns(reader, wanted)), dtype=float)
    return pd.concat(pieces, ignore_index=True)


def read_pieces(
    reader: TableReader, wanted: Mapping[str, Property], z: float, notify: Notify
) -> Iterator[tuple[Cells, pd.DataFrame]]:
    """For each piece of the table: the cells of all its columns, and the numbers in those that are `wanted`.

    The numbers are in the units of `wanted`, with NaN for a missing value, and are indexed from 0 in each piece.
    A table in memory is one piece, and a table without rows has none.
    """
    columns = find_columns(reader, wanted)
    conversions = {name: _conversion(reader, wanted[name], index, z) for name, index in columns.items()}
    for name, convert in conversions.items():
        if convert != Conversion():
            assumption = f", assuming h = {HUBBLE}" if convert.assumes_h else ""
            unit = reader.unit(columns[name])
            steps = "10 to the power of each value, times" if convert.logarithmic else "times"
            notify(f"{reader.name}: {name} is converted from {unit} ({steps} {convert.factor:g}{assumption}).")

    done, with_text = 0, set()
    for cells in _without_short_pieces(reader):
        numbers = {}
        for name, index in columns.items():
            values, text_row = column_numbers(reader, cells, index)
            numbers[name] = conversions[name](values)
            if text_row is not None and name not in with_text:
                with_text.add(name)
                notify(
                    f"{reader.name}, row {done + text_row + 1}: {as_text(cells[index])[text_row].as_py()!r:.40} in "
                    f"{name} is not a number like 1234{reader.decimal}5. Such cells count as missing."
                )
            if reader.decimal == ",":  # the output has decimal points
                cells = list(cells)
                cells[index] = pc.if_else(pd.isna(values), cells[index], pc.replace_substring(cells[index], ",", "."))
        piece = pd.DataFrame(numbers, copy=False) if numbers else pd.DataFrame(index=range(len(cells[0])))
        done += len(piece)
        yield cells, piece


def column_numbers(reader: TableReader, cells: Cells, index: int) -> tuple[np.ndarray, int | None]:
    """As `as_numbers` gives them, in the table's own unit."""
    values, text_row = as_numbers(cells[index], reader.decimal)
    mask = f"{reader.names[index]}.mask"  # how astropy stores a masked column
    if mask in reader.names:
        masked, _ = as_numbers(cells[reader.names.index(mask)])
        values = np.where(masked == 1, np.nan, values)
    return values, text_row


def _without_short_pieces(reader: TableReader) -> Iterator[Cells]:
    """A model judges a column's unit by a piece's median, which a few rows at the end of a file could mislead."""
    if reader.in_memory:
        yield from reader.pieces()
        return
    pieces = (cells for cells in reader.pieces() if len(cells[0]))
    held = next(pieces, [])
    for cells in pieces:
        if 2 * len(cells[0]) < len(held[0]) < 2 * piece_rows(reader.names):
            held = [pa.concat_arrays(pair) for pair in zip(held, cells, strict=True)]
        else:
            yield held
            held = cells
    if held:
        yield held


def _conversion(reader: TableReader, definition: Property, index: int, z: float) -> Conversion:
    unit = reader.unit(index)
    try:
        return conversion(definition, unit, z)
    except ValueError as error:
        raise GalpipeError(
            f"{reader.name}: {definition.name} is in {unit!r:.60}, which {error}. "
            "Convert the column, or correct its unit."
        ) from error
