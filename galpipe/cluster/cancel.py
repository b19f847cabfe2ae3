"""Ending a work folder's campaign, and no other."""

import time
from pathlib import Path

from galpipe.cluster import slurm
from galpipe.cluster.campaign import STAGES, Campaign, Outcome, job_name
from galpipe.cluster.stages import archive


def cancel(work: Path) -> bool:
    """Whether there was anything to end. Returns once it has ended."""
    campaign = Campaign.last(work)
    if campaign and not campaign.on_slurm and not campaign.ending and (launcher := campaign.launcher.process()):
        launcher.terminate()
        while campaign.launcher.process():
            time.sleep(0.1)
        return True

    def queued(*stages: str) -> list[slurm.Queued]:
        return slurm.queue(job_name(work, stage) for stage in stages) if slurm.installed() else []

    if not queued(*STAGES):
        return False
    slurm.cancel(queued(*STAGES[1:]))
    if campaign and not campaign.ending:
        archive(campaign)
        campaign.end(Outcome("cancelled", "Finished trials are kept: launch again to go on."))
    while jobs := queued(*STAGES):  # a review may have been submitting more
        slurm.cancel(job for job in jobs if job.state != "COMPLETING")
        time.sleep(1)
    return True
