"""Going on after a job's time limit. Every stage resumes from what it has written."""

import logging
import os
import signal
import sys
from contextlib import suppress

from galpipe.cluster.context import LOG_SUFFIX, Stage
from galpipe.cluster.site import section
from galpipe.cluster.slurm import Slurm, SlurmError
from galpipe.cluster.submit import HOLD_A_SERVER, Submitter
from galpipe.errors import GalpipeError

MAX_RESTARTS = {"workers": 1000, "database": 1000, "post": 10}  # by the site file's section
LEFT_TO_OTHERS = ("workers", "rank")  # the review submits more workers, and the report finishes the ranking

log = logging.getLogger(__name__)


class TimeLimit(BaseException):
    """Not an Exception, so that no trial takes it for its own failure."""


def heed_signals(holds_a_server: bool) -> None:
    """Raise TimeLimit at Slurm's warning. At its SIGTERM, which submitit would ignore, end."""

    def warned(*_: object) -> None:
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        raise TimeLimit

    signal.signal(signal.SIGUSR2, warned)
    signal.signal(signal.SIGTERM, (lambda *_: sys.exit(1)) if holds_a_server else signal.SIG_DFL)


def requeue(slurm: Slurm) -> bool:
    try:
        slurm.call("scontrol", "requeue", _this_job())
    except SlurmError as error:
        log.info("The job is at its time limit, and cannot be requeued. %s", error)
        return False
    return True


def hand_over(submitter: Submitter, stage: Stage) -> None:
    """Requeue this job, or else see that another takes its place. Raises if the campaign cannot go on."""
    launch, table = submitter.launch, section(stage.name)
    remedy = f"Raise minutes under [{table}] in the site file, and launch again."
    predecessors = len(list((launch.logs / stage.name).glob(f"*{LOG_SUFFIX}"))) if stage.name != "workers" else 0
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) + predecessors > MAX_RESTARTS[table]:
        raise GalpipeError(f"The {stage.name} job keeps reaching its time limit. {remedy}")
    if requeue(launch.site.controller) or stage.name in LEFT_TO_OTHERS:
        return
    if stage.name in (*HOLD_A_SERVER, "report"):
        with suppress(SlurmError):
            if not any(job.state == "PENDING" for job in launch.jobs(stage.name)):
                submitter.submit(stage.name, "singleton")
            return
    if stage.name in HOLD_A_SERVER:
        keys = "Raise spare_jobs" if launch.site.single_job else "Set single_job = true and spare_jobs"
        remedy = f"Launch again to go on. {keys} in the site file to queue its successors in advance."
    raise GalpipeError(f"The {stage.name} job reached its time limit, and Slurm would not restart it. {remedy}")


def _this_job() -> str:
    """The last task of an array has the array's own number, and requeuing that would restart every task."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ["SLURM_JOB_ID"]
