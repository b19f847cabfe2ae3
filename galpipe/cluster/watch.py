"""Progress on a terminal or in a log, while a campaign runs."""

import time
from typing import Self

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from galpipe.cluster.context import Launch
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.slurm import SlurmError
from galpipe.cluster.status import tallies
from galpipe.cluster.submit import abandon

TICK_SECONDS = 1.0
LINE_SECONDS = 15.0
QUEUE_SECONDS = 10.0  # Slurm's controller is shared


class Watch:
    """A bar for each study on a terminal, and otherwise an occasional line."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self._ticked = self._printed = 0.0  # when the tallies were last read, and a line last printed
        self._line = ""
        self._progress = Progress(
            TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        )
        self._progress.disable = not self._progress.console.is_terminal

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._progress.stop()

    def tick(self) -> None:
        if (now := time.monotonic()) < self._ticked + TICK_SECONDS:
            return
        self._ticked = now
        trials = self.launch.trials
        bars = {task.description: task.id for task in self._progress.tasks}
        finished = {name: min(tally.finished, trials) for name, tally in tallies(self.launch).items()}
        for name, count in finished.items():
            bar = bars[name] if name in bars else self._progress.add_task(name, total=trials)
            self._progress.update(bar, completed=count)
        # No total, since a study has no tally until it begins.
        full = sum(count == trials for count in finished.values())
        line = f"Trials finished: {sum(finished.values())}. Studies with all their trials: {full}."
        if self._progress.disable and finished and line != self._line and now > self._printed + LINE_SECONDS:
            print(line, flush=True)
            self._printed, self._line = now, line

    def wait(self, launch: Launch) -> Outcome:
        """Until the campaign has ended, and its last job has left the queue."""
        asked = -QUEUE_SECONDS
        while True:
            if launch.ending or not launch.on_slurm or time.monotonic() > asked + QUEUE_SECONDS:
                asked = time.monotonic()
                try:
                    if (outcome := launch.outcome()).state != "running":
                        if not (jobs := launch.jobs()):
                            return outcome
                        if any(job.blocking_key for job in jobs):
                            abandon(launch, outcome)
                except SlurmError as error:
                    print(error, "Still waiting.", flush=True)
            self.tick()
            time.sleep(TICK_SECONDS)
