"""A campaign as a graph of Slurm jobs.

    ingest -> database
           -> workers -> review -> report
           -> rank ------------------^

A review that finds a shortfall puts more workers, and another review, ahead of the report. With single_job, the graph
is `ingest -> campaign`, and that job starts the stages on its own node.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from galpipe.cluster.context import Launch, Stage
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.site import Options
from galpipe.cluster.slurm import SlurmError

# Slurm signals every process of a step, and PostgreSQL's take USR2 as an order to stop at once. So a job that holds a
# server has no step: Python replaces the batch script, and gets the signal alone.
HOLD_A_SERVER = ("database", "campaign")


class Submitter:
    """Submits a launch's jobs, each of which calls `run` with its stage."""

    def __init__(self, launch: Launch, run: Callable[[Stage], None]) -> None:
        self.launch, self.run = launch, run

    def submit(self, name: str, dependency: str = "", wave: int = 0, count: int = 1, avoid: Sequence[str] = ()) -> str:
        """Submit one job, or an array of several, to any node but those to `avoid`. Returns its number."""
        return self._send(self.launch.logs / name, name, dependency, wave, count, avoid).job_id.partition("_")[0]

    def submit_all(self, with_ranking: bool, database: str = "") -> None:
        """`database` is a job that already serves the work folder, or soon will."""
        launch = self.launch
        ingest = _after("afterok", launch.after_ingest)  # if one fails, Slurm cancels every job that names it
        if not launch.is_spread:
            for _ in range(1 + launch.site.spare_jobs):
                self.submit("campaign", _all("singleton", ingest))
            return
        if launch.runs_database:
            # Behind a server that is there already, this one waits in case that ends first.
            started = self.submit("database", _all("singleton", ingest))
            database = database or started
        workers = self.submit("workers", _all(ingest, database and f"after:{database}"), 1, launch.workers)
        followed = [self.submit("review", _all(ingest, after_any([workers])), 1)]
        if with_ranking:
            followed.append(self.submit("rank", ingest))
        self.submit("report", _all(ingest, after_any(followed)))

    def _send(
        self, folder: Path, name: str, dependency: str, wave: int, count: int, avoid: Sequence[str]
    ) -> submitit.Job[None]:
        launch = self.launch
        stages = [Stage(launch.work, name, wave, index) for index in range(count)]
        try:
            executor = submitit.SlurmExecutor(folder, python=_python(launch, name))
            executor.update_parameters(**_parameters(launch, name, dependency, avoid))
            with launch.site.controller.submitting():
                return executor.map_array(self.run, stages)[0]
        except (FailedJobError, FileNotFoundError, RuntimeError) as error:  # the last two, where Slurm is not installed
            raise SlurmError(f"Slurm refused the {name} job: {' '.join(str(error).split())}.") from error


def abandon(launch: Launch, outcome: Outcome) -> None:
    launch.end(outcome)
    cancel_others(launch)


def cancel_others(launch: Launch) -> None:
    """All jobs but this one and the database's, which ends itself once it has archived the studies."""
    with suppress(SlurmError):
        others = [job for job in launch.jobs() if job.id != os.environ.get("SLURM_JOB_ID")]
        serving = [job for job in others if job.name == launch.job_name("database") and job.state == "RUNNING"]
        launch.site.controller.cancel(job for job in others if job not in serving)


def after_any(jobs: Iterable[object]) -> str:
    """Not afterok, which one failed task of an array would leave pending for ever."""
    return _after("afterany", jobs)


def warning_signal(minutes: int) -> str:
    """Slurm may send it half a minute early, and a short job must still have time to work."""
    return f"USR2@{90 if minutes >= 5 else 20}"


def _after(kind: str, jobs: Iterable[object]) -> str:
    numbers = ":".join(map(str, jobs))
    return numbers and f"{kind}:{numbers}"


def _all(*dependencies: str) -> str:
    return ",".join(filter(None, dependencies))


def _python(launch: Launch, stage: str) -> str:
    return f"{'exec ' if stage in HOLD_A_SERVER else ''}{launch.site.python_command}"


def _parameters(launch: Launch, stage: str, dependency: str, avoid: Sequence[str]) -> dict[str, Any]:
    site, wanted = launch.site, launch.site.resources(stage)
    signal = f"{'B:' if stage in HOLD_A_SERVER else ''}{warning_signal(wanted.minutes)}"
    options: Options = {"export": "ALL", "requeue": True, "kill-on-invalid-dep": "yes", "signal": signal}
    options |= site.options(stage)
    if avoid:
        options["exclude"] = ",".join(filter(None, [str(options.get("exclude", "")), *avoid]))
    return {
        "job_name": launch.job_name(stage),
        "dependency": dependency or None,
        "array_parallelism": site.workers.throttle or launch.workers,
        "setup": list(site.setup),
        "use_srun": stage not in HOLD_A_SERVER,
        # srun inherits neither the CPUs (since 22.05) nor, where a site turns exports off, the environment.
        "srun_args": [f"--cpus-per-task={options['cpus-per-task']}", "--export=ALL", "--mpi=none"],
        "stderr_to_stdout": True,
        "wckey": None,  # some sites reject submitit's default
        "additional_parameters": options,
    }
