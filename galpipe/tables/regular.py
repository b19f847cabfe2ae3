"""Text tables whose layout a survey file states, because their own header is wrong or absent."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.text import Dialect
from galpipe.errors import GalpipeError
from galpipe.tables.delimited import delimited_pieces
from galpipe.tables.lines import line_blocks
from galpipe.tables.survey import Layout
from galpipe.tables.table import TableReader


def open_regular(path: Path, layout: Layout) -> TableReader:
    if layout.widths:
        pieces = partial(_fixed_pieces, path, layout)
    else:
        pieces = partial(delimited_pieces, path, Dialect(layout.separator, names=layout.columns, skip=layout.skip))
    return TableReader(str(path), layout.columns, layout.units or [""] * len(layout.columns), pieces, is_text=True)


def _fixed_pieces(path: Path, layout: Layout) -> Iterator[list[pa.Array]]:
    edges = [0, *accumulate(layout.widths)]
    done = layout.skip
    for block, _ in line_blocks(path, layout.skip, layout.columns):
        rows = []
        for number, line in enumerate(block.to_pylist(), start=done + 1):
            if not line.strip(" -=") or line.lstrip().startswith("#"):
                continue
            if line[edges[-1] :].strip():
                raise GalpipeError(
                    f"{path}, line {number}: it runs past the {edges[-1]} characters of the survey file's layout. "
                    "Correct its `widths` or `skip`."
                )
            rows.append(line)
        done += len(block)
        text = pa.array(rows, pa.string())
        yield [pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(text, start, stop)) for start, stop in pairwise(edges)]
