"""A campaign on one machine, be it a laptop or the node of a single job: the same stages, as submitit's local jobs."""

import signal
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

import psutil
import submitit

from galpipe import paths
from galpipe.cluster.context import Launch, Launcher, Stage
from galpipe.cluster.outcome import PAUSED, Outcome
from galpipe.cluster.postgres import Postgres
from galpipe.cluster.review import gpu_faults, history, shortfall
from galpipe.cluster.studies import archive
from galpipe.errors import GalpipeError
from galpipe.hardware import cores, visible_gpus

MAX_DEFAULT_WORKERS = 8
NO_TIME_LIMIT = 10**7  # minutes
POLL_SECONDS = 0.2
HEARTBEAT_SECONDS = 5.0


def default_workers(cpus: int) -> int:
    return min(cpus, MAX_DEFAULT_WORKERS)


class Runner:
    """Starts each stage as a child process that calls `run`, and calls `tick` while it waits."""

    def __init__(self, launch: Launch, run: Callable[[Stage], None], tick: Callable[[], None] = lambda: None) -> None:
        self.launch, self.run, self.tick = launch, run, tick
        self.gpus = visible_gpus() if launch.site.workers.gpus else []
        # Use every GPU of the allocation: without --gres, the site file does not say how many there are.
        self.workers = max(launch.workers, len(self.gpus)) if launch.on_slurm else launch.workers
        self.jobs: list[submitit.Job[None]] = []
        self.wave = len(history(launch))  # above 0 in a job that goes on after a time limit
        self.last_workers: list[submitit.Job[None]] = []
        self.server: Postgres | None = None
        self.heartbeat, self.last_beat = paths.heartbeat(launch.work, launch.id), -HEARTBEAT_SECONDS

    def run_all(self, with_ranking: bool) -> None:
        """Run to the end, or raise. Either way no process is left."""
        with ExitStack() as stack:
            self._beat()
            stack.callback(self.heartbeat.unlink, missing_ok=True)
            if self.launch.runs_database:
                self.server = stack.enter_context(Postgres(self.launch.work))
            stack.callback(archive, self.launch)
            stack.callback(self._kill)
            self._run_stages(with_ranking)

    def _run_stages(self, with_ranking: bool) -> None:
        launch, share = self.launch, max(1, cores() // self.workers)
        if with_ranking:
            self._start("rank", threads=share)
        while missing := shortfall(launch, self.wave):
            self.wave += 1
            gpus, threads = self._working_gpus(), max(share, cores() // missing)
            self.last_workers.clear()
            for index in range(min(missing, self.workers)):
                self.last_workers.append(self._start("workers", threads, self.wave, index, gpus[index % len(gpus)]))
            self._wait(self.last_workers)
        self._wait(self.jobs)
        report = self._start("report", cores(), gpu=self._working_gpus()[0])
        self._wait([report])
        if not launch.ending:
            raise GalpipeError(f"There is no report. {Outcome.from_log(report.paths.stdout)}")

    def _working_gpus(self) -> list[str]:
        """The GPUs that have not failed. With none it gives "", which hides every GPU from a worker."""
        faults = gpu_faults(self.launch)
        working = [gpu for gpu in self.gpus if gpu not in faults]
        if faults and not working and self.launch.site.workers.needs_gpu:
            raise GalpipeError(f"The workers failed. {next(iter(faults.values()))}")
        return working or [""]

    def _start(self, name: str, threads: int, wave: int = 0, index: int = 0, gpu: str = "") -> submitit.Job[None]:
        executor = submitit.LocalExecutor(self.launch.logs / name)
        executor.update_parameters(timeout_min=NO_TIME_LIMIT, stderr_to_stdout=True)
        environment = {"OMP_NUM_THREADS": str(threads), "CUDA_VISIBLE_DEVICES": gpu}
        stage = Stage(self.launch.work, name, wave, index, environment, Launcher.this(), cores())
        # Children inherit the ignoring, which leaves Ctrl-C to this process alone.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        self.jobs.append(executor.submit(self.run, stage))
        signal.signal(signal.SIGINT, handler)
        return self.jobs[-1]

    def _wait(self, jobs: Sequence[submitit.Job[None]]) -> None:
        while not all(job.done() for job in jobs):
            if not paths.launch_record(self.launch.work).exists():
                raise GalpipeError(f"{self.launch.work} was moved or deleted while its campaign ran.")
            if (ending := self.launch.ending) and ending.state != "done":  # as by `galpipe cancel` on another machine
                raise GalpipeError(str(ending))
            if self.server:
                self.server.check()
            self._beat()
            self.tick()
            time.sleep(POLL_SECONDS)

    def _beat(self) -> None:
        """Show other machines that the campaign is alive."""
        if time.monotonic() > self.last_beat + HEARTBEAT_SECONDS:
            self.last_beat = time.monotonic()
            self.heartbeat.touch()

    def _kill(self) -> None:
        """Nothing is lost: every file is written atomically, and the trials go on from their checkpoints."""
        for job in self.jobs:
            with suppress(psutil.NoSuchProcess):
                if not job.done():
                    controller = psutil.Process(int(job.job_id))
                    for process in [*controller.children(recursive=True), controller]:
                        process.kill()
        if self.launch.on_slurm:  # at a time limit, or preempted: no fault of the workers
            outcomes = self.launch.outcomes("workers")
            for job in self.last_workers:
                if job.job_id not in outcomes or outcomes[job.job_id].state == "running":
                    self.launch.record("workers", self.wave, job.job_id, PAUSED._replace(log=str(job.paths.stdout)))
