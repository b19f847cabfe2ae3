"""FITS and Parquet tables."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from galpipe.errors import GalpipeError
from galpipe.tables.table import TableReader, batch_rows, is_among
from galpipe.tables.units import astropy_header


def open_parquet(path: Path, known: Collection[str]) -> TableReader:
    with _damage_explained(path):
        schema = pq.read_schema(path)
    header = (schema.metadata or {}).get(b"table_meta_yaml")
    stated = astropy_header(path, header.decode().splitlines())[0] if header else {}
    units = [stated.get(field.name) or (field.metadata or {}).get(b"unit", b"").decode() for field in schema]

    def batches() -> Iterator[list[pa.Array]]:
        with _damage_explained(path), pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 16) as file:
            for batch in file.iter_batches(batch_rows(schema.names), use_threads=False):
                yield batch.columns

    return TableReader(path, schema.names, units, batches)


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

    def batches() -> Iterator[list[pa.Array]]:
        for start in range(0, count, batch_rows(names)):
            # Mapped anew for each batch, so that the pages already read leave memory.
            with _extensions(path) as extensions:
                rows = extensions[best[0]].data[start : start + batch_rows(names)]
                batch = [_from_fits(rows.field(index), column) for index, column in enumerate(rows.columns)]
            yield batch

    return TableReader(path, names, units, batches)


@contextmanager
def _extensions(path: Path) -> Iterator[Any]:
    from astropy.io import fits

    with _damage_explained(path), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(path, memmap=True) as extensions:
            yield extensions


def _from_fits(cells: np.ndarray, column: Any) -> pa.Array:
    if cells.ndim > 1 or cells.dtype.kind in "Oc":
        return pa.array([str(np.asarray(cell).tolist()) for cell in cells], pa.string())
    if cells.dtype.kind in "SU":
        return pa.array(np.strings.rstrip(np.asarray(cells)).tolist())
    values = cells.astype(cells.dtype.newbyteorder("="))
    if isinstance(column.null, int):
        return pa.array(values, mask=values == column.null * (column.bscale or 1) + (column.bzero or 0))
    return pa.array(values, from_pandas=True)


@contextmanager
def _damage_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except GalpipeError:
        raise
    except Exception as error:  # astropy has no one class for a bad file
        raise GalpipeError(f"{path} is damaged or incomplete ({error}). Copy or export it again.") from error
