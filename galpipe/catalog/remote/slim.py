"""A slim copy of a remote catalog: its header and the fields that galpipe reads.

HDF5 is a tree whose nodes lie all over the file. Each round follows the path to every field as far as the bytes at
hand allow, then asks for the next nodes of all paths at once. So requests grow with the depth of the tree alone.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galpipe.catalog.properties import PROPERTIES
from galpipe.catalog.remote.partial import Absent, PartialFile, Span, merge
from galpipe.catalog.remote.server import MAX_BYTES, Mirror, Unavailable
from galpipe.catalog.subfind import COSMOLOGY, FLAG, UNITS
from galpipe.files import atomic

FORMAT = 1
HEAD = 1 << 15  # Arepo writes the header and the groups first
BLOCK = 2048  # HDF5 gathers its nodes in blocks of this size
MAX_ROUNDS = 100
FIELDS = tuple(dict.fromkeys(definition.field for definition in PROPERTIES.values()))


def fetch_slim(server: Mirror, path: str, target: Path) -> None:
    with PartialFile() as file:
        try:
            _gather(server, path, file)
            with h5py.File(file) as catalog:
                attributes, fields = _attributes(catalog), _fields(catalog)
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # as h5py maps HDF5's failures
            if getattr(error, "errno", None):  # a fault of this machine's, such as a full disk
                raise
            raise Unavailable(f"{server.url}/{path} is not a whole SUBFIND catalog ({error})") from error
    with atomic(target) as scratch:
        image = io.BytesIO()  # HDF5 does not survive a full disk; a plain write does
        with h5py.File(image, "w") as slim:
            slim.attrs.update(galpipe_slim_format=FORMAT, source=f"{server.url}/{path}")
            slim.create_group("Subhalo").update(fields)
            for name, values in attributes.items():
                slim.create_group(name).attrs.update(values)
        scratch.write_bytes(image.getbuffer())


def _attributes(catalog: h5py.File) -> dict[str, dict[str, Any]]:
    settings = catalog["Parameters"].attrs if "Parameters" in catalog else {}
    kept = {name: settings[name] for name in (*UNITS, *COSMOLOGY) if name in settings}
    return {"Header": dict(catalog["Header"].attrs), "Parameters": kept}


def _fields(catalog: h5py.File) -> dict[str, np.ndarray]:
    if catalog["Header"].attrs.get("Nsubgroups_ThisFile") == 0:
        return {}
    subhalos = catalog["Subhalo"]
    return {name: subhalos[name][()] for name in (*FIELDS, FLAG) if name != FLAG or name in subhalos}


def _gather(server: Mirror, path: str, file: PartialFile) -> None:
    spans = [(0, HEAD)]
    for _ in range(MAX_ROUNDS):
        server.fill(path, file, merge(spans, bridge=2 * BLOCK))
        if not (spans := _next_spans(file)):
            return
    raise RuntimeError(f"its fields were not found in {MAX_ROUNDS} steps")


def _next_spans(file: PartialFile) -> list[Span]:
    """The nodes that block the way to the fields; when none does, the fields' values that have not arrived."""
    nodes: list[Span] = []
    values: list[Span] = []

    @contextmanager
    def as_far_as_possible() -> Iterator[None]:
        try:
            yield
        except Absent as absent:
            nodes.append((absent.span[0] - BLOCK, absent.span[1] + BLOCK))

    with as_far_as_possible(), h5py.File(file) as catalog:
        with as_far_as_possible():
            _attributes(catalog)
        for name in (*FIELDS, FLAG):
            with as_far_as_possible():
                values += _extents(catalog["Subhalo"][name]) if f"Subhalo/{name}" in catalog else []
    return nodes or file.gaps(values)


def _extents(dataset: h5py.Dataset) -> list[Span]:
    if dataset.nbytes > MAX_BYTES:
        raise ValueError(f"{dataset.name} is over {MAX_BYTES:,} bytes, the limit")
    if dataset.chunks:
        extents: list[Span] = []
        dataset.id.chunk_iter(lambda chunk: extents.append((chunk.byte_offset, chunk.byte_offset + chunk.size)))
        return extents
    start = dataset.id.get_offset()
    return [] if start is None else [(start, start + dataset.id.get_storage_size())]
