"""What all jobs of a launch share: what was asked for, whether it still runs, and how it ended."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import psutil
from pydantic import BaseModel

from galpipe import paths
from galpipe.cluster.outcome import Outcome, explain_log
from galpipe.cluster.site import Site, section
from galpipe.cluster.slurm import Queued
from galpipe.files import fingerprint, read_json, write_json

FORMAT = 2  # format 1 lacks `origin` and `ingest_logs`, which their defaults stand for
WORKING_STAGES = ("campaign", "workers", "rank", "review", "report", "probe")  # the database only serves these
STAGES = ("database", *WORKING_STAGES)
LOG_SUFFIX = "_0_log.out"  # after the job's number, as submitit names it
SILENT_SECONDS = 120  # after which a launcher on another machine is taken to be dead


class Launcher(NamedTuple):
    """The process that launched a campaign. Its start time tells it from a later one with the same number."""

    host: str
    pid: int
    started: float

    @classmethod
    def this(cls) -> Self:
        return cls(socket.gethostname(), os.getpid(), psutil.Process().create_time())

    @property
    def is_here(self) -> bool:
        return self.host == socket.gethostname()

    def process(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            same = self.is_here and abs(process.create_time() - self.started) < 2
            return process if same and process.status() != psutil.STATUS_ZOMBIE else None
        return None


@dataclass(frozen=True)
class Stage:
    """One job. submitit pickles it into the log folder, so it holds nothing but where to look."""

    work: Path
    name: str
    wave: int = 0
    index: int = 0
    environment: dict[str, str] = field(default_factory=dict)
    parent: Launcher | None = None  # the process that started it, if Slurm did not
    parent_cores: int = 0  # which its workers share


class Launch(BaseModel, frozen=True):
    """One run of `galpipe launch`, as launch.json records it."""

    work: Path
    id: str
    site: Site
    trials: int
    workers: int
    external: bool  # the database is the user's own
    launcher: Launcher
    origin: Path | None = None  # where the work folder lay at the launch
    after_ingest: tuple[int, ...] = ()  # Slurm jobs
    ingest_logs: tuple[Path, ...] = ()

    @classmethod
    def last(cls, work: Path) -> Self | None:
        try:
            return cls(work=work.resolve(), **read_json(paths.launch_record(work), FORMAT))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def save(self) -> None:
        self.logs.mkdir(parents=True, exist_ok=True)
        write_json(paths.launch_record(self.work), self.model_dump(mode="json", exclude={"work"}), FORMAT)

    @property
    def on_slurm(self) -> bool:
        return self.site.executor == "slurm"

    @property
    def is_spread(self) -> bool:
        """Whether each stage is a Slurm job of its own. Otherwise one process starts them all, on one machine."""
        return self.on_slurm and not self.site.single_job

    @property
    def storage_kind(self) -> str:
        return "postgresql" if self.external else self.site.storage

    @property
    def runs_database(self) -> bool:
        return self.site.storage == "postgresql" and not self.external

    @property
    def logs(self) -> Path:
        return paths.launch_logs(self.work, self.id)

    @property
    def was_moved(self) -> bool:
        return self.origin is not None and not paths.launch_record(self.origin).exists()

    @property
    def is_copy(self) -> bool:
        """Whether its jobs belong to another folder, which is still where it was."""
        return self.origin is not None and not self.was_moved and not _same_folder(self.origin, self.work)

    def job_name(self, stage: str) -> str:
        return job_name(self.origin or self.work, stage)

    def jobs(self, *stages: str) -> list[Queued]:
        if not self.on_slurm or self.is_copy:
            return []
        return self.site.controller.queue(map(self.job_name, stages or STAGES))

    def launcher_runs(self) -> bool:
        """Whether the process that runs a local campaign is alive, on this machine or another."""
        if self.on_slurm or self.is_copy:
            return False
        if self.launcher.is_here:
            return self.launcher.process() is not None
        try:
            with paths.heartbeat(self.work, self.id).open() as file:  # opening makes NFS ask its server
                return time.time() - os.fstat(file.fileno()).st_mtime < SILENT_SECONDS
        except FileNotFoundError:
            return False

    def record(self, stage: str, wave: int, job: str, outcome: Outcome) -> None:
        if self.logs.exists():  # a folder that has been moved is not made again
            outcome.write(paths.job_outcome(self.work, self.id, stage, wave, job))

    def outcomes(self, stage: str, wave: int | None = None) -> dict[str, Outcome]:
        """What each job of a stage last said of itself, by the job's number."""
        records = sorted((self.logs / stage).glob(f"{'*' if wave is None else wave}.*.json"))
        return {path.stem.partition(".")[2]: outcome for path in records if (outcome := Outcome.read(path))}

    def unrecorded(self, stage: str) -> dict[str, Outcome]:
        """The jobs of a stage that have a log and no result, with what the log says, as if they had ended."""
        outcomes = self.outcomes(stage)
        logs = {log.name.removesuffix(LOG_SUFFIX): log for log in sorted((self.logs / stage).glob(f"*{LOG_SUFFIX}"))}
        silent = [job for job in logs if job not in outcomes or outcomes[job].state == "running"]
        return {job: Outcome.from_log(logs[job]) for job in silent}

    @property
    def ending(self) -> Outcome | None:
        return Outcome.read(paths.launch_outcome(self.work, self.id))

    def end(self, outcome: Outcome) -> None:
        if self.logs.exists() and not self.ending:  # the first cause is the one that explains the others
            outcome.write(paths.launch_outcome(self.work, self.id))

    def outcome(self, queued: list[Queued] | None = None) -> Outcome:
        """How the campaign stands. `queued` is what `jobs()` has just returned, to save asking Slurm again."""
        if ending := self.ending:
            return ending
        if self.is_copy or self.was_moved:
            how = "copied" if self.is_copy else "moved"
            return Outcome("stopped", f"The folder was {how} from {self.origin} while it ran. Launch again to go on.")
        if jobs := self.jobs() if queued is None else queued:
            if blocked := self._blocked(jobs):
                return blocked
            if any(job.name != self.job_name("database") for job in jobs):
                return Outcome("running")
        if self.launcher_runs():
            return Outcome("running")
        return self.ending or self._cause_from_logs()  # it may have ended while Slurm was asked

    def _blocked(self, jobs: list[Queued]) -> Outcome | None:
        stages = {self.job_name(stage): stage for stage in STAGES}
        for job in jobs:
            if key := job.blocking_key:
                stage = stages[job.name]
                remedy = f"Change {key} under [{section(stage)}] in the site file, and launch again."
                return Outcome("failed", f"Slurm will never start the {stage} job ({job.reason}). {remedy}")
        return None

    def _cause_from_logs(self) -> Outcome:
        """Why the jobs are gone, though none recorded how the campaign ended."""
        if self.after_ingest and not any(self.logs.glob(f"*/*{LOG_SUFFIX}")):
            ingests = "".join(f"\n  {log}: {explain_log(log)}" for log in self.ingest_logs)
            cause = "No job started: an ingest that the launch waited for did not finish, or the jobs were cancelled."
            return Outcome("failed", f"{cause} Run both commands again.{ingests}")
        for stage in (*WORKING_STAGES, "database"):
            for outcome in self.unrecorded(stage).values():
                return outcome._replace(cause=f"In the {stage} stage: {outcome.cause} Launch again to go on.")
        return Outcome("stopped", "The jobs exited without recording a result. Launch again to go on.", str(self.logs))


def job_name(work: Path, stage: str) -> str:
    """Particular to the work folder, so that names alone tell a campaign's jobs from all others."""
    return f"galpipe-{stage}-{fingerprint(str(work.resolve()))[:8]}"


def _same_folder(one: Path, other: Path) -> bool:
    return one == other or (other.exists() and one.samefile(other))
