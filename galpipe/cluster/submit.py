"""A campaign as a graph of Slurm jobs.

    ingest -> database
           -> workers -> review -> report
           -> rank ------------------^

A review that finds a shortfall puts more workers, and another review, ahead of the report.
"""

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from galpipe.cluster import slurm
from galpipe.cluster.campaign import Campaign, Outcome, job_name
from galpipe.cluster.stages import Stage
from galpipe.errors import GalpipeError

MAX_REQUEUES = 1000
SIGNAL_SECONDS = 90
MAX_DATABASE_RESTARTS = 5

Submit = Callable[[Campaign, Sequence[Stage], str], str]


def sbatch(campaign: Campaign, stages: Sequence[Stage], dependency: str) -> str:
    """Submit one job, or an array of several, and return its number."""
    executor = _executor(campaign, stages[0].name, dependency)
    try:
        with _outside_any_job():
            return executor.submit_array(stages)[0].job_id.partition("_")[0]
    except FailedJobError as error:
        raise GalpipeError(
            f"Slurm refused the {stages[0].name} job: {' '.join(str(error).split())}. "
            "Mend the partition, account or resources in the site file."
        ) from error


def script(campaign: Campaign, stages: Sequence[Stage], dependency: str) -> str:
    """What `sbatch` would submit."""
    from submitit.slurm.slurm import _make_sbatch_string

    folder, parameters = campaign.logs / stages[0].name, _parameters(campaign, stages[0].name, dependency)
    command = shlex.join([sys.executable, "-u", "-m", "submitit.core._submit", str(folder)])
    return _make_sbatch_string(command, folder, map_count=len(stages) if len(stages) > 1 else None, **parameters)


def submit_campaign(campaign: Campaign, ranks: bool, submit: Submit = sbatch, database: str = "") -> None:
    """`database` is a job that already serves the work folder, or soon will."""
    ingest = _after_any(campaign.after_ingest)
    if campaign.runs_database:
        # Behind a server that is there already, this one waits in case that ends first.
        started = submit(campaign, [Stage(campaign.work, "database")], _all("singleton", ingest))
        database = database or started
    followed = [_submit_round(campaign, 1, campaign.workers, _all(ingest, database and f"after:{database}"), submit)]
    if ranks:
        followed.append(submit(campaign, [Stage(campaign.work, "rank")], ingest))
    submit(campaign, [Stage(campaign.work, "report")], _after_any(followed))


def follow_workers(campaign: Campaign, number: int) -> None:
    """The review job."""
    from galpipe.cluster.review import shortfall

    if campaign.ending:
        return
    if campaign.runs_database and (database := _database_to_wait_for(campaign)):
        missing, dependency = campaign.workers, f"after:{database}"
    else:
        missing, dependency = shortfall(campaign, number), ""
    if missing:
        review = _submit_round(campaign, number + 1, min(missing, campaign.workers), dependency, sbatch)
        followed = _after_any([review, *(job.number for job in campaign.jobs("rank"))])
        for report in campaign.jobs("report"):
            slurm.call("scontrol", "update", f"JobId={report.id}", f"Dependency={followed}")


def abandon(campaign: Campaign, outcome: Outcome) -> None:
    """End the campaign and its jobs, but for the database's, which ends itself once it has archived the studies."""
    campaign.end(outcome)
    with suppress(slurm.SlurmError):
        others = [job for job in campaign.jobs() if job.id != os.environ.get("SLURM_JOB_ID")]
        serving = [job for job in campaign.jobs("database") if job.state == "RUNNING"]
        slurm.cancel(job for job in others if job not in serving)


def _database_to_wait_for(campaign: Campaign) -> str:
    """Nothing if the database job runs. Else its number, submitting a new one if it has died."""
    jobs = [job for job in campaign.jobs("database") if job.state != "COMPLETING"]
    if jobs:
        return "" if jobs[0].state == "RUNNING" else jobs[0].id
    outcomes = campaign.outcomes("database").values()
    if failures := [outcome for outcome in outcomes if outcome.state == "failed"][1:]:
        raise GalpipeError(f"The database failed. {failures[-1]}")
    if len(list((campaign.logs / "database").glob("*_submission.sh"))) > MAX_DATABASE_RESTARTS:
        raise GalpipeError(f"The database job keeps dying. See {campaign.logs / 'database'}.")
    return sbatch(campaign, [Stage(campaign.work, "database")], "singleton")


def _submit_round(campaign: Campaign, number: int, count: int, dependency: str, submit: Submit) -> str:
    workers = submit(campaign, [Stage(campaign.work, "workers", number, index) for index in range(count)], dependency)
    # Not afterok, which one failed task would leave pending for ever.
    return submit(campaign, [Stage(campaign.work, "review", number)], _after_any([workers]))


def _after_any(jobs: Iterable[object]) -> str:
    numbers = ":".join(map(str, jobs))
    return numbers and f"afterany:{numbers}"


def _all(*dependencies: str) -> str:
    return ",".join(filter(None, dependencies))


def _executor(campaign: Campaign, stage: str, dependency: str) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(campaign.logs / stage, max_num_timeout=MAX_REQUEUES)
    executor.update_parameters(**_parameters(campaign, stage, dependency))
    return executor


def _parameters(campaign: Campaign, stage: str, dependency: str) -> dict[str, Any]:
    site = campaign.site
    wanted = {"workers": site.workers, "database": site.database}.get(stage, site.post)
    overridden = {option.partition("-per-")[0] for option in wanted.sbatch}  # as mem-per-cpu does mem
    gpus = site.workers.gpus if stage == "workers" and not {"gres", "gpus"} & overridden else 0
    return {
        "job_name": job_name(campaign.work, stage),
        **{name: getattr(wanted, name) or getattr(site, name) for name in ("partition", "account", "qos")},
        "time": wanted.minutes,
        "ntasks_per_node": 1,
        "cpus_per_task": wanted.cpus,
        "mem": f"{round(1024 * wanted.memory_gb)}M" if wanted.memory_gb and "mem" not in overridden else None,
        "gres": f"gpu:{gpus}" if gpus else None,
        "dependency": dependency or None,
        "array_parallelism": site.workers.throttle or campaign.workers,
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
