"""Lists as users type them: Mstar,Vmax and Mstar=0.1,SFR=0.2 and 0-99."""

import re
from collections.abc import Iterable

from galpipe.errors import GalpipeError


def split_commas(texts: str | Iterable[str]) -> list[str]:
    """The items of one text, or of an option that was repeated.

    >>> split_commas("Mstar, Vmax"), split_commas(["Mstar,Vmax", "SFR"])
    (['Mstar', 'Vmax'], ['Mstar', 'Vmax', 'SFR'])
    """
    joined = texts if isinstance(texts, str) else ",".join(texts)
    return [item.strip() for item in joined.split(",") if item.strip()]


def parse_values(texts: str | Iterable[str], option: str, example: str) -> dict[str, float]:
    """Names, each with a number.

    >>> parse_values("Mstar=0.1, SFR = 2e-1", "--errors", "Mstar=0.1")
    {'Mstar': 0.1, 'SFR': 0.2}
    """
    values: dict[str, float] = {}
    for item in split_commas(texts):
        name, _, number = (part.strip() for part in item.partition("="))
        if name.lower() in map(str.lower, values):
            raise GalpipeError(f"{option} names {name} twice. Give it one value.")
        try:
            values[name] = float(number)
        except ValueError:
            raise GalpipeError(f"{item!r} in {option} is not a name and a number. Write it like {example}.") from None
    return values


def parse_ranges(text: str) -> list[range]:
    """Simulation numbers and inclusive ranges of them.

    >>> parse_ranges("0-2, 7")
    [range(0, 3), range(7, 8)]
    """
    ranges = []
    for item in split_commas(text) or [text]:
        match = re.fullmatch(r"([0-9]{1,6})\s*(?:-\s*([0-9]{1,6}))?", item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise GalpipeError(f"{item!r} in {text!r} is not a range of simulations. Write it like 0-99.")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ranges
