"""Asking Slurm about jobs. Only squeue is used, so no accounting is needed."""

import getpass
import os
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from galpipe.errors import GalpipeError

INGEST = "galpipe-ingest"  # the job name in slurm/ingest.sh
TIMEOUT = 60


class SlurmError(GalpipeError):
    pass


class Queued(NamedTuple):
    id: str  # 12_3 for an array's task
    state: str
    reason: str
    name: str

    @property
    def number(self) -> int:
        return int(self.id.partition("_")[0])


def installed() -> bool:
    return shutil.which("sbatch") is not None


def call(*command: str, text: str = "") -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, input=text)
    except (subprocess.TimeoutExpired, FileNotFoundError) as error:
        raise SlurmError(f"Slurm does not answer: {error}.") from error
    if done.returncode:
        raise SlurmError(f"Slurm's {command[0]} failed: {' '.join(done.stderr.split())}.")
    return done.stdout or done.stderr


def queue(names: Iterable[str]) -> list[Queued]:
    """This user's pending and running jobs of these names, oldest first."""
    selection = f"--user={getpass.getuser()}", f"--name={','.join(names)}", "--states=PD,CF,R,S,ST,CG,RQ,RH"
    lines = call("squeue", "--noheader", "--all", "--array", "--format=%i|%T|%r|%j", *selection).splitlines()
    return sorted((Queued(*line.split("|", 3)) for line in lines if line[:1].isdigit()), key=lambda job: job.number)


def cancel(jobs: Iterable[Queued]) -> None:
    if numbers := sorted({job.number for job in jobs}, reverse=True):  # a later job would start as an earlier one ends
        call("scancel", "--quiet", *map(str, numbers))


def node_address() -> str:
    """Where other nodes reach this one."""
    node = os.environ["SLURMD_NODENAME"]
    fields = dict(word.split("=", 1) for word in call("scontrol", "show", "node", node).split() if "=" in word)
    return fields.get("NodeAddr", node)
