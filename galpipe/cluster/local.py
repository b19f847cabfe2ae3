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

from galpipe.cluster.context import Launch, Outcome, Stage
from galpipe.cluster.review import shortfall
from galpipe.cluster.stages import RUN
from galpipe.cluster.studies import archive
from galpipe.errors import GalpipeError, explain
from galpipe.hardware import cores

MAX_DEFAULT_WORKERS = 8
NO_TIME_LIMIT = 10**7  # minutes


def default_workers() -> int:
    return min(cores(), MAX_DEFAULT_WORKERS)


def run_campaign(launch: Launch, with_ranking: bool, tick: Callable[[], None]) -> None:
    """Run to the end, calling `tick` while waiting. However it ends, the campaign's outcome says so."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        try:
            if launch.runs_database:
                from galpipe.cluster.postgres import Postgres

                stack.enter_context(Postgres(launch.work))
            stack.callback(archive, launch)
            jobs: list[submitit.Job[None]] = []
            stack.callback(_kill, jobs)
            _run_stages(launch, with_ranking, jobs, tick)
        except KeyboardInterrupt:
            launch.end(Outcome("cancelled", "The same command goes on from here."))
            raise
        except (GalpipeError, OSError) as error:
            launch.end(Outcome("failed", explain(error)))


def _run_stages(launch: Launch, with_ranking: bool, jobs: list[submitit.Job[None]], tick: Callable[[], None]) -> None:
    def start(name: str, number: int = 0, count: int = 1, threads: int = cores()) -> list[submitit.Job[None]]:
        executor = submitit.LocalExecutor(launch.logs / name)
        executor.update_parameters(timeout_min=NO_TIME_LIMIT, stderr_to_stdout=True)
        # Children inherit the ignoring, which leaves Ctrl-C to this process alone.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        for index in range(count):
            environment = {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": gpus[index % len(gpus)]}
            jobs.append(executor.submit(RUN, Stage(launch.work, name, number, index, environment)))
        signal.signal(signal.SIGINT, handler)
        return jobs[-count:]

    def wait(waited: Sequence[submitit.Job[None]]) -> None:
        while not all(job.done() for job in waited):
            tick()
            time.sleep(0.2)

    gpus, share = (launch.site.workers.gpus and _gpus()) or [""], max(1, cores() // launch.workers)
    if with_ranking:
        start("rank", threads=share)
    number = 0
    while missing := shortfall(launch, number):
        number += 1
        wait(start("workers", number, min(missing, launch.workers), max(share, cores() // missing)))
    wait(jobs)
    wait(start("report"))
    launch.end(Outcome("failed", "The report's job was killed. Launch again.", str(launch.logs / "report")))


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
