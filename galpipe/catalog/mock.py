"""Synthetic catalogs from the toy model, written as a CAMELS download."""

import io
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path

import h5py
import numpy as np
from h5py import h5a, h5d, h5s, h5t

from galpipe.catalog.layout import PAPER_REDSHIFTS, catalog_path, snapshot, table_path
from galpipe.catalog.parameters import SIX
from galpipe.catalog.properties import PROPERTIES
from galpipe.catalog.subfind import SYNTHETIC, read_header
from galpipe.catalog.toy import CODES, draw_subhalos
from galpipe.catalog.tree import find_holdings
from galpipe.errors import GalpipeError
from galpipe.files import atomic
from galpipe.parallel import side_by_side

SET = "LH"
WIDTHS = {"SubhaloMassType": 6, "SubhaloHalfmassRadType": 6, "SubhaloSpin": 3, "SubhaloVel": 3}
WRITERS = 4  # threads that wait for the disk while the next catalog is drawn
ROWS = dict.fromkeys(CODES, 1000) | {"Magneticum": 50}


def write_mock(raw: Path, simulations: int = 200) -> int:
    """Write those of each suite's first `simulations` that are not there yet, and return the number of new catalogs."""
    hypercubes = {suite: _latin_hypercube(suite) for suite in CODES}
    tables = {raw / table_path(suite, SET): _table_text(rows) for suite, rows in hypercubes.items()}
    _refuse_real_data(raw, tables)
    for path, text in tables.items():
        if not path.exists():
            _save(path, text.encode())
    snapshots = [(suite, z, rows[:simulations]) for suite, rows in hypercubes.items() for z in PAPER_REDSHIFTS]
    return sum(side_by_side(lambda each: _write_snapshot(raw, *each), snapshots))


def _write_snapshot(raw: Path, suite: str, z: float, hypercube: np.ndarray) -> int:
    with ThreadPoolExecutor(WRITERS) as writers:
        saves = [writers.submit(_save, *catalog) for catalog in _missing_catalogs(raw, suite, z, hypercube)]
    return len([save.result() for save in saves])


def _save(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def _missing_catalogs(raw: Path, suite: str, z: float, hypercube: np.ndarray) -> Iterator[tuple[Path, bytes]]:
    number, true_z = snapshot(suite, z)
    for simulation, parameters in enumerate(hypercube):
        path = raw / catalog_path(suite, SET, f"{SET}_{simulation}", number)
        if not path.exists():
            rng = np.random.default_rng([list(CODES).index(suite), simulation, number])
            subhalos = draw_subhalos(CODES[suite], parameters, true_z, rng)
            yield path, _image(_fields(subhalos, rng), true_z, omega_m=parameters[0])


def _latin_hypercube(suite: str) -> np.ndarray:
    """Over CAMELS's ranges: uniform in the cosmological parameters, and in the logarithm of the others."""
    rng = np.random.default_rng(list(suite.encode()))
    unit = (np.column_stack([rng.permutation(ROWS[suite]) for _ in SIX]) + 0.5) / ROWS[suite]
    factors = np.array([4, 4, 2, 4 if suite == "Astrid" else 2])
    return np.hstack([[0.1, 0.6] + 0.4 * unit[:, :2], factors ** (2 * unit[:, 2:] - 1)]).round(5)


def _table_text(rows: np.ndarray) -> str:
    lines = [f"{SET}_{n} {' '.join(f'{value:.5f}' for value in row)} {n}" for n, row in enumerate(rows)]
    return "\n".join([f"#Name {' '.join(SIX)} seed", *lines, "# Synthetic: written by galpipe mock.", ""])


def _refuse_real_data(raw: Path, tables: dict[Path, str]) -> None:
    real = [path for path, text in tables.items() if path.exists() and path.read_bytes() != text.encode()]
    holdings = []
    with suppress(GalpipeError):  # there are none yet
        holdings = find_holdings(raw)
    for holding in holdings:
        catalogs = (path for copies in holding.folders.values() for folder in copies for path in folder.rglob("*.hdf5"))
        real += holding.published
        real += islice((path for path in catalogs if not read_header(path).synthetic), 1)
    if real:
        raise GalpipeError(f"{real[0]} is not mock data, and the two must not mix. Give the mock a folder of its own.")


def _fields(subhalos: dict[str, np.ndarray], rng: np.random.Generator) -> dict[str, np.ndarray]:
    count = len(subhalos["Mstar"])
    fields: dict[str, np.ndarray] = {}
    for name, definition in PROPERTIES.items():
        values, field = subhalos[name] / definition.scale, definition.field
        if definition.particle_type is not None:
            fields.setdefault(field, np.zeros((count, WIDTHS[field])))[:, definition.particle_type] = values
        elif field in WIDTHS:
            direction = rng.normal(size=(count, WIDTHS[field]))
            fields[field] = direction * (values / np.linalg.norm(direction, axis=1))[:, None]
        else:
            fields[field] = values
    masses = fields["SubhaloMassType"]
    masses[:, 5] = fields["SubhaloBHMass"]
    masses[:, 1] = (fields["SubhaloMass"] - masses.sum(axis=1)).clip(0)
    return fields


def _image(fields: dict[str, np.ndarray], z: float, omega_m: float) -> bytes:
    """A catalog's bytes, by h5py's low-level calls, which matter for thousands of small files."""
    count = len(fields["SubhaloMass"])
    header = {"BoxSize": 25000.0, "HubbleParam": 0.6711, "Omega0": omega_m, "OmegaLambda": 1 - omega_m}
    header |= {"Redshift": z, "Time": 1 / (1 + z), SYNTHETIC: 1}
    header |= {"NumFiles": 1, "Nsubgroups_ThisFile": count, "Nsubgroups_Total": count}
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        group, scalar = file.create_group("Header").id, h5s.create(h5s.SCALAR)
        for name, value in header.items():
            kind = h5t.STD_I32LE if isinstance(value, int) else h5t.IEEE_F64LE
            h5a.create(group, name.encode(), kind, scalar).write(np.array(value, float), h5t.NATIVE_DOUBLE)
        group = file.create_group("Subhalo").id
        for name, values in fields.items():
            dataset = h5d.create(group, name.encode(), h5t.IEEE_F32LE, h5s.create_simple(values.shape))
            dataset.write(h5s.ALL, h5s.ALL, values.astype(np.float32), h5t.NATIVE_FLOAT)
    return image.getvalue()
