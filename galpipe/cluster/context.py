"""The record of a launch: what was asked for, whether it still runs, and how it ended."""

import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

import psutil
from pydantic import BaseModel

from galpipe import paths
from galpipe.cluster import slurm
from galpipe.cluster.site import Site
from galpipe.files import fingerprint, read_json, write_json

FORMAT = 1
STAGES = ("database", "workers", "rank", "review", "report")


class Outcome(NamedTuple):
    """How a campaign, or one job of it, stands."""

    state: Literal["running", "done", "failed", "cancelled", "stopped"]
    cause: str = ""
    log: str = ""

    def write(self, path: Path) -> None:
        write_json(path, self._asdict(), FORMAT)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        return cls(**read_json(path, FORMAT)) if path.exists() else None

    def __str__(self) -> str:
        return f"{self.cause} The log is {self.log}" if self.log else self.cause


@dataclass(frozen=True)
class Stage:
    """One job. submitit pickles it into the log folder, so it holds nothing but where to look."""

    work: Path
    name: str
    wave: int = 0
    index: int = 0
    environment: dict[str, str] = field(default_factory=dict)


class Launcher(NamedTuple):
    host: str
    pid: int
    started: float

    @classmethod
    def this(cls) -> Self:
        return cls(socket.gethostname(), os.getpid(), psutil.Process().create_time())

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            same = self.host == socket.gethostname() and abs(process.create_time() - self.started) < 2
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        return None


class Launch(BaseModel, frozen=True):
    work: Path
    id: str
    site: Site
    trials: int
    workers: int
    external: bool  # the database is the user's own
    launcher: Launcher
    after_ingest: tuple[int, ...] = ()  # Slurm jobs

    @classmethod
    def last(cls, work: Path) -> Self | None:
        path = paths.launch_record(work)
        return cls(work=work.resolve(), **read_json(path, FORMAT)) if path.exists() else None

    def save(self) -> None:
        write_json(paths.launch_record(self.work), self.model_dump(mode="json", exclude={"work"}), FORMAT)

    @property
    def on_slurm(self) -> bool:
        return self.site.executor == "slurm"

    @property
    def storage_kind(self) -> str:
        return "postgresql" if self.external else self.site.storage

    @property
    def runs_database(self) -> bool:
        return self.site.storage == "postgresql" and not self.external

    @property
    def logs(self) -> Path:
        return paths.logs(self.work) / self.id

    def jobs(self, *stages: str) -> list[slurm.Queued]:
        return slurm.queue(job_name(self.work, stage) for stage in stages or STAGES) if self.on_slurm else []

    def outcomes(self, stage: str) -> dict[str, Outcome]:
        """What each job of a stage last said of itself."""
        return {path.stem: Outcome(**read_json(path, FORMAT)) for path in sorted((self.logs / stage).glob("*.json"))}

    @property
    def ending(self) -> Outcome | None:
        return Outcome.read(self.logs / "outcome.json")

    def end(self, outcome: Outcome) -> None:
        if not self.ending:  # the first cause is the one that explains the others
            outcome.write(self.logs / "outcome.json")

    def outcome(self) -> Outcome:
        if not self.ending and (self.jobs(*STAGES[1:]) or (not self.on_slurm and self.launcher.process())):
            return Outcome("running")
        cause = "The jobs exited without recording a result. Launch again to go on."
        return self.ending or Outcome("stopped", cause, str(self.logs))


def job_name(work: Path, stage: str) -> str:
    """Particular to the work folder, so that names alone tell a campaign's jobs from all others."""
    return f"galpipe-{stage}-{fingerprint(str(work.resolve()))[:8]}"
