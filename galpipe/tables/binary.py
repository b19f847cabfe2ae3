"""FITS and Parquet tables."""

import json
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from galpipe.errors import GalpipeError
from galpipe.tables.memory import as_arrow
from galpipe.tables.table import TableReader, is_among, piece_rows, stated_in
from galpipe.tables.units import astropy_header


def open_parquet(path: Path, known: Collection[str]) -> TableReader:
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

    with _extensions(path) as extensions:
        scores = {
            index: sum(is_among(name, known) for name in extension.columns.names)
            for index, extension in enumerate(extensions)
            if isinstance(extension, fits.BinTableHDU | fits.TableHDU)
        }
        best = [index for index, score in scores.items() if score == max(scores.values())]
        if len(best) != 1:
            raise GalpipeError(f"{path} holds {len(best)} tables that may be the galaxies. Save one table in a file.")
        columns, count = extensions[best[0]].columns, extensions[best[0]].header["NAXIS2"]
        names, units = columns.names, columns.units
        metadata = dict(extensions[best[0]].header)

    def pieces() -> Iterator[list[pa.Array]]:
        for start in range(0, count, piece_rows(names)):
            # Mapped anew for each piece, so that the pages already read leave memory.
            with _extensions(path) as extensions:
                rows = extensions[best[0]].data[start : start + piece_rows(names)]
                piece = [_from_fits(rows.field(index), column) for index, column in enumerate(rows.columns)]
            yield piece

    return TableReader(str(path), names, units, pieces, **stated_in(metadata))


@contextmanager
def _extensions(path: Path) -> Iterator[Any]:
    from astropy.io import fits

    with _damage_explained(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(path, memmap=True) as extensions:
            yield extensions


def _from_fits(cells: np.ndarray, column: Any) -> pa.Array:
    if cells.dtype.kind in "SU" and cells.ndim == 1:
        return pa.array(np.strings.rstrip(np.asarray(cells)).tolist())
    if cells.dtype.kind == "f" and not isinstance(column.null, int):
        return as_arrow(np.array(cells), np.isnan(cells))
    null = column.null * (column.bscale or 1) + (column.bzero or 0) if isinstance(column.null, int) else None
    return as_arrow(np.array(cells), None if null is None else cells == null)  # copied, since the file is then closed


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except GalpipeError:
        raise
    except Exception as error:  # astropy has no one class for a bad file
        raise GalpipeError(f"{path} is damaged or incomplete ({error}). Copy or export it again.") from error
