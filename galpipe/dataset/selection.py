"""Selections of galaxies, such as SFR>0,central=1,SFR/Mstar>1e-11. They are parsed, and never run as code."""

import math
import operator
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from galpipe.errors import GalpipeError
from galpipe.options import split_commas

COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
    "=": operator.eq,
}
MAX_LENGTH = 2000  # characters
_CONDITION = re.compile(rf"([^<>=!]+)({'|'.join(COMPARISONS)})(.+)")
_TRUTH_VALUES = {"true": "1", "false": "0"}


class Condition(NamedTuple):
    """A property, or the ratio of two, compared with a number in galpipe's units.

    >>> condition = Condition.parse("SFR / Mstar > 1e-11")
    >>> str(condition), condition.holds({"SFR": 0.5, "Mstar": 1e10})
    ('SFR/Mstar > 1e-11', True)
    """

    names: tuple[str, ...]
    comparison: str
    value: float

    @classmethod
    def parse(cls, text: str) -> Self:
        if match := _CONDITION.fullmatch(text):
            names = tuple(name.strip() for name in match[1].split("/"))
            value = _number(match[3].strip())
            if len(names) <= 2 and all(names) and math.isfinite(value):
                return cls(names, match[2], value)
        raise GalpipeError(
            f"{text!r} is not a condition. Write it like SFR>0, central=1 or SFR/Mstar>1e-11, with commas between them."
        )

    def holds(self, columns: Mapping[str, Any]) -> Any:
        """For NumPy arrays and torch tensors alike."""
        first, *second = (columns[name] for name in self.names)
        quantity = first / second[0] if second else first
        return COMPARISONS[self.comparison](quantity, self.value)

    def __str__(self) -> str:
        return f"{'/'.join(self.names)} {self.comparison} {self.value:g}"


def parse_selection(text: str) -> tuple[Condition, ...]:
    """The conditions that a selected galaxy meets, all of them."""
    if len(text) > MAX_LENGTH:
        raise GalpipeError(f"The selection is over {MAX_LENGTH:,} characters, the limit. Select by a column instead.")
    return tuple(map(Condition.parse, split_commas(text)))


def _number(text: str) -> float:
    try:
        return float(_TRUTH_VALUES.get(text.lower(), text))
    except ValueError:
        return math.nan
