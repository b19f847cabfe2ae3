"""Each study's tally, kept in a small file so that `status` needs neither Optuna nor the database."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from galpipe import paths
from galpipe.files import read_json, write_json

FORMAT = 2  # format 1 counts the interrupted trials among the failed


@dataclass(frozen=True)
class Tally:
    name: str  # Optuna's
    storage_kind: str
    complete: int = 0
    pruned: int = 0
    failed: int = 0
    running: int = 0
    best_value: float | None = None
    interrupted: int = 0  # by a time limit, a kill or a cancel. Each goes on from its checkpoint, as a new trial

    @property
    def finished(self) -> int:
        return self.complete + self.pruned

    def write(self, work: Path, study: str) -> None:
        write_json(paths.tallies(work) / f"{study}.json", asdict(self), FORMAT)

    @classmethod
    def read_all(cls, work: Path) -> dict[str, Self]:
        """By the job's name for each study."""
        files = sorted(paths.tallies(work).glob("*.json"))
        return {path.stem: cls(**read_json(path, FORMAT)) for path in files}
