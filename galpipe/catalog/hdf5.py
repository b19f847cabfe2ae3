"""Opening an HDF5 file and reading its attributes by h5py's low-level calls: the usual ones cost more than the data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from h5py import h5a, h5f, h5g, h5i, h5p, h5t

from galpipe.errors import GalpipeError

_ACCESS = h5p.create(h5p.FILE_ACCESS)
_ACCESS.set_file_locking(False, True)  # locks fail on Lustre and NFS
_ACCESS.set_fclose_degree(h5f.CLOSE_STRONG)
_ACCESS.set_sieve_buf_size(0)  # fields are read whole, so a buffer would only add a copy


@contextmanager
def opened(path: Path) -> Iterator[h5f.FileID]:
    try:
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY, _ACCESS)
        try:
            yield file
        finally:
            h5i.dec_ref(file)  # closes it, without the search of every HDF5 identifier that `close` makes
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


def has(group: h5g.GroupID, name: str) -> bool:
    return group.links.exists(name.encode())


def read_attribute(group: h5g.GroupID, *spellings: str) -> float | None:
    for name in spellings:
        if h5a.exists(group, name.encode()):
            attribute = h5a.open(group, name.encode())
            value = np.empty(attribute.shape)
            attribute.read(value, h5t.NATIVE_DOUBLE)
            return value.item()
    return None
