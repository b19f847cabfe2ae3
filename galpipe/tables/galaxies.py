"""A user's galaxies, wherever they are: their own cells to pass on, and their properties in galpipe's units."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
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
from galpipe.catalog.subfind import is_catalog
from galpipe.catalog.text import HEAD, guess_names, read_lines, unpacked
from galpipe.errors import GalpipeError
from galpipe.tables.binary import open_fits, open_parquet
from galpipe.tables.catalog import open_catalog
from galpipe.tables.converted import converted_frame
from galpipe.tables.delimited import UnknownColumns, open_delimited, open_ecsv
from galpipe.tables.measurement import Measurement, unmasked
from galpipe.tables.memory import open_astropy, open_frame
from galpipe.tables.regular import open_regular
from galpipe.tables.standard import has_readme, is_ipac, is_journal, open_text, open_votable
from galpipe.tables.survey import Layout, Survey, SurveySource
from galpipe.tables.table import Cells, TableReader, as_numbers, as_text, piece_rows
from galpipe.wording import Notify

if TYPE_CHECKING:
    from astropy.table import Table

Source: TypeAlias = "str | PathLike[str] | pd.DataFrame | Table"

_OPENERS = {
    b"SIMPLE  =": open_fits,
    b"PAR1": open_parquet,
    b"# %ECSV": open_ecsv,
    b"<?xml": open_votable,
    b"<VOTABLE": open_votable,
}


def read_galaxies(
    source: Source,
    survey: SurveySource = None,
    *,
    z: float | None = None,
    mass_cut: float = MASS_CUT,
    whole: bool = False,
) -> pd.DataFrame:
    """Galaxies as a DataFrame, with galpipe's names and units. Each conversion is printed.

    Args:
        source: The path of a SUBFIND catalog or of a table, a DataFrame, or an astropy Table.
        survey: The path of a survey file, or a dict of its content, for a table with other names, units or marks.
        z: The galaxies' redshift, if the source states none. Physical lengths need it, and take it to be 0 otherwise.
        mass_cut: For a catalog, the least stellar mass of a galaxy, in Msun/h. A table keeps all its rows.
        whole: For one chunk of a catalog, whether to read all the chunks beside it.

    Returns:
        The source's columns in their order. Those that are properties are renamed and converted, and have NaN for a
        missing value. A property X with errors is followed by `e_X`, in X's unit, and one with limits by `l_X`, which
        holds "<", ">" or "". `attrs` has `synthetic`, and `z`, `suite` and `systematics` where they are known.
        A model reads this frame, without the survey file, as it reads the source with it.

    Example:
        >>> frame = pd.DataFrame({"name": ["NGC 1"], "mstar [1e10 Msun/h]": [2.0]})
        >>> read_galaxies(frame)
        The frame: Mstar is converted from 1e10 Msun/h (times 1e+10).
            name         Mstar
        0  NGC 1  2.000000e+10
        >>> frame = pd.DataFrame({"Vflat": [120, 0], "dV": [6, 0]})
        >>> read_galaxies(frame, {"Vmax": {"column": "Vflat", "unit": "km/s", "error": "dV", "missing": [0]}})
            Vmax  e_Vmax
        0  120.0     6.0
        1    NaN     NaN
    """
    reader = open_galaxies(source, {}, survey=survey, mass_cut=mass_cut, whole=whole, notify=print)
    z = stated_redshift(reader, z)
    wanted = KNOWN | _own_properties(reader)
    measurements = find_measurements(reader, wanted, z or 0.0)
    numbers = read_numbers(reader, wanted, z or 0.0, print)
    if z is None and any(measurement.convert.uses_z for measurement in measurements):
        z = 0.0  # so that a model of another redshift refuses lengths that were converted for this one

    frame = converted_frame(reader, measurements, numbers)
    stated = {"z": z, "suite": reader.suite, "mass_cut": reader.mass_cut, "synthetic": reader.synthetic}
    frame.attrs.update({key: value for key, value in stated.items() if value is not None})
    return frame


def _own_properties(reader: TableReader) -> dict[str, Property]:
    """The survey file's other sections. galpipe has no unit for them, so they keep theirs."""
    names = [name for name in reader.survey.sections if name not in KNOWN]
    if names:
        print(f"{reader.survey.name}: galpipe does not know {', '.join(names)}, so the unit stays as it is.")
    return {name: Property(name, unit=reader.stated_unit(name), logarithmic=False) for name in names}


def open_galaxies(
    source: Source,
    wanted: Mapping[str, Property],
    *,
    survey: SurveySource = None,
    mass_cut: float = MASS_CUT,
    whole: bool = False,
    notify: Notify = print,
) -> TableReader:
    """Open a source without reading its rows. `mass_cut` and `whole` apply to SUBFIND catalogs alone."""
    survey = Survey.read(survey)
    if not isinstance(source, str | PathLike):
        reader = _open_object(source)
    elif is_catalog(Path(source)):
        reader = open_catalog(Path(source), wanted, mass_cut, whole, notify)
    else:
        opener = open_any_table if survey.sections else open_table  # so that a wrong column is the survey's fault
        reader = opener(Path(source), dict.fromkeys([*(wanted or KNOWN), *survey.number_columns]), survey.layout)
    reader = replace(reader, survey=survey, systematics=reader.systematics | survey.systematics)
    for name, section in survey.sections.items():
        reader.require_column(section.column or name, f"{survey.name}: [{name}]")
    for label in survey.ignore:
        reader.require_column(label, f"{survey.name}: ignore")
    return reader


