"""How a campaign or a job stands: as it recorded itself, or else as its log tells."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple, Self

from galpipe.files import read_json, write_json

FORMAT = 1
TAIL_BYTES, QUOTED_LINES = 8000, 2
RUN_STARTS = "Starting with JobEnvironment"  # submitit's first line; a requeued job adds to the same log

# What Slurm writes in a log as it ends the job.
SLURM_NOTES = {
    r"oom[-_ ]kill|Out Of Memory|[Ee]xceeded (job|step) memory": "It ran out of memory: raise memory_gb.",
    r"DUE TO TIME LIMIT": "It ran out of time: raise minutes.",
    r"DUE TO PREEMPTION": "It was preempted.",
    r"DUE TO NODE FAILURE": "Its node failed.",
    r"JOB \S+ ON \S+ CANCELLED AT \S+ \*": "It was cancelled.",  # a step is also cancelled when one of its tasks fails
}


class Outcome(NamedTuple):
    state: Literal["running", "done", "failed", "cancelled", "stopped"]
    cause: str = ""
    log: str = ""
    faulty_gpu: str = ""  # where a worker's GPU failed: a node in an array, and otherwise a device's number

    def write(self, path: Path) -> None:
        write_json(path, {name: value for name, value in self._asdict().items() if value}, FORMAT)

    @classmethod
    def read(cls, path: Path) -> Self | None:
        try:
            return cls(**read_json(path, FORMAT))
        except (FileNotFoundError, NotADirectoryError):
            return None

    @classmethod
    def from_log(cls, log: Path | str) -> Self:
        """The outcome of a job that ended without recording one."""
        return cls("stopped", f"The job exited without recording a result. {explain_log(Path(log))}", str(log))

    def __str__(self) -> str:
        return f"{self.cause} The log is {self.log}" if self.log else self.cause


PAUSED = Outcome("stopped", "It paused at its time limit.")


def explain_log(log: Path) -> str:
    """Why a job ended, from the last lines of its log."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            text = file.read().decode(errors="replace")
    except OSError:
        return "It has no log, so it never started."
    latest_run = text.rpartition(RUN_STARTS)[2]
    for note, meaning in SLURM_NOTES.items():
        if re.search(note, latest_run):
            return meaning
    lines = _relevant_lines(latest_run.partition("\n")[2] if RUN_STARTS in text else text)
    return f'Its log ends: "{" / ".join(lines)}".' if lines else "Its log is empty."


def _relevant_lines(text: str) -> list[str]:
    """galpipe's error if there is one. Else the program's last lines, and the first of the many that srun adds."""
    lines = [" ".join(line.split()) for line in text.splitlines() if line.strip()]
    if errors := [line.removeprefix("error: ") for line in lines if line.startswith("error: ")]:
        return errors[-1:]
    from_slurm = [line for line in lines if line.startswith(("srun:", "slurmstepd"))]
    return [line for line in lines if line not in from_slurm][-QUOTED_LINES:] + from_slurm[:1]
