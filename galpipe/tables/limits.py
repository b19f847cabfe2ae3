"""Which rows of a column are limits rather than measurements."""

import operator
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.errors import GalpipeError
from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.table import BLANK, Cells, TableReader, as_numbers, as_text

IN_CELLS = "<"  # as a survey file's `limit`: the values themselves begin with < or >
LESS = "<=?|\N{LESS-THAN OR EQUAL TO}|\N{LESS-THAN OR EQUIVALENT TO}"
GREATER = ">=?|\N{GREATER-THAN OR EQUAL TO}|\N{GREATER-THAN OR EQUIVALENT TO}"

_MEASURED = rf"{BLANK}|^([=~:]|-?0(\.0*)?|false)$"  # the CDS's ~ and : mean "roughly"
_SET = r"(?i)^(1(\.0*)?|true)$"
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==|=|<|>)(.+)")
_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

Limits = Callable[[Cells], np.ndarray]  # UPPER, LOWER or 0 for each row


def stated_limits(reader: TableReader, rule: str, side: int, where: str) -> Limits:
    """A survey file's `limit` or `lower_limit`: a column of flags, or a condition such as source=4."""
    if (index := reader.find_column(rule)) is not None:
        return flagged_limits(reader, index, side)
    if not (match := _CONDITION.fullmatch(rule)):
        raise reader.no_column(rule, where)
    column, comparison, text = match[1].strip(), match[2], match[3].strip(" '\"")
    index = reader.require_column(column, where)
    [number], _ = as_numbers(pa.array([text]))
    if np.isnan(number) and (comparison not in ("=", "==", "!=") or re.search(r"[=&|,]|.[<>]", text)):
        raise GalpipeError(f"{where}: {rule!r} is not one comparison. Write it like source=4 or snr<3.")

    def limits(cells: Cells) -> np.ndarray:
        if np.isnan(number):
            return side * _COMPARISONS[comparison](np.array(_trimmed(cells[index])), text)
        values, _ = as_numbers(cells[index], reader.decimal)
        return side * (_COMPARISONS[comparison](values, float(number)) & ~np.isnan(values))

    return limits


def flagged_limits(reader: TableReader, index: int, side: int | None = None) -> Limits:
    """A column of < and >. A 1 or a True does not say which of them it means, so it needs `side`."""

    def limits(cells: Cells) -> np.ndarray:
        flags = _trimmed(cells[index])
        matching = partial(_matches, flags)
        upper, lower, is_set = matching(rf"^({LESS}|-1(\.0*)?)$"), matching(f"^({GREATER})$"), matching(_SET)
        understood = upper | lower | matching(_MEASURED) | (is_set & (side is not None))
        for row in np.flatnonzero(~understood)[:1]:
            label, flag = reader.names[index], flags[row].as_py()
            raise GalpipeError(
                f"{reader.name}: {flag!r:.40} in {label} does not say which kind of limit it marks. Write < or >, or "
                f'state it in a survey file: limit = "{label}={flag:.40}" for upper limits.'
            )
        return np.select([upper, lower, is_set], [UPPER, LOWER, side or 0], 0)

    return limits


def limits_in_cells(index: int) -> Limits:
    def limits(cells: Cells) -> np.ndarray:
        text = _trimmed(cells[index])
        return np.select([_matches(text, f"^({LESS})"), _matches(text, f"^({GREATER})")], [UPPER, LOWER], 0)

    return limits


def without_signs(cells: pa.Array) -> pa.Array:
    """<0.2 as 0.2."""
    return pc.replace_substring_regex(_trimmed(cells), f"^({LESS}|{GREATER})", "")


def _trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(as_text(cells))


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(text, pattern).to_numpy(zero_copy_only=False)
