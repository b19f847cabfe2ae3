"""The Slurm job that runs a work folder's PostgreSQL server for as long as a campaign needs it."""

import logging
import os
import signal
import sys
import time
from pathlib import Path

from galpipe.cluster import slurm
from galpipe.cluster.context import Launch, job_name
from galpipe.cluster.postgres import Postgres
from galpipe.cluster.studies import archive
from galpipe.errors import GalpipeError

POLL_SECONDS = 0.5
ARCHIVE_SECONDS = 20.0  # and between calls of squeue

log = logging.getLogger(__name__)


def serve_in_job(work: Path, ended: Launch | None = None) -> None:
    """Serve until the work folder's latest campaign, other than `ended`, is over."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    if not _my_turn(work) or _over(Launch.last(work), ended):
        return
    with Postgres(work, slurm.node_address()) as server:
        log.info("Serving on %s", server.address)
        looked = time.monotonic()
        while not _over(launch := Launch.last(work), ended):
            server.check()
            if launch and launch != ended and time.monotonic() > looked + ARCHIVE_SECONDS:
                archive(launch)
                if _abandoned(launch):
                    return
                looked = time.monotonic()
            time.sleep(POLL_SECONDS)
        assert launch
        archive(launch)


def serve_by_hand(work: Path) -> None:
    """For slurm/postgres.sh: take the name that the work folder's jobs share, and wait for its next campaign."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise GalpipeError("The database runs as a Slurm job: `sbatch slurm/postgres.sh`.")
    slurm.call("scontrol", "update", f"JobId={job}", f"JobName={job_name(work, 'database')}")
    signal.signal(signal.SIGUSR2, lambda *_: slurm.call("scontrol", "requeue", job))
    last = Launch.last(work)
    if last and last.runs_database and not last.on_slurm and not last.ending:
        raise GalpipeError(f"A local launch has the database of {work}. Let it end, or run it again to its end.")
    serve_in_job(work, last if last and last.outcome().state != "running" else None)


def _my_turn(work: Path) -> bool:
    """Slurm's singleton keeps two servers apart, but cannot know of a job that took the name after it started."""
    me = int(os.environ["SLURM_JOB_ID"])
    while others := [j for j in slurm.queue([job_name(work, "database")]) if j.number != me and j.state != "PENDING"]:
        if others[0].number < me and others[0].state == "RUNNING":
            log.info("Job %s serves %s already", others[0].id, work)
            return False
        time.sleep(5)
    return True


def _over(launch: Launch | None, ended: Launch | None) -> bool:
    return bool(launch and launch != ended and launch.ending)


def _abandoned(launch: Launch) -> bool:
    """Whether its jobs exited without recording a result. A launch that is still submitting has no report job yet."""
    try:
        return (launch.logs / "report").exists() and launch.outcome().state == "stopped"
    except slurm.SlurmError:
        return False  # the controller may be restarting
