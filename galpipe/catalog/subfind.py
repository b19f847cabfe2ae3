"""SUBFIND catalogs, whole or in chunks."""

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from h5py import h5d, h5f, h5g, h5s, h5t

from galpipe.catalog.galaxies import Catalog, above_cut, check_galaxies, check_values
from galpipe.catalog.hdf5 import has, opened, read_attribute
from galpipe.catalog.properties import FIRST_SUBHALO, PROPERTIES, Property
from galpipe.errors import GalpipeError

FLAG = "SubhaloFlag"
HOST = ("SubhaloGrNr", "SubhaloGroupNr")  # the number of a subhalo's halo, in Arepo and Gadget-3, and in Gadget-4
SUBHALO_COUNT = ("Nsubgroups_ThisFile", "Nsubhalos_ThisFile")  # likewise
SYNTHETIC = "Synthetic"  # a header attribute of mock catalogs
UNITS = {"UnitLength_in_cm": 3.085678e21, "UnitMass_in_g": 1.989e43, "UnitVelocity_in_cm_per_s": 1e5}
COSMOLOGY = ("Omega0", "OmegaBaryon")  # in the Header group, or under Parameters
MAX_SUBHALOS = 50_000_000  # in one file
MAX_WIDTH = 100  # columns of one field
CHUNK = re.compile(r"(.*)\.(\d+)\.hdf5")
MSTAR = PROPERTIES["Mstar"]


class Header(NamedTuple):
    redshift: float
    omega_m: float
    synthetic: bool
    chunks: int
    subhalos: float | None  # in this file
    total: float | None  # in all chunks, if there are several

    @property
    def is_partial(self) -> bool:
        """Whether other chunks hold some of the catalog's subhalos."""
        return self.chunks > 1 and (self.total is None or self.subhalos != self.total)


class _Chunk(NamedTuple):
    header: Header
    subhalos: int
    galaxies: Catalog  # for a property of the host, it holds the host's number


@dataclass(frozen=True)
class SubfindFiles:
    """A catalog's one file, or those of its chunks that are present."""

    files: tuple[Path, ...]

    def redshift(self) -> float:
        return read_header(self.files[0]).redshift

    def read(self, mass_cut: float, properties: Mapping[str, Property]) -> Catalog:
        return read_catalog(self.files[0], mass_cut, properties)


def is_catalog(path: Path) -> bool:
    return path.is_file() and (path.suffix.lower() in (".hdf5", ".h5") or h5f.is_hdf5(os.fsencode(path)))


def _is_of_host(field: str) -> bool:
    return field.startswith("Group")


def field_path(field: str) -> str:
    return f"Group/{field}" if _is_of_host(field) else f"Subhalo/{field}"


def read_header(path: Path) -> Header:
    with opened(path) as file:
        return _header(path, file)


def read_omega_b(path: Path) -> float | None:
    with opened(path) as file:
        omega_b = _density(file, h5g.open(file, b"Header"), "OmegaBaryon")
    return omega_b if omega_b and 0 < omega_b <= 1 else None


def held_properties(path: Path, *, whole: bool = True) -> dict[str, Property]:
    """Those of the paper's properties whose fields the catalog has; all of them, if it has no subhalos."""
    header = read_header(path)
    for chunk in _chunk_paths(path, header.chunks) if whole and header.is_partial else [path]:
        with opened(chunk) as file:
            if _header(chunk, file).subhalos != 0:
                group = _subhalo_group(chunk, file)
                return {name: known for name, known in PROPERTIES.items() if has(group, known.field)}
    return PROPERTIES


def read_catalog(
    path: Path,
    mass_cut: float,
    properties: Mapping[str, Property] = PROPERTIES,
    *,
    whole: bool = True,
    unchecked: Collection[str] = (),
) -> Catalog:
    """The galaxies with Mstar >= `mass_cut` in all chunks of the catalog that `path` is part of, or in it alone.

    Only the fields of `properties` need be there. Those that are `unchecked` may hold any value.
    """
    chunk = _read_chunk(path, mass_cut, properties)
    catalog = _join_chunks(path, chunk, mass_cut, properties) if whole and chunk.header.is_partial else chunk.galaxies
    for name, definition in properties.items():
        if _is_of_host(definition.field):
            if chunk.header.is_partial and not whole:
                raise GalpipeError(f"{path} is one chunk of a catalog, and {name} needs them all. Add --whole.")
            catalog.properties[name] = _host_values(path, chunk.header.chunks, definition, catalog)
    check_galaxies(path, catalog, [properties[name] for name in properties if name not in unchecked])
    return catalog


