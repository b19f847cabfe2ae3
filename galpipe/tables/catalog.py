"""A SUBFIND catalog as a table, whose rows are the subhalos that are galaxies."""

from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

import pyarrow as pa

from galpipe.catalog.galaxies import Catalog
from galpipe.catalog.origin import find_origin
from galpipe.catalog.properties import Property
from galpipe.catalog.subfind import CHUNK, held_properties, read_catalog, read_header, read_omega_b
from galpipe.tables.table import Cells, TableReader, piece_rows
from galpipe.wording import Notify


def open_catalog(
    path: Path, wanted: Mapping[str, Property], mass_cut: float, whole: bool, notify: Notify
) -> TableReader:
    """Its columns are `subhalo`, those of the paper's properties that it has, and the others that are wanted."""
    header = read_header(path)
    origin = find_origin(path, header.omega_m)
    needed = {name: definition for name, definition in wanted.items() if definition.field}
    properties = held_properties(path, whole=whole) | needed
    names = ["subhalo", *properties]
    notify_once = cache(lambda message: notify(message))  # however often the rows are read

    def read() -> Catalog:
        catalog = read_catalog(path, mass_cut, properties, whole=whole, unchecked=properties.keys() - needed)
        if header.is_partial and not whole:
            notify_once(f"{path} is one of {header.chunks} chunks, and is read alone. --whole would read them all.")
        if catalog.spurious:
            notify_once(f"{path}: {catalog.spurious:,} spurious objects (SubhaloFlag = 0) are left out.")
        return catalog

    def pieces() -> Iterator[Cells]:
        catalog, size = read(), piece_rows(names)
        for start in range(0, len(catalog.subhalo), size):
            yield [pa.array(values[start : start + size]) for values in catalog.columns.values()]

    omega_b = read_omega_b(path) or origin.omega_b
    return TableReader(
        str(path),
        names,
        [""] * len(names),
        pieces,
        redshift=header.redshift,
        synthetic=header.synthetic,
        suite=origin.suite,
        parameters={"Omega_b": omega_b} if omega_b else {},
        catalog_id=CHUNK.sub(r"\1", str(path.resolve())) if header.chunks > 1 else str(path.resolve()),
        mass_cut=mass_cut,
    )
