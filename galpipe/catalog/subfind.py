"""SUBFIND catalogs, whole or in chunks, by h5py's low-level calls: its usual ones cost more than the data do."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from h5py import h5a, h5d, h5f, h5g, h5p, h5s, h5t

from galpipe.catalog.galaxies import Catalog, above_cut, check_galaxies, check_values
from galpipe.catalog.properties import MASS_UNIT, PROPERTIES
from galpipe.errors import GalpipeError

FIELDS = tuple(dict.fromkeys(definition.field for definition in PROPERTIES.values()))
FLAG = "SubhaloFlag"
SYNTHETIC = "Synthetic"  # a header attribute of mock catalogs
WIDTHS = {"SubhaloMassType": 6, "SubhaloHalfmassRadType": 6, "SubhaloSpin": 3, "SubhaloVel": 3}
UNITS = {"UnitLength_in_cm": 3.085678e21, "UnitMass_in_g": 1.989e43, "UnitVelocity_in_cm_per_s": 1e5}
MAX_SUBHALOS = 50_000_000  # in one file
CHUNK = re.compile(r"(.*)\.(\d+)\.hdf5")

_ACCESS = h5p.create(h5p.FILE_ACCESS)
_ACCESS.set_file_locking(False, True)  # locks fail on Lustre and NFS
_ACCESS.set_fclose_degree(h5f.CLOSE_STRONG)


class Header(NamedTuple):
    redshift: float
    omega_m: float
    synthetic: bool
    chunks: int
    subhalos: float | None  # in this file
    total: float | None  # in all chunks


@dataclass(frozen=True)
class SubfindFiles:
    """A catalog's one file, or those of its chunks that are present."""

    files: tuple[Path, ...]

    def redshift(self) -> float:
        return read_header(self.files[0]).redshift

    def read(self, mass_cut: float) -> Catalog:
        return read_catalog(self.files[0], mass_cut)


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        return _header(path, file)


def read_catalog(path: Path, mass_cut: float, *, whole: bool = True) -> Catalog:
    """The galaxies with Mstar >= `mass_cut` in all chunks of the catalog that `path` is part of, or in it alone."""
    header, size, catalog = _read_chunk(path, mass_cut)
    if not whole or header.chunks == 1 or size == header.total:
        return catalog
    parts, start = [], 0
    for chunk in _chunk_paths(path, header.chunks):
        other, rows, part = (header, size, catalog) if chunk == path else _read_chunk(chunk, mass_cut)
        if other._replace(subhalos=None) != header._replace(subhalos=None):
            raise GalpipeError(f"{chunk} is not from the same catalog as {path.name}. Download the chunks again.")
        parts.append(replace(part, subhalo=part.subhalo + start))
        start += rows
    if header.total not in (None, start):
        raise GalpipeError(f"{path}: its chunks hold {start:,} of {header.total:,.0f} subhalos. Download them again.")
    return replace(
        catalog,
        subhalo=np.concatenate([part.subhalo for part in parts]),
        properties=np.hstack([part.properties for part in parts]),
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


def _read_chunk(path: Path, mass_cut: float) -> tuple[Header, int, Catalog]:
    with _opened(path) as file, np.errstate(over="ignore", invalid="ignore"):
        header = _header(path, file)
        _check_units(path, file)
        subhalo, properties, spurious, size = np.empty(0, int), np.empty((len(PROPERTIES), 0), np.float32), 0, 0
        if header.subhalos != 0:
            if not file.links.exists(b"Subhalo"):
                raise GalpipeError(f"{path} has no Subhalo group. Is it a snapshot, rather than a SUBFIND catalog?")
            group = h5g.open(file, b"Subhalo")
            masses = _field(path, group, "SubhaloMassType", header.subhalos)
            size = len(masses)
            mstar = masses[:, PROPERTIES["Mstar"].particle_type] * MASS_UNIT
            check_values(path, "Mstar", mstar, range(size))
            subhalo = np.flatnonzero(above_cut(mstar, mass_cut))
            if group.links.exists(FLAG.encode()):
                genuine = _field(path, group, FLAG, size)[subhalo] != 0
                subhalo, spurious = subhalo[genuine], int((~genuine).sum())
            fields = {"SubhaloMassType": masses.take(subhalo, 0)}
            fields |= {name: _field(path, group, name, size).take(subhalo, 0) for name in FIELDS if name not in fields}
            properties = _properties(fields, len(subhalo))
    check_galaxies(path, properties, subhalo)
    return header, size, Catalog(subhalo, properties, header.redshift, header.omega_m, header.synthetic, spurious)


def _properties(fields: dict[str, np.ndarray], count: int) -> np.ndarray:
    properties = np.empty((len(PROPERTIES), count), np.float32)
    for row, definition in zip(properties, PROPERTIES.values(), strict=True):
        values = fields[definition.field]
        if definition.particle_type is not None:
            values = values[:, definition.particle_type]
        elif values.ndim == 2:
            values = np.sqrt(np.einsum("ij,ij->i", values, values, dtype=float))
        row[:] = values * definition.scale
    return properties


@contextmanager
def _opened(path: Path) -> Iterator[h5f.FileID]:
    try:
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _ACCESS)
        try:
            yield file
        finally:
            file.close()
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # as h5py maps HDF5's failures
        raise GalpipeError(f"{path} {_diagnosis(path, error)}. Download it again.") from error