def _join_chunks(path: Path, named: _Chunk, mass_cut: float, properties: Mapping[str, Property]) -> Catalog:
    header, parts, start = named.header, [], 0
    for other in _chunk_paths(path, header.chunks):
        chunk = named if other == path else _read_chunk(other, mass_cut, properties)
        if chunk.header._replace(subhalos=None) != header._replace(subhalos=None):
            raise GalpipeError(f"{other} is not from the same catalog as {path.name}. Download the chunks again.")
        parts.append(replace(chunk.galaxies, subhalo=chunk.galaxies.subhalo + start))
        start += chunk.subhalos
    if header.total not in (None, start):
        raise GalpipeError(f"{path}: its chunks hold {start:,} of {header.total:,.0f} subhalos. Download them again.")
    return replace(
        named.galaxies,
        subhalo=np.concatenate([part.subhalo for part in parts]),
        properties={name: np.concatenate([part.properties[name] for part in parts]) for name in properties},
        spurious=sum(part.spurious for part in parts),
    )


def _chunk_paths(path: Path, count: int) -> Iterator[Path]:
    if not (match := CHUNK.fullmatch(path.name)):
        raise GalpipeError(
            f"{path} is one of {count} chunks. Put them all in one folder, named like {path.stem}.0.hdf5."
        )
    for number in range(count):
        chunk = path.with_name(f"{match[1]}.{number}.hdf5")
        if not chunk.exists():
            raise GalpipeError(f"{chunk} is missing: it is chunk {number} of a catalog in {count}. Download it.")
        yield chunk


def _read_chunk(path: Path, mass_cut: float, properties: Mapping[str, Property]) -> _Chunk:
    with opened(path) as file, np.errstate(over="ignore", invalid="ignore"):
        header = _header(path, file)
        _check_units(path, file)
        stated = header.redshift, header.omega_m, header.synthetic
        if header.subhalos == 0:
            nothing = {name: np.empty(0, np.float32) for name in properties}
            return _Chunk(header, 0, Catalog(np.empty(0, int), nothing, *stated))

        group = _subhalo_group(path, file)
        masses = _field(path, group, MSTAR.field, header.subhalos)
        size = len(masses)
        mstar = _values(path, MSTAR, masses)
        check_values(path, MSTAR, mstar, range(size))
        subhalo, spurious = np.flatnonzero(above_cut(mstar, mass_cut)), 0
        if has(group, FLAG):
            genuine = _field(path, group, FLAG, size)[subhalo] != 0
            subhalo, spurious = subhalo[genuine], int((~genuine).sum())

        values = {}
        for name, definition in properties.items():
            if definition.field == FIRST_SUBHALO:
                values[name] = subhalo  # a placeholder: the halos alone say which subhalos are centrals
            elif _is_of_host(definition.field):
                host = next((field for field in HOST if has(group, field)), HOST[0])
                values[name] = _field(path, group, host, size, np.float64)[subhalo]
            else:
                field = masses if definition.field == MSTAR.field else _field(path, group, definition.field, size)
                values[name] = _values(path, definition, field.take(subhalo, 0))
    return _Chunk(header, size, Catalog(subhalo, values, *stated, spurious))


def _host_values(path: Path, chunks: int, definition: Property, catalog: Catalog) -> np.ndarray:
    """A halo need not lie in the same chunk as its subhalos, so the field is read from every chunk."""
    if not len(catalog.subhalo):
        return np.empty(0, np.float32)
    parts = []
    for chunk in _chunk_paths(path, chunks) if chunks > 1 else [path]:
        with opened(chunk) as file:
            count = read_attribute(h5g.open(file, b"Header"), "Ngroups_ThisFile")
            if count != 0:
                group = h5g.open(file, b"Group") if has(file, "Group") else file
                parts.append(_field(chunk, group, definition.field, count, np.float64))
    halos = np.concatenate(parts) if parts else np.empty(0)
    if definition.field == FIRST_SUBHALO:
        return np.isin(catalog.subhalo, halos).astype(np.float32)
    host = catalog.properties[definition.name]
    if not ((host >= 0) & (host < len(halos))).all():
        raise GalpipeError(f"{path} has {len(halos):,} halos, and subhalos that lie in others. Download it again.")
    return _values(path, definition, halos[host.astype(int)])


