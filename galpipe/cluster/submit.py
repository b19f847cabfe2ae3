"""A campaign as a graph of Slurm jobs.

    ingest -> database
           -> workers -> review -> report
           -> rank ------------------^

A review that finds a shortfall puts more workers, and another review, ahead of the report.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from galpipe.cluster import slurm
from galpipe.cluster.context import Launch, Outcome, Stage, job_name
from galpipe.errors import GalpipeError

MAX_REQUEUES = 1000
SIGNAL_SECONDS = 90


class Submitter:
    """Submits a launch's jobs, each of which calls `run` with its stage."""

    def __init__(self, launch: Launch, run: Callable[[Stage], None]) -> None:
        self.launch, self.run = launch, run

    def submit(self, name: str, dependency: str = "", wave: int = 0, count: int = 1) -> str:
        """Submit one job, or an array of several, and return its number."""
        executor = _executor(self.launch, name, dependency)
        stages = [Stage(self.launch.work, name, wave, index) for index in range(count)]
        try:
            with _outside_any_job():
                return executor.map_array(self.run, stages)[0].job_id.partition("_")[0]
        except FailedJobError as error:
            raise GalpipeError(
                f"Slurm refused the {name} job: {' '.join(str(error).split())}. "
                "Fix the partition, account or resources in the site file."
            ) from error

    def submit_all(self, with_ranking: bool, database: str = "") -> None:
        """`database` is a job that already serves the work folder, or soon will."""
        ingest = after_any(self.launch.after_ingest)
        if self.launch.runs_database:
            # Behind a server that is there already, this one waits in case that ends first.
            started = self.submit("database", _all("singleton", ingest))
            database = database or started
        followed = [self.submit_wave(1, self.launch.workers, _all(ingest, database and f"after:{database}"))]
        if with_ranking:
            followed.append(self.submit("rank", ingest))
        self.submit("report", after_any(followed))

    def submit_wave(self, wave: int, count: int, dependency: str) -> str:
        """Workers and their review, whose number is returned."""
        workers = self.submit("workers", dependency, wave, count)
        # Not afterok, which one failed task would leave pending for ever.
        return self.submit("review", after_any([workers]), wave)


class Rehearsal(Submitter):
    """Collects the scripts that a Submitter would send."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.scripts = launch, list[str]()

    def submit(self, name: str, dependency: str = "", wave: int = 0, count: int = 1) -> str:
        self.scripts.append(f"# ---- {name} ----\n{script(self.launch, name, dependency, count)}")
        return name.upper()


def script(launch: Launch, stage: str, dependency: str = "", count: int = 1) -> str:
    """What submitit would send. It has no public way to tell, so pyproject.toml bounds its version."""
    from submitit.slurm.slurm import _make_sbatch_string

    folder, parameters = launch.logs / stage, _parameters(launch, stage, dependency)
    command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
    return _make_sbatch_string(command, folder, map_count=count if count > 1 else None, **parameters)


def abandon(launch: Launch, outcome: Outcome) -> None:
    """End the campaign and its jobs, but for the database's, which ends itself once it has archived the studies."""
    launch.end(outcome)
    with suppress(slurm.SlurmError):
        others = [job for job in launch.jobs() if job.id != os.environ.get("SLURM_JOB_ID")]
        serving = [job for job in launch.jobs("database") if job.state == "RUNNING"]
        slurm.cancel(job for job in others if job not in serving)


def after_any(jobs: Iterable[object]) -> str:
    numbers = ":".join(map(str, jobs))
    return numbers and f"afterany:{numbers}"


def _all(*dependencies: str) -> str:
    return ",".join(filter(None, dependencies))


def _executor(launch: Launch, stage: str, dependency: str) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(launch.logs / stage, max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(**_parameters(launch, stage, dependency))
    return executor


def _parameters(launch: Launch, stage: str, dependency: str) -> dict[str, Any]:
    site = launch.site
    wanted = {"workers": site.workers, "database": site.database}.get(stage, site.post)
    overridden = {option.partition("-per-")[0] for option in wanted.sbatch}  # as mem-per-cpu does mem
    gpus = site.workers.gpus if stage == "workers" and not {"gres", "gpus"} & overridden else 0
    return {
        "job_name": job_name(launch.work, stage),
        **{name: getattr(wanted, name) or getattr(site, name) for name in ("partition", "account", "qos")},
        "time": wanted.minutes,
        "ntasks_per_node": 1,
        "cpus_per_task": wanted.cpus,
        "mem": f"{round(1024 * wanted.memory_gb)}M" if wanted.memory_gb and "mem" not in overridden else None,
        "gres": f"gpu:{gpus}" if gpus else None,
        "dependency": dependency or None,
        "array_parallelism": site.workers.throttle or launch.workers,
        "signal_delay_s": SIGNAL_SECONDS,
        "setup": list(site.setup),
        "srun_args": [f"--cpus-per-task={wanted.cpus}", "--mpi=none"],  # since 22.05, srun does not inherit the first
        "stderr_to_stdout": True,
        "wckey": None,  # some sites reject submitit's default
        "additional_parameters": {"requeue": True, **wanted.sbatch},
    }


@contextmanager
def _outside_any_job() -> Iterator[None]:
    """Hide the submitting job's variables, but not the user's own settings of Slurm."""
    kept = {name: value for name, value in os.environ.items() if name.startswith(("SLURM_CONF", "SBATCH_"))}
    with submitit.helpers.clean_env(["CUDA_VISIBLE_DEVICES"]):
        os.environ.update(kept)
        yield
