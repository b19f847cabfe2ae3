"""A text file some lines at a time, as Arrow's arrays: a loop over lines in Python would take most of the time."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.text import MAX_LINE, as_utf8, check_line, next_lines
from galpipe.tables.scanning import as_one_cell
from galpipe.tables.table import piece_rows

CELL = 8  # characters, typically


def line_blocks(path: Path, skip: int, names: Collection[str]) -> Iterator[tuple[pa.Array, Iterator[str]]]:
    """Blocks of about a piece's lines, each with an iterator over the rest of the file.

    That is for a quoted cell that runs past its block. The next block starts after any lines taken from it.
    """
    with as_utf8(path) as file:
        for _ in islice(next_lines(path, file), skip):
            pass
        while text := file.read(piece_rows(names) * len(names) * CELL):
            text = (text + file.readline(MAX_LINE + 1)).removesuffix("\n")  # to the end of a line
            lines = pc.split_pattern(as_one_cell(text.encode()), "\n").values
            if pc.max(pc.binary_length(lines)).as_py() > MAX_LINE:
                check_line(path, pc.max(pc.utf8_length(lines)).as_py())
            yield lines, next_lines(path, file)
