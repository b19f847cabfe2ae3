"""What each job of a campaign does. Slurm and a laptop run the same functions."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress

import submitit

from galpipe.campaign.progress import Tally
from galpipe.cluster import slurm
from galpipe.cluster.context import Launch, Outcome, Stage
from galpipe.cluster.database import serve_in_job
from galpipe.cluster.review import follow_workers, is_complete
from galpipe.cluster.studies import plan_of, storage_of
from galpipe.cluster.submit import Submitter, abandon
from galpipe.errors import GalpipeError, explain


class _Resumable(submitit.helpers.Checkpointable):
    """At its time limit a job is requeued as it is: each stage resumes from what it has written."""

    def __call__(self, stage: Stage) -> None:
        run(stage)


RUN = _Resumable()


def run(stage: Stage) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and would train on after a scancel
    os.environ.update(stage.environment)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("submitit").propagate = False
    logging.getLogger("galpipe").setLevel(logging.INFO)
    launch, job = Launch.last(stage.work), submitit.JobEnvironment()
    assert launch
    if not launch.on_slurm:
        threading.Thread(target=_end_with_launcher, args=[launch], daemon=True).start()
    record, log = launch.logs / stage.name / f"{stage.wave}.{job.job_id}.json", str(job.paths.stdout)
    Outcome("running", log=log).write(record)
    try:
        _run(stage, launch, job.job_id)
    except Exception as error:
        logging.error(explain(error), exc_info=not isinstance(error, GalpipeError))
        failure = Outcome("failed", explain(error), log)
        failure.write(record)
        if stage.name in ("review", "report"):
            abandon(launch, failure)
        sys.exit(1)
    Outcome("done", log=log).write(record)


def _run(stage: Stage, launch: Launch, job: str) -> None:
    match stage.name:
        case "database":
            serve_in_job(launch.work)
        case "workers":
            run_worker(launch, stage.wave, job, stage.index)
        case "rank":
            from galpipe.analysis.ranking import rank_studies

            rank_studies(plan_of(launch))
        case "review":
            follow_workers(Submitter(launch, RUN), stage.wave)
        case "report":
            run_report(launch)


def run_worker(launch: Launch, number: int, job: str, index: int) -> None:
    from galpipe.nn.device import choose_device
    from galpipe.search.queue import Wave
    from galpipe.search.worker import work

    device = choose_device(launch.site.workers.needs_gpu)
    logging.getLogger(__name__).info("Training on %s", device)
    plan = plan_of(launch)
    work(plan, storage_of(launch), Wave(launch.id, number, launch.trials), job, index, device)
    tallies = Tally.read_all(launch.work)
    if launch.on_slurm and all(tallies[study.name].finished >= launch.trials for study in plan.studies):
        with suppress(slurm.SlurmError):  # tasks still in the queue would hold up the report, only to exit
            slurm.call("scancel", "--state=PENDING", job.partition("_")[0])


def run_report(launch: Launch) -> None:
    from galpipe.analysis.evaluate import evaluate
    from galpipe.analysis.ranking import rank_studies
    from galpipe.report.build import build_report

    if not is_complete(launch):
        raise GalpipeError("The search was cut off before its studies were full. Launch again to go on.")
    plan = plan_of(launch)
    rank_studies(plan)  # nothing to do, unless its own job was cut off
    evaluate(plan)
    launch.end(Outcome("done", f"The report is {build_report(launch.work)}"))


def _end_with_launcher(launch: Launch) -> None:
    """A worker that outlived a killed launcher would run its trial alongside the next launch's retry."""
    while launch.launcher.process():
        time.sleep(0.5)
    os._exit(1)
