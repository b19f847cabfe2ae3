"""The Slurm job that runs a work folder's PostgreSQL server for as long as a campaign needs it."""

import logging
import os
import re
import time
from pathlib import Path

from galpipe.cluster.addresses import addresses
from galpipe.cluster.context import Launch, job_name
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.postgres import Postgres
from galpipe.cluster.site import Site
from galpipe.cluster.slurm import Slurm, SlurmError, installed
from galpipe.cluster.studies import archive
from galpipe.cluster.submit import abandon
from galpipe.cluster.time_limit import TimeLimit, heed_signals, requeue
from galpipe.errors import GalpipeError, explain

POLL_SECONDS = 0.5
CHECK_SECONDS = 20.0  # between archives, and between calls of squeue
BLOCKING_CHECKS = 6  # in a row, since Slurm updates its reasons for pending only now and then
OWN_LIMITS = r"AssocMaxJobsLimit|QOSMax\w+PerUser(Limit)?"  # reasons for pending that the user's own jobs cause

log = logging.getLogger(__name__)


def serve_in_job(work: Path, site: Site, ended: Launch | None = None) -> None:
    """Serve until the work folder's latest launch, other than `ended`, is over."""
    if installed() and not _my_turn(work):  # a container may lack Slurm's commands
        return
    if (launch := _current(work, ended)) and launch.ending:
        return
    with Postgres(work, addresses(site.database.address)) as server:
        log.info("Serving on %s", server.address)
        checked, blocking = time.monotonic(), 0
        while True:
            time.sleep(POLL_SECONDS)
            try:
                server.check()
                if not (launch := _current(work, ended)):
                    continue
                if launch.ending:
                    archive(launch)
                    return
                if time.monotonic() > checked + CHECK_SECONDS:
                    checked = time.monotonic()
                    archive(launch)
                    blocking = _end_if_stuck(launch, blocking)
            except (OSError, SlurmError) as error:  # shared file systems and Slurm's controller fail now and then
                log.info("%s Still serving.", explain(error))


def serve_by_hand(work: Path, site: Site) -> None:
    """For slurm/postgres.sh: take the name that the work folder's jobs share, and wait for its next campaign."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise GalpipeError("The database runs as a Slurm job: `sbatch slurm/postgres.sh`.")
    Slurm().call("scontrol", "update", f"JobId={job}", f"JobName={job_name(work, 'database')}")
    last = Launch.last(work)
    running = last is not None and last.outcome().state == "running"
    if last and running and last.runs_database and not last.is_spread:
        raise GalpipeError(f"A launch runs the database of {work} itself. Let it end, or run `galpipe cancel`.")
    heed_signals(holds_a_server=True)
    try:
        serve_in_job(work, site, None if running else last)
    except TimeLimit:
        requeue(Slurm())  # or else the job that a launch has queued behind this one takes over


def _my_turn(work: Path) -> bool:
    """Slurm's singleton keeps two servers apart, but cannot know of a job that took the name after it started."""
    me, names = int(os.environ["SLURM_JOB_ID"]), [job_name(work, "database")]
    while others := [job for job in Slurm().queue(names) if job.number != me and job.state != "PENDING"]:
        if others[0].number < me and others[0].state == "RUNNING":
            log.info("Job %s serves %s already", others[0].id, work)
            return False
        time.sleep(5)
    return True


def _current(work: Path, ended: Launch | None) -> Launch | None:
    launch = Launch.last(work)
    return None if launch == ended else launch


def _end_if_stuck(launch: Launch, blocking: int) -> int:
    """End a campaign that cannot go on. `blocking` counts the checks in a row at which this job kept the others
    pending, and is returned with this one added.
    """
    is_submitted = any((launch.logs / last_stage).exists() for last_stage in ("report", "probe"))
    if not (is_submitted and installed()):
        return 0
    if (outcome := launch.outcome()).state != "running":
        abandon(launch, outcome)
        return 0
    alone = sum(job.state != "PENDING" for job in launch.site.controller.queue()) == 1
    reasons = [job.reason for job in launch.jobs() if alone and re.fullmatch(OWN_LIMITS, job.reason)]
    if reasons and blocking >= BLOCKING_CHECKS:
        cause = f"No job can start beside the database's ({reasons[0]}). Set single_job = true in the site file."
        abandon(launch, Outcome("failed", cause))
    return blocking + 1 if reasons else 0