def _diagnosis(path: Path, error: Exception) -> str:
    with path.open("rb") as file:
        start = file.read(512)
    if not start:
        return "is empty"
    if start.lstrip().startswith(b"<"):
        return "is a web page, not an HDF5 file"
    if "truncated file" in str(error):
        return f"is truncated: it ends after {path.stat().st_size:,} bytes"
    return f"is damaged ({error})" if start.startswith(b"\x89HDF") else "is not an HDF5 file"


def _attribute(group: h5g.GroupID, name: str) -> float | None:
    if not h5a.exists(group, name.encode()):
        return None
    attribute = h5a.open(group, name.encode())
    value = np.empty(attribute.shape)
    attribute.read(value, h5t.NATIVE_DOUBLE)
    return value.item()


def _header(path: Path, file: h5f.FileID) -> Header:
    if file.links.exists(b"Header"):
        group = h5g.open(file, b"Header")
        names = ("Redshift", "Omega0", SYNTHETIC, "NumFiles", "Nsubgroups_ThisFile", "Nsubgroups_Total")
        redshift, omega_m, synthetic, chunks, subhalos, total = (_attribute(group, name) for name in names)
        if redshift is not None and omega_m is not None and math.isfinite(redshift + omega_m):
            return Header(max(0.0, redshift), omega_m, bool(synthetic), int(chunks or 1), subhalos, total)
    raise GalpipeError(f"{path} has no Header with a Redshift and an Omega0. Is it a SUBFIND catalog?")


def _check_units(path: Path, file: h5f.FileID) -> None:
    if file.links.exists(b"Parameters"):
        group = h5g.open(file, b"Parameters")
        for name, expected in UNITS.items():
            if (found := _attribute(group, name)) and not math.isclose(found, expected, rel_tol=0.01):
                raise GalpipeError(f"{path} has {name} = {found:g}. Convert it to the units of CAMELS ({expected:g}).")


def _check_fields(path: Path, group: h5g.GroupID) -> None:
    missing = [name for name in FIELDS if not group.links.exists(name.encode())]
    if {"SubhaloSFR", "SubhaloStarMetallicity"} <= set(missing) and "SubhaloMass" not in missing:
        raise GalpipeError(f"{path} is from a dark-matter-only run: it has no stars. Use the hydrodynamic run.")
    if missing:
        raise GalpipeError(f"{path} lacks Subhalo/{', '.join(missing)}. Download the whole SUBFIND catalog.")


def _field(path: Path, group: h5g.GroupID, name: str, size: float | None) -> np.ndarray:
    try:
        dataset = h5d.open(group, name.encode())
    except KeyError:
        _check_fields(path, group)
        raise
    shape = dataset.shape
    expected = (int(shape[0] if size is None and shape else size or 0), *([WIDTHS[name]] if name in WIDTHS else []))
    if shape != expected:
        raise GalpipeError(f"{path}: Subhalo/{name} has shape {shape}, not {expected}. Download it again.")
    if shape[0] > MAX_SUBHALOS:
        raise GalpipeError(f"{path} holds over {MAX_SUBHALOS:,} subhalos, the limit for one file. Use its chunks.")
    values = np.empty(shape, np.float32)
    dataset.read(h5s.ALL, h5s.ALL, values, h5t.NATIVE_FLOAT)
    return values
