"""FITS and Parquet tables."""

import io
import json
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from galpipe.catalog.text import is_gzipped, unpacked
from galpipe.errors import GalpipeError
from galpipe.tables.memory import as_arrow
from galpipe.tables.table import TableReader, is_among, piece_rows, stated_in
from galpipe.tables.units import astropy_header

MAX_WHOLE = 1_000_000_000  # bytes, unpacked, of a file that cannot be read in pieces


def read_whole(path: Path) -> bytes:
    with unpacked(path) as file:
        content = file.read(MAX_WHOLE + 1)
    if len(content) > MAX_WHOLE:
        raise GalpipeError(
            f"{path} holds over {MAX_WHOLE:,} bytes, the limit for its format. Save it as plain FITS, Parquet or CSV."
        )
    return content


def table_of_galaxies(path: Path, tables: Mapping[int, Sequence[str]], known: Collection[str]) -> int:
    """Of a file's tables, given by their columns' names, the one with the most `known` columns."""
    scores = {index: sum(is_among(name, known) for name in names) for index, names in tables.items()}
    best = [index for index, score in scores.items() if score == max(scores.values())]
    if len(best) != 1:
        raise GalpipeError(f"{path} holds {len(best)} tables that may be the galaxies. Save one table in a file.")
    return best[0]


def open_parquet(path: Path, known: Collection[str]) -> TableReader:
    if is_gzipped(path):
        raise GalpipeError(f"{path} is Parquet inside gzip. Unpack it first.")
    with _damage_explained(path):
        schema = pq.read_schema(path)
        stored = schema.metadata or {}
        metadata = dict(json.loads(stored.get(b"PANDAS_ATTRS", "{}")))
    stated: dict[str, str] = {}
    if header := stored.get(b"table_meta_yaml"):
        stated, _, metadata = astropy_header(path, header.decode().splitlines())
    units = [stated.get(field.name) or (field.metadata or {}).get(b"unit", b"").decode() for field in schema]

    def pieces() -> Iterator[list[pa.Array]]:
        with _damage_explained(path), pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for piece in file.iter_batches(piece_rows(schema.names), use_threads=False):
                yield piece.columns

    return TableReader(str(path), schema.names, units, pieces, **stated_in(metadata))


def open_fits(path: Path, known: Collection[str]) -> TableReader:
    """The extension with the most `known` columns."""
    from astropy.io import fits

    content = read_whole(path) if is_gzipped(path) else None
    with _extensions(path, content) as extensions:
        tables = {
            index: extension.columns.names
            for index, extension in enumerate(extensions)
            if isinstance(extension, fits.BinTableHDU | fits.TableHDU)
        }
        best = table_of_galaxies(path, tables, known)
        names, units, metadata = tables[best], extensions[best].columns.units, dict(extensions[best].header)
    count = metadata["NAXIS2"]

    def pieces() -> Iterator[list[pa.Array]]:
        size = piece_rows(names) if content is None else count + 1
        for start in range(0, count, size):
            # Mapped anew for each piece, so that the pages already read leave memory.
            with _extensions(path, content) as extensions:
                rows = extensions[best].data[start : start + size]
                piece = [_from_fits(rows.field(index), column) for index, column in enumerate(rows.columns)]
            yield piece

    return TableReader(str(path), names, units, pieces, **stated_in(metadata))


@contextmanager
def _extensions(path: Path, content: bytes | None) -> Iterator[Any]:
    from astropy.io import fits

    with _damage_explained(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(path, memmap=True) if content is None else fits.open(io.BytesIO(content)) as extensions:
            yield extensions


def _from_fits(cells: np.ndarray, column: Any) -> pa.Array:
    if cells.dtype.kind in "SU" and cells.ndim == 1:
        return pa.array(np.strings.rstrip(np.asarray(cells)).tolist())
    missing = np.isnan(cells) if cells.dtype.kind == "f" else None
    if isinstance(column.null, int):
        missing = cells == column.null * (column.bscale or 1) + (column.bzero or 0)
    return as_arrow(np.array(cells), missing)  # a copy, since the file is then closed


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except GalpipeError:
        raise
    except Exception as error:  # astropy has no one class for a bad file
        raise GalpipeError(f"{path} is damaged or incomplete ({error}). Copy or export it again.") from error
