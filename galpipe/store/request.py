"""What one ingest is asked to do."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from galpipe.errors import GalpipeError

LOWEST_CUT, HIGHEST_CUT = 1e4, 1e14  # Msun/h


@dataclass(frozen=True)
class Request:
    raw: Path  # a tree of catalogs, or a table
    work: Path
    suites: Sequence[str] = ()  # all that are there
    sets: Sequence[str] = ()
    redshifts: Sequence[float] = ()
    mass_cut: float | None = None  # each dataset's earlier one, or else MASS_CUT
    skip_bad: bool = False
    prune: bool = False
    properties: Sequence[str] = ()  # as `store.choice` reads them. By default each dataset's earlier ones, or the 14
    parameters: Sequence[str] = ()  # a table's columns
    survey: Path | None = None  # how to read a table

    def __post_init__(self) -> None:
        if self.mass_cut is not None and not LOWEST_CUT <= self.mass_cut <= HIGHEST_CUT:
            raise GalpipeError(f"The mass cut is in Msun/h, such as 5e8; {self.mass_cut:g} cannot be meant.")
        for z in self.redshifts:
            if not 0 <= z < math.inf:
                raise GalpipeError(f"A redshift is 0 or more; {z:g} cannot be meant.")

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=str)

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        return cls(**values | {name: Path(values[name]) for name in ("raw", "work", "survey") if values[name]})
