"""Simulation numbers as users type them: 0-99."""

import re

from galpipe.errors import GalpipeError


def parse_ranges(text: str) -> list[range]:
    """Comma-separated numbers and inclusive ranges.

    >>> parse_ranges("0-2, 7")
    [range(0, 3), range(7, 8)]
    """
    ranges = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,6})\s*(?:-\s*([0-9]{1,6})\s*)?", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise GalpipeError(f"{part.strip()!r} in {text!r} is not a range of simulations. Write it like 0-99.")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ranges
