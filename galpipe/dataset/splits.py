"""Which simulations train, validate and test."""

import hashlib
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from galpipe.errors import GalpipeError
from galpipe.options import parse_ranges

Split = Literal["train", "valid", "test"]
SPLITS: tuple[Split, ...] = ("train", "valid", "test")
STRATUM = 20  # one row in 20 validates and one tests: 900/50/50 of 1,000


@dataclass(frozen=True)
class Splits:
    """The split (train, valid or test) of every row of a parameter table, whichever of them were downloaded.

    By default each run of 20 rows draws one row to validate and one to test. The first run draws among
    its first three rows, so that the smallest download has all three splits.
    """

    seed: int = 0
    ranges: tuple[range, ...] = ()

    @classmethod
    def parse(cls, text: str | None, seed: int = 0) -> "Splits":
        """From "0-767,768-799,800-895", or the seeded splits where there is no text."""
        if text is None:
            return cls(seed)
        ranges = parse_ranges(text)
        if len(ranges) != len(SPLITS):
            raise GalpipeError(f"The split {text!r} needs three ranges (train, validate, test): 0-767,768-799,800-895.")
        if any(a.start < b.stop and b.start < a.stop for a, b in combinations(ranges, 2)):
            raise GalpipeError(f"The ranges of the split {text!r} overlap. Give each simulation one split.")
        return cls(seed, tuple(ranges))

    def of(self, simulation: int) -> Split | None:
        if self.ranges:
            return next((split for split, rows in zip(SPLITS, self.ranges, strict=True) if simulation in rows), None)
        stratum, row = divmod(simulation, STRATUM)
        # A hash, unlike a library's generator, draws the same rows in every release.
        draw = int.from_bytes(hashlib.sha256(f"{self.seed}/{stratum}".encode()).digest())
        choices = STRATUM if stratum else len(SPLITS)
        draw, valid = divmod(draw, choices)
        test = (valid + 1 + draw % (choices - 1)) % choices
        return "valid" if row == valid else "test" if row == test else "train"
