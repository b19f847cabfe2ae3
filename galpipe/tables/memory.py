"""DataFrames and astropy Tables. Only the columns that are read are converted, and floats are not copied."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from galpipe.tables.table import TableReader, as_series, stated_in


class _LazyCells(Sequence[pa.Array]):
    def __init__(self, column: Callable[[int], pa.Array], count: int) -> None:
        self._column, self._count = column, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> pa.Array:
        return self._column(range(self._count)[index])


def open_frame(frame: pd.DataFrame) -> TableReader:
    names = [str(label) for label in frame.columns]
    cells = _LazyCells(lambda index: _from_pandas(frame.iloc[:, index]), len(names))
    return TableReader(
        "The frame",
        names,
        [""] * len(names),
        lambda: iter([cells] if frame.size else []),
        in_memory=lambda: frame,
        suite=frame.attrs.get("suite"),
        mass_cut=frame.attrs.get("mass_cut"),
        **stated_in(frame.attrs),
    )


def open_astropy(table: Any, name: str = "The table") -> TableReader:
    """A Table or a QTable."""
    columns = list(table.itercols())
    cells = _LazyCells(lambda index: _from_astropy(columns[index]), len(columns))
    return TableReader(
        name,
        table.colnames,
        [str(getattr(column, "unit", None) or "") for column in columns],
        lambda: iter([cells] if len(table) else []),
        in_memory=partial(_as_frame, table.colnames, cells),
        **stated_in(table.meta),
    )


def as_arrow(values: np.ndarray, missing: np.ndarray | None = None) -> pa.Array:
    """A column of either byte order. Cells that are arrays, or objects of mixed kinds, become text."""
    if values.ndim > 1 or values.dtype.kind in "cV":
        return pa.array([str(cell.tolist()) for cell in values], pa.string())
    if values.dtype.kind == "S":
        values = np.strings.decode(values, errors="replace")
    if values.dtype.kind == "f" and values.dtype.itemsize > 8:
        values = values.astype(float)
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if values.dtype.kind != "O":
        return _in_one_part(pa.array(values, mask=missing))
    missing = pd.isna(values) if missing is None else missing
    text = [str(cell.tolist() if isinstance(cell, np.ndarray) else cell) for cell in values]
    return pa.array(text, pa.large_string(), mask=missing)


def _in_one_part(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _from_pandas(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, np.dtype | pd.CategoricalDtype | pd.SparseDtype):
        return as_arrow(column.to_numpy())
    return _in_one_part(pa.array(column))  # pandas's own kinds of text and of numbers with gaps


def _from_astropy(column: Any) -> pa.Array:
    if not isinstance(column, np.ndarray):  # coordinates and times
        return pa.array([str(cell) for cell in column], pa.string())
    mask = getattr(column, "mask", None)
    return as_arrow(np.asarray(getattr(column, "unmasked", column)), None if mask is None else np.asarray(mask))


def _as_frame(names: list[str], cells: Sequence[pa.Array]) -> pd.DataFrame:
    return pd.DataFrame({name: as_series(column) for name, column in zip(names, cells, strict=True)})
