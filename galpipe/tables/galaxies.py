"""A user's file as galaxies: its own cells to pass on, and its properties as numbers in galpipe's units."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.properties import PROPERTIES
from galpipe.catalog.subfind import read_catalog, read_header
from galpipe.errors import GalpipeError
from galpipe.tables.binary import open_fits, open_parquet
from galpipe.tables.delimited import open_delimited, open_ecsv
from galpipe.tables.table import TableReader, as_numbers, as_text, batch_rows
from galpipe.tables.units import HUBBLE, Conversion, conversion

_OPENERS = {b"SIMPLE  =": open_fits, b"PAR1": open_parquet, b"# %ECSV": open_ecsv}
_UNREADABLE = {
    b"\x1f\x8b": "is compressed. Unpack it first",
    b"PK\x03\x04": "is a workbook or an archive. Save the table as CSV",
    b"<?xml": "is XML, such as a VOTable. Save the table as FITS, ECSV or CSV",
}


def is_catalog(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() in (".hdf5", ".h5") or h5py.is_hdf5(path))


def open_catalog(path: Path, mass_cut: float, whole: bool, notify: Callable[[str], None]) -> TableReader:
    """The subhalos of a SUBFIND file that are galaxies."""
    header = read_header(path)

    def batches() -> Iterator[list[pa.Array]]:
        catalog = read_catalog(path, mass_cut, whole=whole)
        if not whole and header.chunks > 1 and header.subhalos != header.total:
            notify(f"{path} is one of {header.chunks} chunks, and is read alone. --whole would read them all.")
        if catalog.spurious:
            notify(f"{path}: {catalog.spurious:,} spurious objects (SubhaloFlag = 0) are left out.")
        for start in range(0, len(catalog.subhalo), size := batch_rows(names)):
            yield [pa.array(values[start : start + size]) for values in catalog.columns.values()]

    names = ["subhalo", *PROPERTIES]
    return TableReader(path, names, [""] * len(names), batches, redshift=header.redshift, synthetic=header.synthetic)


def open_table(path: Path, known: Collection[str]) -> TableReader:
    """The format is told by the file's first bytes, and the header by its `known` column names."""
    if path.exists() and not path.is_file():
        raise GalpipeError(f"{path} is a folder or a pipe. Name the files of galaxies themselves.")
    with path.open("rb") as file:
        start = file.read(16).removeprefix(b"\xef\xbb\xbf")
    for mark, advice in _UNREADABLE.items():
        if start.startswith(mark):
            raise GalpipeError(f"{path} {advice}.")
    return next((opener for mark, opener in _OPENERS.items() if start.startswith(mark)), open_delimited)(path, known)


def read_galaxies(
    table: TableReader, wanted: Collection[str], z: float, notify: Callable[[str], None]
) -> Iterator[tuple[list[pa.Array], pd.DataFrame]]:
    """For each batch of rows, all its columns, and the numbers in those of the `wanted` that the table has."""
    columns = {name: index for name in wanted if (index := table.find(name)) is not None}
    conversions = {name: _conversion(table, name, index, z, notify) for name, index in columns.items()}
    done, with_text = 0, set()
    for cells in _without_short_batches(table):
        numbers = {}
        for name, index in columns.items():
            values, row = as_numbers(cells[index], table.decimal)
            numbers[name] = conversions[name](values)
            if (mask := f"{table.names[index]}.mask") in table.names:  # how astropy stores a masked column
                numbers[name][np.array(pc.equal(as_text(cells[table.names.index(mask)]), "True"))] = np.nan
            if row is not None and name not in with_text:
                with_text.add(name)
                notify(
                    f"{table.path}, row {done + row + 1}: {as_text(cells[index])[row].as_py()!r:.40} in {name} is not "
                    f"a number like 1234{table.decimal}5. Such cells count as missing."
                )
            if table.decimal == ",":  # the output has decimal points
                cells[index] = pc.if_else(pd.isna(values), cells[index], pc.replace_substring(cells[index], ",", "."))
        done += len(cells[0])
        yield cells, pd.DataFrame(numbers, copy=False)


def _without_short_batches(table: TableReader) -> Iterator[list[pa.Array]]:
    """A model judges a column's unit by a batch's median, which a few rows at the end of a file could mislead."""
    batches = (cells for cells in table.batches() if len(cells[0]))
    held = next(batches, [])
    for cells in batches:
        if 2 * len(cells[0]) < len(held[0]) < 2 * batch_rows(table.names):
            held = [pa.concat_arrays(pair) for pair in zip(held, cells, strict=True)]
        else:
            yield held
            held = cells
    if held:
        yield held


def _conversion(table: TableReader, name: str, index: int, z: float, notify: Callable[[str], None]) -> Conversion:
    unit = table.unit(index)
    try:
        convert = conversion(name, unit, z)
    except ValueError as error:
        raise GalpipeError(
            f"{table.path}: {name} is in {unit!r:.60}, which {error}. Convert the column, or correct its unit."
        ) from error
    if convert != Conversion():
        assumption = f", assuming h = {HUBBLE}" * convert.assumes_h
        notify(f"{table.path}: {name} is converted from {unit} (times {convert.factor:g}{assumption}).")
    return convert