def _open_object(source: object) -> TableReader:
    if isinstance(source, pd.DataFrame):
        return open_frame(source)
    from astropy.table import Table

    if isinstance(source, Table):
        return open_astropy(source)
    raise GalpipeError(f"Galaxies cannot be read from a {type(source).__name__}. Give a path, a DataFrame or a Table.")


def open_table(path: Path, known: Collection[str], layout: Layout | None = None) -> TableReader:
    """The format is told by the file's first bytes or lines, and the header by its `known` column names.

    `layout` replaces the header of a plain text table. Other formats describe themselves, and do without it.
    """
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
    if layout:
        return open_regular(path, layout)
    head = list(islice(read_lines(path), HEAD))
    if is_journal(head):
        return open_text(path, "cds")
    if has_readme(path):
        return open_text(path, "cds", readme=True)
    if is_ipac(head):
        return open_text(path, "ipac")
    return open_delimited(path, known)


def open_any_table(path: Path, known: Collection[str], layout: Layout | None = None) -> TableReader:
    """As `open_table`, but also where the header has none of the `known` names."""
    try:
        return open_table(path, known, layout)
    except UnknownColumns:
        return open_table(path, guess_names(path))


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


def find_measurements(reader: TableReader, wanted: Mapping[str, Property], z: float) -> list[Measurement]:
    """One for each wanted property that the table has."""
    return [Measurement(reader, wanted[name], index, z, wanted) for name, index in find_columns(reader, wanted).items()]


def no_numbers(reader: TableReader, wanted: Mapping[str, Property], z: float) -> pd.DataFrame:
    """A frame without rows, whose columns are those that every piece will have. No row is read for it."""
    names = [name for measurement in find_measurements(reader, wanted, z) for name in measurement.names]
    return pd.DataFrame(columns=names, dtype=float)


def read_numbers(reader: TableReader, wanted: Mapping[str, Property], z: float, notify: Notify) -> pd.DataFrame:
    """The numbers of all the pieces."""
    pieces = [numbers for _, numbers in read_pieces(reader, wanted, z, notify)]
    return pd.concat(pieces, ignore_index=True) if pieces else no_numbers(reader, wanted, z)


def read_pieces(
    reader: TableReader, wanted: Mapping[str, Property], z: float, notify: Notify
) -> Iterator[tuple[Cells, pd.DataFrame]]:
    """For each piece of the table: the cells of all its columns, and the numbers of the properties that are `wanted`.

    The numbers have the columns that `Measurement` lists, and are indexed from 0 in each piece.
    A table in memory is one piece, and a table without rows has none.
    """
    measurements = find_measurements(reader, wanted, z)
    for measurement in measurements:
        for note in measurement.notes():
            notify(f"{reader.name}: {note}")
    done, remarked = 0, set()

    def remark(cells: Cells, index: int, row: int, fault: str) -> None:
        if index not in remarked:
            remarked.add(index)
            cell = as_text(cells[index].slice(row, 1))[0].as_py()
            notify(
                f"{reader.name}, row {done + row + 1}: {cell!r:.40} in {reader.names[index]} {fault}. "
                "Such cells count as missing."
            )

    for cells in _without_short_pieces(reader):
        numbers: dict[str, np.ndarray] = {}
        for measurement in measurements:
            numbers |= measurement.numbers(cells, partial(remark, cells))
        if reader.decimal == ",":
            cells = _with_decimal_points(cells, {index for each in measurements for index in each.positions})
        piece = pd.DataFrame(numbers, copy=False) if numbers else pd.DataFrame(index=range(len(cells[0])))
        done += len(piece)
        yield cells, piece


def column_numbers(reader: TableReader, cells: Cells, index: int) -> tuple[np.ndarray, int | None]:
    """As `as_numbers` gives them, in the table's own unit."""
    values, text_row = as_numbers(cells[index], reader.decimal)
    return unmasked(reader, cells, index, values), text_row


def _with_decimal_points(cells: Cells, positions: Collection[int]) -> Cells:
    """As the output has them."""
    cells = list(cells)
    for index in positions:
        values, _ = as_numbers(cells[index], ",")
        cells[index] = pc.if_else(pd.isna(values), cells[index], pc.replace_substring(cells[index], ",", "."))
    return cells


def _without_short_pieces(reader: TableReader) -> Iterator[Cells]:
    """A model judges a column's unit by a piece's median, which a few rows at the end of a file could mislead."""
    if reader.in_memory:
        yield from reader.pieces()
        return
    pieces = (cells for cells in reader.pieces() if len(cells[0]))
    held, added = next(pieces, []), 0
    for cells in pieces:
        if 2 * len(cells[0]) < len(held[0]) and added < piece_rows(reader.names):  # which bounds the memory
            held = [pa.concat_arrays(pair) for pair in zip(held, cells, strict=True)]
            added += len(cells[0])
        else:
            yield held
            held, added = cells, 0
    if held:
        yield held
