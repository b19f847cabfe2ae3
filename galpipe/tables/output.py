"""CSV in which numbers and coordinates stay as they are, and no other text is a spreadsheet formula."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from galpipe.files import atomic
from galpipe.tables.table import as_text

Columns = Mapping[str, pa.Array]

_FORMULA = r"^[\s\pZ]*[-+=@]|^[\t\r]"
_QUANTITY = r"[.,]?\d[\d.,]*([eEdD][+-]?\d+)?"
_MARKS = "[ :dhms°º'\"\N{PRIME}\N{DOUBLE PRIME}%]"
_HARMLESS = (
    rf"^ *(-+|\+|[+-](?i:inf|infinity|nan)|[+-]{_QUANTITY}({_MARKS}+( [+-])?{_QUANTITY}| [+-]{_QUANTITY})*{_MARKS}*)$"
)
_QUOTED = r'[",\r\n]'


@contextmanager
def csv_writer(path: Path, names: Sequence[str]) -> Iterator[Callable[[Columns], None]]:
    """Yield a function that appends rows; columns that it is not given stay empty. `path` appears only when whole."""
    with atomic(path) as scratch, scratch.open("wb") as file:

        def append(columns: Columns) -> None:
            cells = [_cells(columns[name]) if name in columns else "" for name in names]
            rows = pc.binary_join_element_wise(*cells, ",")
            if len(rows):
                file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(rows)], rows), "\n")[0].as_buffer())
                file.write(b"\n")

        append({name: pa.array([name]) for name in names})
        yield append


def _cells(values: pa.Array) -> pa.Array:
    text = as_text(values)
    if (
        pa.types.is_primitive(values.type)
        or not pc.any(pc.match_substring_regex(text, f"{_FORMULA}|{_QUOTED}")).as_py()
    ):
        return text
    formula = pc.and_not(pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _HARMLESS))
    text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, _QUOTED), quoted, text)
