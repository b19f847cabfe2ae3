"""A campaign on this machine: the same stages, as submitit's local jobs."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import psutil
import submitit

from galpipe.cluster.campaign import Campaign, Outcome
from galpipe.cluster.stages import Stage, archive
from galpipe.errors import GalpipeError, explain
from galpipe.hardware import cores

MAX_DEFAULT_WORKERS = 8
NO_TIME_LIMIT = 10**7  # minutes


def default_workers() -> int:
    return min(cores(), MAX_DEFAULT_WORKERS)


def run_campaign(campaign: Campaign, ranks: bool, tick: Callable[[], None]) -> None:
    """Run to the end, calling `tick` while waiting. However it ends, the campaign's outcome says so."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            if campaign.runs_database:
                from galpipe.cluster.postgres import Postgres

                stack.enter_context(Postgres(campaign.work))
            stack.callback(archive, campaign)
            jobs: list[submitit.Job[None]] = []
            stack.callback(_kill, jobs)
            _run_stages(campaign, ranks, jobs, tick)
        except KeyboardInterrupt:
            campaign.end(Outcome("cancelled", "The same command goes on from here."))
            raise
        except (GalpipeError, OSError) as error:
            campaign.end(Outcome("failed", explain(error)))


def _run_stages(campaign: Campaign, ranks: bool, jobs: list[submitit.Job[None]], tick: Callable[[], None]) -> None:
    from galpipe.cluster.review import shortfall

    def start(name: str, number: int = 0, count: int = 1, threads: int = cores()) -> list[submitit.Job[None]]:
        executor = submitit.LocalExecutor(campaign.logs / name)
        executor.update_parameters(timeout_min=NO_TIME_LIMIT, stderr_to_stdout=True)
        # Children inherit the ignoring, which leaves Ctrl-C to this process alone.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        for index in range(count):
            environment = {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]}
            jobs.append(executor.submit(Stage(campaign.work, name, number, index, environment)))
        signal.signal(signal.SIGINT, handler)
        return jobs[-count:]

    def wait(waited: Sequence[submitit.Job[None]]) -> None:
        while not all(job.done() for job in waited):
            tick()
            time.sleep(0.2)

    gpus, share = (campaign.site.workers.gpus and _gpus()) or [""], max(1, cores() // campaign.workers)
    if ranks:
        start("rank", threads=share)
    number = 0
    while missing := shortfall(campaign, number):
        number += 1
        wait(start("workers", number, min(missing, campaign.workers), max(share, cores() // missing)))
    wait(jobs)
    wait(start("report"))
    campaign.end(Outcome("failed", "The report's job was killed. Launch again.", str(campaign.logs / "report")))


def _gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"], capture_output=True, text=True
    )
    return [] if listing.returncode else listing.stdout.split()


def _kill(jobs: Sequence[submitit.Job[None]]) -> None:
    """Nothing is lost: every file is written atomically, and the next launch retries the trials."""
    for job in jobs:
        with suppress(psutil.NoSuchProcess):
            if not job.done():
                controller = psutil.Process(int(job.job_id))
                for process in [*controller.children(recursive=True), controller]:
                    process.kill()
