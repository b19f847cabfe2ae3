"""Slurm's commands. Jobs are followed with squeue alone, so no accounting is needed."""

import getpass
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from galpipe.errors import GalpipeError

TIMEOUT = 60
LIVE = "PD,CF,R,S,ST,CG,RQ,RH"
# Users' own defaults, which would hide jobs or change the form of an answer.
PREFERENCES = ("SLURM_CLUSTERS", "SLURM_TIME_FORMAT", "SQUEUE_", "SCANCEL_")

# sbatch lets these outrank a script's own lines. A Site has read those of them that users mean as defaults.
OVERRIDES = (
    "ACCOUNT", "ARRAY_INX", "CLUSTERS", "ERROR", "EXPORT", "JOB_NAME", "OUTPUT", "PARTITION", "QOS", "SIGNAL",
    "TIMELIMIT", "WAIT",
)  # fmt: skip

# Reasons for pending that no waiting will cure, and the site file's keys behind them.
HOPELESS = {
    r"PartitionTimeLimit|.*MaxWallDuration.*": "minutes",
    r"PartitionConfig": "minutes, cpus or memory_gb",
    r"(QOS|Assoc)(Max(?!.*Minutes).*Per(Job|Node).*|Min.*)": "gpus, cpus or memory_gb",
    r"(QOS|Assoc)Max.*MinutesPerJob.*": "minutes",
    r"MaxMemPerLimit": "memory_gb",
    r"PartitionNodeLimit": "partition",
    r"InvalidAccount|AccountNotAllowed": "account",
    r"InvalidQOS|QOSNotAllowed": "qos",
}


class SlurmError(GalpipeError):
    pass


class Queued(NamedTuple):
    id: str  # 12_3 for an array's task
    state: str
    reason: str
    partition: str
    account: str
    qos: str
    time_limit: str
    node: str
    name: str

    @property
    def number(self) -> int:
        return int(self.id.partition("_")[0])

    @property
    def blocking_key(self) -> str:
        """The site file's key that keeps this job from ever starting, if one does."""
        if self.state != "PENDING" or "," in self.partition:  # the reason may be that of just one of its partitions
            return ""
        return next((key for reason, key in HOPELESS.items() if re.fullmatch(reason, self.reason)), "")


@dataclass(frozen=True)
class Slurm:
    """One cluster, whatever $SLURM_CLUSTERS says in the shell that asks. None is the one that this machine is in."""

    cluster: str | None = None

    def call(self, *command: str, text: str = "") -> str:
        environment = {name: value for name, value in os.environ.items() if not name.startswith(PREFERENCES)}
        environment |= self._choice
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, input=text, env=environment)
        except (subprocess.TimeoutExpired, FileNotFoundError) as error:
            raise SlurmError(f"Slurm does not answer: {error}.") from error
        if done.returncode:
            raise SlurmError(f"Slurm's {command[0]} failed: {' '.join(done.stderr.split())}.")
        return done.stdout or done.stderr

    def queue(self, names: Iterable[str] = (), states: str = LIVE) -> list[Queued]:
        """This user's jobs, oldest first: those of these names, or else all."""
        selection = [f"--user={getpass.getuser()}", f"--states={states}"]
        if names := list(names):
            selection.append(f"--name={','.join(names)}")
        fields = "--format=%i|%T|%r|%P|%a|%q|%l|%N|%j"
        lines = self.call("squeue", "--noheader", "--all", "--array", fields, *selection).splitlines()
        jobs = [Queued(*line.split("|", len(Queued._fields) - 1)) for line in lines if line[:1].isdigit()]
        return sorted(jobs, key=lambda job: job.number)

    def test_only(self, flags: list[str]) -> str:
        """What sbatch says of a job with these options, which it does not submit."""
        with self.submitting():
            return self.call("sbatch", "--test-only", *flags, text="#!/bin/sh\n")

    def cancel(self, jobs: Iterable[Queued]) -> None:
        # The latest go first, since a later job would start as an earlier one ends.
        if numbers := sorted({job.number for job in jobs}, reverse=True):
            self.call("scancel", "--quiet", *map(str, numbers))

    def cancel_all(self, queued: Callable[[], list[Queued]]) -> bool:
        """Whether there were any. Asks until there are none, since a review may have been submitting more."""
        found = False
        while jobs := queued():
            self.cancel(job for job in jobs if job.state != "COMPLETING")
            found = True
            time.sleep(1)
        return found

    @contextmanager
    def submitting(self) -> Iterator[None]:
        """Hide from sbatch what an enclosing job has set, but not the user's own settings of Slurm."""
        import submitit  # which `status` does without

        kept = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SBATCH_"))}
        kept = {name: value for name, value in kept.items() if name.removeprefix("SBATCH_") not in OVERRIDES}
        hidden = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"]
        hidden += [name for name in os.environ if name.startswith("PMI")]
        with submitit.helpers.clean_env(hidden):
            os.environ.update(kept | self._choice)
            try:
                yield
            finally:
                os.environ.pop("SLURM_CLUSTERS", None)

    @property
    def _choice(self) -> dict[str, str]:
        return {"SLURM_CLUSTERS": self.cluster} if self.cluster else {}


def installed() -> bool:
    return shutil.which("sbatch") is not None


def this_node() -> str:
    return os.environ.get("SLURMD_NODENAME") or socket.gethostname()


def minutes(limit: str) -> int | None:
    """A time limit as Slurm writes it, without its seconds. None is no limit.

    >>> minutes("30"), minutes("10:00"), minutes("2:00:00"), minutes("1-12"), minutes("UNLIMITED")
    (30, 10, 120, 2160, None)
    """
    if not re.fullmatch(r"(\d+-)?\d+(:\d+){0,2}", limit):
        return None
    days, _, clock = limit.rpartition("-")
    parts = [int(part) for part in clock.split(":")]
    if not days and len(parts) < 3:  # minutes, or minutes:seconds
        return parts[0]
    hours, further_minutes = parts[0], parts[1] if len(parts) > 1 else 0
    return 60 * (24 * int(days or 0) + hours) + further_minutes
