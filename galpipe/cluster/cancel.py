"""Ending a work folder's campaign, and no other."""

import time
from pathlib import Path

from galpipe.cluster import slurm
from galpipe.cluster.context import STAGES, Launch, Outcome, job_name
from galpipe.cluster.studies import archive


def cancel(work: Path) -> bool:
    """Whether there was anything to end. Returns once it has ended."""
    launch = Launch.last(work)
    if launch and not launch.on_slurm and not launch.ending and (launcher := launch.launcher.process()):
        launcher.terminate()
        while launch.launcher.process():
            time.sleep(0.1)
        return True

    def queued(*stages: str) -> list[slurm.Queued]:
        return slurm.queue(job_name(work, stage) for stage in stages) if slurm.installed() else []

    if not queued(*STAGES):
        return False
    slurm.cancel(queued(*STAGES[1:]))
    if launch and not launch.ending:
        archive(launch)
        launch.end(Outcome("cancelled", "Finished trials are kept: launch again to go on."))
    while jobs := queued(*STAGES):  # a review may have been submitting more
        slurm.cancel(job for job in jobs if job.state != "COMPLETING")
        time.sleep(1)
    return True
