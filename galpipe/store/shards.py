"""Shards: the galaxies of one block of simulations, in an HDF5 file that is named after its own checksum.

So a new shard never replaces one that the manifest still names, and one left by an interrupted ingest proves itself.
"""

import hashlib
import io
import json
import re
import zlib
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from galpipe.catalog.properties import PROPERTIES, Property
from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format
from galpipe.store.manifest import (
    FORMAT,
    PLAIN_FORMAT,
    Entry,
    Shard,
    StoredSimulation,
    properties_from_json,
    properties_to_json,
)

BLOCK = 32  # simulations
NAME = re.compile(r"\d{4,}-[0-9a-f]{8}\.h5")


class DamagedShard(GalpipeError):
    """A shard is missing, or is not what was written."""


class Contents(NamedTuple):
    mass_cut: float
    properties: dict[str, Property]
    simulations: list[StoredSimulation]


def galaxy_digest(subhalo: np.ndarray, properties: np.ndarray) -> str:
    return hashlib.sha256(subhalo.astype("<i8").tobytes() + properties.astype("<f4").tobytes()).hexdigest()[:12]


def shard_paths(folder: Path, block: int) -> list[Path]:
    return sorted(folder.glob(f"{block:04d}-*.h5"))


def write_shard(
    folder: Path, block: int, mass_cut: float, properties: dict[str, Property], simulations: list[StoredSimulation]
) -> Shard:
    entries = [stored.entry for stored in simulations]
    image = io.BytesIO()  # built in memory, since HDF5 does not recover from a full disk
    with h5py.File(image, "w") as file:
        file.attrs.update(format=PLAIN_FORMAT if properties == PROPERTIES else FORMAT, mass_cut=mass_cut)
        file["entries"] = np.bytes_(json.dumps(entries))
        file["subhalo"] = np.concatenate([stored.subhalo for stored in simulations], dtype="<i4")
        file["properties"] = np.hstack([stored.properties for stored in simulations], dtype="<f4")
        file["properties"].attrs["names"] = list(properties)
        if properties != PROPERTIES:
            file["definitions"] = np.bytes_(json.dumps(properties_to_json(properties)))
    name = f"{block:04d}-{zlib.crc32(image.getbuffer()):08x}.h5"
    with atomic(folder / name) as scratch:
        scratch.write_bytes(image.getbuffer())
    return Shard(name, entries)


def read_shard(path: Path) -> Contents:
    """Its checksum is verified first."""
    remedy = "Run `galpipe ingest` again, which rebuilds it."
    try:
        image = path.read_bytes()
    except FileNotFoundError as error:
        raise DamagedShard(f"{path} is missing. {remedy}") from error
    if not path.name.endswith(f"-{zlib.crc32(image):08x}.h5"):
        raise DamagedShard(f"{path} is damaged: its checksum is wrong. {remedy}")
    with h5py.File(io.BytesIO(image)) as file:
        format, mass_cut = file.attrs["format"], float(file.attrs["mass_cut"])
        check_format(path, format, FORMAT)
        text, subhalo, values = (_view(image, file, name) for name in (b"entries", b"subhalo", b"properties"))
        properties = PROPERTIES
        if format != PLAIN_FORMAT:
            properties = properties_from_json(json.loads(_view(image, file, b"definitions").item()))
    simulations, start = [], 0
    for entry in map(Entry._make, json.loads(text.item())):
        rows = slice(start, start + entry.galaxies)
        simulations.append(StoredSimulation(entry, subhalo[rows], values[:, rows]))
        start = rows.stop
    return Contents(mass_cut, properties, simulations)


def _view(image: bytes, file: h5py.File, name: bytes) -> np.ndarray:
    """A contiguous dataset where it lies in the verified bytes, without a copy."""
    dataset = h5py.h5d.open(file.id, name)
    return np.ndarray(dataset.shape, dataset.dtype, image, dataset.get_offset() or 0)