def _values(path: Path, definition: Property, field: np.ndarray) -> np.ndarray:
    """A property in its own unit, from its field: one column, a vector's norm, or the field itself."""
    column = definition.particle_type
    if column is not None and field.ndim == 2 and column < field.shape[1]:
        field = field[:, column]
    elif column is not None:
        raise GalpipeError(
            f"{path}: {definition.field} has no column {column}, which {definition.name} needs. Name another property."
        )
    elif field.shape[1:] == (3,):
        field = np.sqrt(np.einsum("ij,ij->i", field, field, dtype=float))
    elif field.ndim == 2:
        raise GalpipeError(
            f"{path}: {definition.field} has {field.shape[1]} columns. Name one, as in {definition.field}[0]."
        )
    scale = definition.scale
    return (field if scale == 1 else field * scale).astype(np.float32, copy=False)


def _density(file: h5f.FileID, header: h5g.GroupID, name: str) -> float | None:
    """Gadget-4 states its cosmology under Parameters."""
    value = read_attribute(header, name)
    if not value and has(file, "Parameters"):
        return read_attribute(h5g.open(file, b"Parameters"), name)
    return value


def _header(path: Path, file: h5f.FileID) -> Header:
    """Gadget-4 counts "subhalos" where the others count "subgroups"."""
    if has(file, "Header"):
        header = h5g.open(file, b"Header")
        redshift, omega_m = read_attribute(header, "Redshift"), _density(file, header, "Omega0")
        chunks = int(read_attribute(header, "NumFiles") or 1)
        if redshift is not None and omega_m is not None and math.isfinite(redshift + omega_m):
            return Header(
                redshift=max(0.0, redshift),
                omega_m=omega_m,
                synthetic=bool(read_attribute(header, SYNTHETIC)),
                chunks=chunks,
                subhalos=read_attribute(header, *SUBHALO_COUNT),
                total=read_attribute(header, "Nsubgroups_Total", "Nsubhalos_Total") if chunks > 1 else None,
            )
    raise GalpipeError(f"{path} has no Header with a Redshift and an Omega0. Is it a SUBFIND catalog?")


def _check_units(path: Path, file: h5f.FileID) -> None:
    if has(file, "Parameters"):
        group = h5g.open(file, b"Parameters")
        for name, expected in UNITS.items():
            if (found := read_attribute(group, name)) and not math.isclose(found, expected, rel_tol=0.01):
                raise GalpipeError(f"{path} has {name} = {found:g}. Convert it to the units of CAMELS ({expected:g}).")


def _subhalo_group(path: Path, file: h5f.FileID) -> h5g.GroupID:
    if not has(file, "Subhalo"):
        raise GalpipeError(f"{path} has no Subhalo group. Is it a snapshot, rather than a SUBFIND catalog?")
    return h5g.open(file, b"Subhalo")


def _missing_field(path: Path, group: h5g.GroupID, name: str) -> GalpipeError:
    remedy = "Download the whole SUBFIND catalog"
    if has(group, "SubhaloMass") and not has(group, "SubhaloSFR") and not has(group, "SubhaloStarMetallicity"):
        remedy = "If it is from a dark-matter-only run, use the hydrodynamic one"
    return GalpipeError(f"{path} lacks {field_path(name)}. {remedy}, or do without that property (--properties).")


def _field(path: Path, group: h5g.GroupID, name: str, size: float | None, dtype: type = np.float32) -> np.ndarray:
    """A dataset with a row for each of `size` objects."""
    try:
        dataset = h5d.open(group, name.encode())
    except KeyError:
        if has(group, name):  # it is there, but damaged
            raise
        raise _missing_field(path, group, name) from None
    shape = dataset.shape
    if len(shape) not in (1, 2) or size not in (None, shape[0]) or math.prod(shape[1:]) > MAX_WIDTH:
        raise GalpipeError(f"{path}: {name} has shape {shape}, not one row for each object. Download it again.")
    if shape[0] > MAX_SUBHALOS:
        raise GalpipeError(f"{path} holds over {MAX_SUBHALOS:,} subhalos, the limit for one file. Use its chunks.")
    values: np.ndarray = np.empty(shape, dtype)
    dataset.read(h5s.ALL, h5s.ALL, values, h5t.NATIVE_FLOAT if dtype is np.float32 else h5t.NATIVE_DOUBLE)
    return values
