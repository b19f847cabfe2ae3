"""Before a launch: how many workers to ask for, and whether the campaign could run to its end."""

from pathlib import Path

from galpipe.campaign import cost
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.cluster import ingest_queue, local, requirements, scripts
from galpipe.cluster.admission import Admission
from galpipe.cluster.context import STAGES, Launch, job_name
from galpipe.cluster.ingest_queue import IngestJob
from galpipe.cluster.limits import Limits, Rules
from galpipe.cluster.site import Site
from galpipe.cluster.slurm import SlurmError
from galpipe.errors import GalpipeError
from galpipe.hardware import cores
from galpipe.search import server

SLURM_WORKERS = 16  # the most that are asked for by default


def other_jobs(work: Path, limits: Limits) -> list[Rules]:
    """The rules of each job that the user has in the queue, but for those that a launch in `work` would replace."""
    replaced = [job_name(work, stage) for stage in STAGES]
    return [
        limits.rules(job.partition, job.account, job.qos) for job in limits.slurm.queue() if job.name not in replaced
    ]


def checked(launch: Launch, asked: int | None, ingests: list[IngestJob]) -> Launch:
    """The launch, with no more workers by default than the cluster admits. Raises if it could not run."""
    site, workers = launch.site, launch.workers
    if launch.on_slurm:
        limits = Limits.ask(site.controller)
        workers = Admission(site, limits).workers(asked, workers, other_jobs(launch.work, limits), launch.runs_database)
        for found in ingests:
            ingest_queue.check_awaited(found.job, limits)
            scripts.check_settings_reach(found.script)
    requirements.check_torch(site)
    if launch.external:
        server.check(launch.work, external=True)
    elif launch.runs_database:
        requirements.find_postgres(site)
    if launch.on_slurm:
        ingest_queue.check_ended(site.controller, launch.work, ingests)
    return launch.model_copy(update={"workers": workers})


def useful_workers(site: Site, job: JobFile, plan: Plan | None, trials: int) -> int:
    """As many as the work would keep busy. There is no plan while the ingest is still in the queue."""
    if site.executor == "local":
        return local.default_workers(cores())
    if site.single_job:
        return site.workers.gpus or local.default_workers(site.workers.cpus)
    if plan:
        hours = [cost.core_hours(study, trials) for study in plan.studies]
    else:
        hours = [cost.typical_core_hours(spec, trials) for spec in job.studies]
    busy = cost.busy_workers(sum(hours), site.workers.cpus, has_gpu=site.workers.gpus > 0)
    return min(busy, trials * len(hours), SLURM_WORKERS)


def awaited_ingests(site: Site, work: Path) -> list[IngestJob]:
    try:
        return ingest_queue.awaited(site.controller, work) if site.executor == "slurm" else []
    except SlurmError as error:
        raise GalpipeError(
            f"{error} Nothing was started, as this may be a login node. Try again, or train on this machine with "
            "--site hpc/local.toml."
        ) from error
