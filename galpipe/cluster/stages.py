"""What each job of a campaign does. Slurm and a laptop run the same functions."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import submitit

from galpipe.campaign.progress import Tally
from galpipe.cluster import slurm
from galpipe.cluster.campaign import Campaign, Outcome
from galpipe.errors import GalpipeError, explain

if TYPE_CHECKING:
    from galpipe.campaign.plan import Plan
    from galpipe.search.storage import Storage


@dataclass(frozen=True)
class Stage:
    """One job. submitit pickles it into the log folder, so it holds nothing but where to look."""

    work: Path
    name: str
    round: int = 0
    index: int = 0
    environment: dict[str, str] = field(default_factory=dict)

    def checkpoint(self) -> submitit.helpers.DelayedSubmission:
        """At its time limit a job is requeued as it is: each stage resumes from what it has written."""
        return submitit.helpers.DelayedSubmission(self)

    def __call__(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it, and would train on after a scancel
        os.environ.update(self.environment)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("submitit").propagate = False
        logging.getLogger("galpipe").setLevel(logging.INFO)
        campaign, job = Campaign.last(self.work), submitit.JobEnvironment()
        assert campaign
        if not campaign.on_slurm:
            threading.Thread(target=_end_with_launcher, args=[campaign], daemon=True).start()
        record, log = campaign.logs / self.name / f"{self.round}.{job.job_id}.json", str(job.paths.stdout)
        Outcome("running", log=log).write(record)
        try:
            self._run(campaign, job.job_id)
        except Exception as error:
            logging.error(explain(error), exc_info=not isinstance(error, GalpipeError))
            failure = Outcome("failed", explain(error), log)
            failure.write(record)
            if self.name in ("review", "report"):
                from galpipe.cluster.submit import abandon

                abandon(campaign, failure)
            sys.exit(1)
        Outcome("done", log=log).write(record)

    def _run(self, campaign: Campaign, job: str) -> None:
        match self.name:
            case "database":
                from galpipe.cluster.database import serve_in_job

                serve_in_job(campaign.work)
            case "workers":
                run_worker(campaign, self.round, job, self.index)
            case "rank":
                from galpipe.analysis.ranking import rank_studies

                rank_studies(plan_of(campaign))
            case "review":
                from galpipe.cluster.submit import follow_workers

                follow_workers(campaign, self.round)
            case "report":
                run_report(campaign)


def plan_of(campaign: Campaign) -> "Plan":
    """Made when a job starts, since the ingest may still have been queued at the launch."""
    from galpipe.campaign.plan import Plan
    from galpipe.cluster.ingest import check_ingest

    check_ingest(campaign.work, campaign.after_ingest)
    plan = Plan.of_last_launch(campaign.work)
    plan.require_studies()
    return plan


def storage_of(campaign: Campaign, patience: float | None = None) -> "Storage":
    from galpipe.search.storage import Database, Journal

    if campaign.storage_kind == "journal":
        return Journal(campaign.work)
    return Database(
        campaign.work, campaign.external, campaign.site.database_wait_seconds if patience is None else patience
    )


def archive(campaign: Campaign) -> None:
    """Copy finished trials to the journal. If that fails, they wait in the server for the next launch."""

    storage, keys = storage_of(campaign, patience=0), [tally.name for tally in Tally.read_all(campaign.work).values()]
    try:
        storage.patiently(lambda: storage.archive(keys))
    except (GalpipeError, OSError) as error:
        logging.getLogger(__name__).info("Nothing was archived. %s", explain(error))


def run_worker(campaign: Campaign, number: int, job: str, index: int) -> None:
    from galpipe.nn.device import choose_device
    from galpipe.search.queue import Wave
    from galpipe.search.worker import work

    device = choose_device(campaign.site.workers.needs_gpu)
    logging.getLogger(__name__).info("Training on %s", device)
    plan = plan_of(campaign)
    work(plan, storage_of(campaign), Wave(campaign.id, number, campaign.trials), job, index, device)
    tallies = Tally.read_all(campaign.work)
    if campaign.on_slurm and all(tallies[study.name].finished >= campaign.trials for study in plan.studies):
        with suppress(slurm.SlurmError):  # tasks still in the queue would hold up the report, only to exit
            slurm.call("scancel", "--state=PENDING", job.partition("_")[0])


def run_report(campaign: Campaign) -> None:
    from galpipe.analysis.evaluate import evaluate
    from galpipe.analysis.ranking import rank_studies
    from galpipe.cluster.review import is_complete
    from galpipe.report.build import build_report

    if not is_complete(campaign):
        raise GalpipeError("The search was cut off before its studies were full. Launch again to go on.")
    plan = plan_of(campaign)
    rank_studies(plan)  # nothing to do, unless its own job was cut off
    evaluate(plan)
    campaign.end(Outcome("done", f"The report is {build_report(campaign.work)}"))


def _end_with_launcher(campaign: Campaign) -> None:
    """A worker that outlived a killed launcher would run its trial alongside the next launch's retry."""
    while campaign.launcher.process():
        time.sleep(0.5)
    os._exit(1)
