"""Rows kept on disk until all have come, since Parquet, FITS and ECSV state each column's type before the first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from galpipe.tables.table import as_text, as_typed

Columns = Mapping[str, pa.Array]


class Spool:
    """A column of text that holds only numbers, as one from a CSV file may, comes back as numbers."""

    def __init__(self, file: IO[bytes], names: Sequence[str]) -> None:
        self.file, self.names = file, names
        self.rows = 0
        self._starts: list[int] = []
        self._types: dict[str, set[pa.DataType]] = {name: set() for name in names}

    def append(self, columns: Columns) -> None:
        """Columns that it is not given are empty in these rows."""
        piece = pa.table({name: _decoded(columns[name]) for name in self.names if name in columns})
        for name, cells in zip(piece.column_names, piece.columns, strict=True):
            if pa.string() not in self._types[name]:  # which holds anything
                self._types[name].add(_typed(cells.combine_chunks()).type)
        self.rows += len(piece)
        self._starts.append(self.file.tell())
        with pa.ipc.new_stream(self.file, piece.schema) as stream:
            stream.write(piece)

    @property
    def types(self) -> list[pa.DataType]:
        """For each column, the type that holds all its cells."""
        return [_common_type(self._types[name] - {pa.null()}) for name in self.names]

    def pieces(self, types: Sequence[pa.DataType]) -> Iterator[list[pa.Array]]:
        for start in self._starts:
            self.file.seek(start)
            piece = pa.ipc.open_stream(self.file).read_all()
            held = dict(zip(piece.column_names, piece.columns, strict=True))
            yield [
                _cast(held[name].combine_chunks(), type) if name in held else pa.nulls(len(piece), type)
                for name, type in zip(self.names, types, strict=True)
            ]


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _typed(cells: pa.Array) -> pa.Array:
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    text = as_text(cells)
    if not pc.any(pc.not_equal(text, "")).as_py():
        return pa.nulls(len(text))
    return as_typed(text, ".")


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    if len(types) == 1:
        return next(iter(types))
    if types and pa.uint64() not in types and all(map(pa.types.is_integer, types)):
        return pa.int64()
    if any(map(pa.types.is_floating, types)) and all(pa.types.is_integer(t) or pa.types.is_floating(t) for t in types):
        return pa.float64()
    return pa.string()


def _cast(cells: pa.Array, type: pa.DataType) -> pa.Array:
    return as_text(cells) if type == pa.string() else _typed(cells).cast(type, safe=False)
