"""A slim copy of a remote catalog: its header and the fields of the known properties, as far as it has them.

HDF5 is a tree whose nodes lie all over the file. Each step follows the path to every field as far as the bytes at
hand allow, then asks for the next nodes of all paths at once. So requests grow with the depth of the tree alone.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from galpipe.catalog.properties import KNOWN
from galpipe.catalog.remote.mirror import MAX_BYTES, Mirror, Unavailable
from galpipe.catalog.remote.partial import Absent, PartialFile, Span, merge
from galpipe.catalog.subfind import COSMOLOGY, FLAG, HOST, MSTAR, SUBHALO_COUNT, UNITS, field_path
from galpipe.files import atomic

FORMAT = 1
HEAD = 1 << 15  # Arepo writes the header and the groups first
BLOCK = 2048  # HDF5 gathers its nodes in blocks of this size
MAX_STEPS = 100
FIELDS = tuple(dict.fromkeys(map(field_path, [*(known.field for known in KNOWN.values()), *HOST, FLAG])))


def fetch_slim(mirror: Mirror, path: str, target: Path) -> None:
    with PartialFile() as file:
        try:
            _gather(mirror, path, file)
            with h5py.File(file) as catalog:
                attributes, fields = _attributes(catalog), _fields(catalog)
        except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:  # as h5py maps HDF5's failures
            if getattr(error, "errno", None):  # a fault of this machine's, such as a full disk
                raise
            raise Unavailable(f"{mirror.url}/{path} is not a whole SUBFIND catalog ({error})") from error
    with atomic(target) as scratch:
        image = io.BytesIO()  # HDF5 does not survive a full disk; a plain write does
        with h5py.File(image, "w") as slim:
            slim.attrs.update(galpipe_slim_format=FORMAT, source=f"{mirror.url}/{path}")
            slim.create_group("Subhalo")
            slim.update(fields)
            for name, values in attributes.items():
                slim.create_group(name).attrs.update(values)
        scratch.write_bytes(image.getbuffer())


def _attributes(catalog: h5py.File) -> dict[str, dict[str, Any]]:
    settings = catalog["Parameters"].attrs if "Parameters" in catalog else {}
    kept = {name: settings[name] for name in (*UNITS, *COSMOLOGY) if name in settings}
    return {"Header": dict(catalog["Header"].attrs), "Parameters": kept}


def _fields(catalog: h5py.File) -> dict[str, np.ndarray]:
    counts = [catalog["Header"].attrs.get(name) for name in SUBHALO_COUNT]
    if 0 not in counts and field_path(MSTAR.field) not in catalog:
        raise ValueError(f"it has no {MSTAR.field}")
    return {name: catalog[name][()] for name in FIELDS if name in catalog}


def _gather(mirror: Mirror, path: str, file: PartialFile) -> None:
    spans = [(0, HEAD)]
    for _ in range(MAX_STEPS):
        mirror.fill(path, file, merge(spans, bridge=2 * BLOCK))
        if not (spans := _next_spans(file)):
            return
    raise RuntimeError(f"its fields were not found in {MAX_STEPS} steps")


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
        for name in FIELDS:
            with as_far_as_possible():
                values += _extents(catalog[name]) if name in catalog else []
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
