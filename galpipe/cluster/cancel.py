"""Ending a work folder's campaign, and no other."""

import time
from pathlib import Path

from galpipe import paths
from galpipe.cluster import slurm
from galpipe.cluster.context import WORKING_STAGES, Launch, job_name
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.site import from_environment
from galpipe.cluster.slurm import Slurm, SlurmError
from galpipe.cluster.studies import archive

CANCELLED = Outcome("cancelled", "Finished trials are kept: launch again to go on.")


def cancel(work: Path) -> bool:
    """Whether there was anything to end. Returns once it has ended."""
    launch = Launch.last(work)
    if launch and not launch.ending and launch.launcher_runs():
        launch.end(CANCELLED)  # a launcher on another machine polls for this
        if launcher := launch.launcher.process():
            launcher.terminate()
        while launch.launcher_runs():
            time.sleep(0.1)
        return True
    if launch and slurm.installed() and launch.jobs():
        launch.site.controller.cancel(launch.jobs(*WORKING_STAGES))
        if not launch.ending and launch.is_spread:
            archive(launch)
        launch.end(CANCELLED)
        launch.site.controller.cancel_all(launch.jobs)
        return True
    return end_server_by_hand(work, Slurm(from_environment().get("cluster")))


def end_server_by_hand(work: Path, controller: Slurm) -> bool:
    """End the job of slurm/postgres.sh. Slurm is asked only if the folder shows a server."""
    if not (slurm.installed() and paths.database_address(work).exists()):
        return False
    try:
        return controller.cancel_all(lambda: controller.queue([job_name(work, "database")]))
    except SlurmError:
        return False  # a server that still runs holds the data's lease, which keeps a second one out
