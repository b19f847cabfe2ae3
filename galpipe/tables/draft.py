"""A survey file to start from, with a table's columns listed in its comments."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from galpipe.catalog.properties import KNOWN, Property
from galpipe.errors import GalpipeError
from galpipe.tables.galaxies import column_numbers, open_any_table, open_table
from galpipe.tables.marks import USUAL_MARKS
from galpipe.tables.measurement import error_positions, limit_positions
from galpipe.tables.standard import Unreadable, blank_separated_layout
from galpipe.tables.survey import Layout
from galpipe.tables.table import Cells, TableReader, as_text, split_label
from galpipe.tables.units import conversion

WIDTH = 116
LARGEST_LOG_MASS = 16
# What catalogs call them, in lower case and without punctuation or a leading "log". HI is not Mg, so it is absent.
OTHER_NAMES = {
    "Mstar": r"m\*|mstars?|mstellar|stellarmass|massstellar|smass",
    "SFR": r"sfr(best|tot|total)?",
    "Vmax": r"vmax|vflat|vrot|vcirc",
    "Rstar": r"rstar|re|reff|r50|rhalf(physical)?",
    "MBH": r"mbh|bhmass",
    "Zstar": r"zstars?|stellarmetallicity",
    "Zg": r"zg|zgas|gasmetallicity",
}
_LOGARITHM = re.compile(r"(?i)^(log10|log|lg)")
_TEMPLATE = """
# A section for each further property. Its keys, of which only `column` and `unit` are usually needed:
# [Mstar]
# column = "NAME"
# unit = "Msun"         # or "dex(Msun)" for a logarithm; needed unless the table states it
# factor = 1.0          # such as a mass-to-light ratio
# error = "NAME"        # a column, a list of two for unequal errors, or one number in dex
# limit = "NAME=4"      # the rows whose value is an upper limit
# missing = [0]         # marks for "not measured" in this property's columns
# systematic = 0.2      # dex, shared by the whole table"""


def draft_survey(path: Path) -> Iterator[str]:
    """Lines of valid TOML. A section that rests on a guess about a name or a unit is a comment."""
    reader, layout = _open(path)
    cells = next(reader.pieces(), None) or reader.all_cells()
    if not len(cells[0]):
        raise GalpipeError(f"{path} has no rows of galaxies. Name a table, a catalog, a model or a folder.")
    yield f"# A survey file for {_text(str(path))}, to check and complete."
    yield f"# Its columns, with their units and what {len(cells[0]):,} rows from the top hold:"
    yield from _listing(reader, cells)
    marks = [mark for mark in USUAL_MARKS if any(_holds(reader, cells, index, mark) for index in range(len(cells)))]
    yield ""
    yield f'{"" if marks else "# "}missing = {marks or [-99]}  # marks for "not measured", in any column'
    yield '# ignore = ["V"]  # columns that are not the properties of those names'
    if layout:
        yield from _layout(layout)
    for definition in KNOWN.values():
        yield from _section(reader, cells, definition)
    yield _TEMPLATE


def _open(path: Path) -> tuple[TableReader, Layout | None]:
    try:
        return open_any_table(path, KNOWN), None
    except Unreadable:
        if layout := blank_separated_layout(path):
            return open_table(path, KNOWN, layout), layout
        raise


def _text(text: str) -> str:
    """As a TOML string, on one line."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _listing(reader: TableReader, cells: Cells) -> Iterator[str]:
    names = [_text(name)[1:-1] for name in reader.names]
    units = [_text(unit)[1:-1] for unit in reader.units]
    name_width, unit_width = (min(max(map(len, column), default=0), 40) for column in (names, units))
    for index, (name, unit) in enumerate(zip(names, units, strict=True)):
        yield f"#   {name:{name_width}}  {unit:{unit_width}}  {_content(reader, cells, index)}"


def _content(reader: TableReader, cells: Cells, index: int) -> str:
    values, text_row = column_numbers(reader, cells, index)
    found = values[~np.isnan(values)]
    parts = [f"{found.min():.4g} to {found.max():.4g}"] if len(found) else []
    if text_row is not None:
        parts.append(f"text such as {_text(as_text(cells[index])[text_row].as_py()[:30])}")
    elif len(found) < len(values):
        parts.append(f"{len(values) - len(found):,} empty")
    return ", ".join(parts)


def _holds(reader: TableReader, cells: Cells, index: int, mark: float) -> bool:
    """Whether the column has it, far below all its other values but marks."""
    values = column_numbers(reader, cells, index)[0]
    others = values[np.isfinite(values) & ~np.isin(values, USUAL_MARKS)]
    return bool((values == mark).any() and others.min(initial=0) > mark / 2)


def _layout(layout: Layout) -> Iterator[str]:
    yield "\n[layout]  # the byte ranges in the file's header do not fit its rows"
    yield f"skip = {layout.skip}"
    for key, items in {"columns": layout.columns, "units": layout.units}.items():
        yield f"{key} = ["
        line = ", ".join(map(_text, items))
        yield from textwrap.wrap(line, WIDTH, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)
        yield "]"


def _likely(reader: TableReader, name: str) -> list[int]:
    bare = [re.sub(r"[^a-z0-9*]", "", _LOGARITHM.sub("", split_label(label)[0]).lower()) for label in reader.names]
    return [index for index, label in enumerate(bare) if name in OTHER_NAMES and re.fullmatch(OTHER_NAMES[name], label)]


def _section(reader: TableReader, cells: Cells, definition: Property) -> Iterator[str]:
    named = reader.called(definition.name)
    candidates = named or _likely(reader, definition.name)
    if not candidates:
        return
    index = candidates[0]
    label, unit = reader.names[index], reader.unit(index)
    lines = [f"[{definition.name}]", f"column = {_text(label)}"]
    if unit and _converts(definition, unit):
        lines[-1] += f"  # in {_text(unit)[1:-1]}"
    elif named and not unit:
        lines.append(f"unit = {_text(definition.unit)}  # galpipe's own, as the table states none: check it")
    else:
        usual = definition.unit.replace("/h", "")
        is_light = usual == "Msun" and not (column_numbers(reader, cells, index)[0] > LARGEST_LOG_MASS).any()
        lines.append(f"unit = {_text(f'dex({usual})' if _LOGARITHM.match(label) or is_light else usual)}  # a guess")
    lines += _companions("error", reader, error_positions(reader, index))
    lines += _companions("limit", reader, limit_positions(reader, index))
    is_certain = len(named) == 1 and (not unit or _converts(definition, unit))
    yield "" if is_certain else f"\n# Is this {definition.name}? If so, check its unit and uncomment the section."
    yield from (line if is_certain else f"# {line}" for line in lines)


def _converts(definition: Property, unit: str) -> bool:
    try:
        conversion(definition, unit, 0)
    except ValueError:
        return False
    return True


def _companions(key: str, reader: TableReader, positions: Sequence[int]) -> list[str]:
    labels = ", ".join(_text(reader.names[position]) for position in positions)
    return [f"{key} = [{labels}]" if len(positions) > 1 else f"{key} = {labels}"] if positions else []
