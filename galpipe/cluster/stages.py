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
from galpipe.cluster.context import Launch, Launcher, Stage
from galpipe.cluster.database import serve_in_job
from galpipe.cluster.local import Runner
from galpipe.cluster.outcome import PAUSED, Outcome
from galpipe.cluster.postgres import CannotServe
from galpipe.cluster.probe import probe_node
from galpipe.cluster.review import follow_workers, is_complete, wave_of
from galpipe.cluster.slurm import SlurmError
from galpipe.cluster.studies import has_ranking, plan_of, storage_of
from galpipe.cluster.submit import HOLD_A_SERVER, Submitter, cancel_others
from galpipe.cluster.time_limit import TimeLimit, hand_over, heed_signals
from galpipe.errors import GalpipeError, explain
from galpipe.hardware import GpuFault
from galpipe.process import collect_garbage_seldom

ESSENTIAL = ("campaign", "review", "report")  # no other job makes up for these

log = logging.getLogger(__name__)


def run(stage: Stage) -> None:
    """The whole of one job: do the stage's work, and record how that went."""
    launch, job = _enter(stage), submitit.JobEnvironment()

    def record(outcome: Outcome) -> Outcome:
        outcome = outcome._replace(log=str(job.paths.stdout))
        launch.record(stage.name, stage.wave, job.job_id, outcome)
        return outcome

    try:
        try:
            record(Outcome("running"))
            _work(launch, stage, job.job_id)
            signal.signal(signal.SIGUSR2, signal.SIG_IGN)
            record(Outcome("done"))
        except TimeLimit:
            record(PAUSED)
            if not launch.ending:
                hand_over(Submitter(launch, run), stage)
    except Exception as error:
        log.error(explain(error), exc_info=not isinstance(error, GalpipeError))
        failure = record(Outcome("failed", explain(error), faulty_gpu=_gpu_of(launch, error)))
        if stage.name in ESSENTIAL or isinstance(error, CannotServe):
            launch.end(failure)
        if (launch.ending or not launch.logs.exists()) and not stage.parent:  # it has ended, or its folder is gone
            cancel_others(launch)
        sys.exit(1)


def _enter(stage: Stage) -> Launch:
    collect_garbage_seldom()
    os.environ.update(stage.environment)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("submitit").propagate = False
    logging.getLogger("galpipe").setLevel(logging.INFO)
    heed_signals(stage.name in HOLD_A_SERVER)
    if stage.parent:
        threading.Thread(target=_end_with, args=[stage.parent], daemon=True).start()
    if not (launch := Launch.last(stage.work)):
        sys.exit(f"{stage.work} was moved or deleted after the launch.")
    return launch


def _work(launch: Launch, stage: Stage, job: str) -> None:
    if launch.ending and stage.name != "database":  # which may have come to serve the next launch
        return
    match stage.name:
        case "campaign":
            Runner(launch, run).run_all(has_ranking(study.spec for study in plan_of(launch).studies))
            cancel_others(launch)  # the spare jobs
        case "database":
            serve_in_job(launch.work, launch.site)
        case "workers":
            _run_worker(launch, stage, job)
        case "rank":
            from galpipe.analysis.ranking import rank_studies

            rank_studies(plan_of(launch))
        case "review":
            follow_workers(Submitter(launch, run), stage.wave)
        case "report":
            _run_report(launch)
        case "probe":
            probe_node(launch)


def _run_worker(launch: Launch, stage: Stage, job: str) -> None:
    from galpipe.nn.device import choose_device, is_gpu_fault
    from galpipe.search.worker import work

    device = choose_device(launch.site.workers.needs_gpu)
    log.info("Training on %s", device)
    plan = plan_of(launch)
    try:
        work(plan, storage_of(launch), wave_of(launch, stage.wave), job, stage.index, device, stage.parent_cores)
    except RuntimeError as error:
        if is_gpu_fault(error):
            raise GpuFault(f"The worker's GPU failed: {str(error).splitlines()[0]}.") from error
        raise
    tallies = Tally.read_all(launch.work)
    if launch.is_spread and all(tallies[study.name].finished >= launch.trials for study in plan.studies):
        with suppress(SlurmError):  # tasks still in the queue would hold up the report, only to exit
            launch.site.controller.call("scancel", "--state=PENDING", job.partition("_")[0])


def _run_report(launch: Launch) -> None:
    from galpipe.analysis.evaluate import evaluate
    from galpipe.analysis.ranking import rank_studies
    from galpipe.report.build import build_report

    if not is_complete(launch):
        review = next(iter(launch.unrecorded("review").values()), "")
        raise GalpipeError(f"The search was cut off before its studies were full. Launch again to go on. {review}")
    plan = plan_of(launch)
    rank_studies(plan)  # nothing to do, unless its own job was cut off
    evaluate(plan)
    launch.end(Outcome("done", f"The report is {build_report(launch.work)}"))


def _gpu_of(launch: Launch, error: Exception) -> str:
    """What later workers should keep off. Slurm can exclude a node, but not one of its GPUs."""
    if not isinstance(error, GpuFault):
        return ""
    return os.environ.get("SLURMD_NODENAME" if launch.is_spread else "CUDA_VISIBLE_DEVICES", "")


def _end_with(parent: Launcher) -> None:
    """A worker that outlived a killed launcher would run its trial alongside the next launch's retry."""
    while parent.process():
        time.sleep(0.5)
    os._exit(1)
