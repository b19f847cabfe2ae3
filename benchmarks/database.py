"""Whether PostgreSQL keeps up: 64 workers whose trials only sleep, but claim, report and finish as real ones do."""

import multiprocessing
import random
import time
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.harness import Bench, command
from benchmarks.search import prepare
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.campaign.study import StudyPlan
from galpipe.cluster.postgres import Postgres
from galpipe.search.queue import Queue, Wave
from galpipe.search.space import suggest
from galpipe.search.storage import Database, Journal

WORKERS, REPORTS = 64, 8
FORK = multiprocessing.get_context("fork")
BARRIER = FORK.Barrier(WORKERS)


def pull(study: StudyPlan, trials: int, seconds: float, name: int) -> list[tuple[float, float]]:
    """The start and end of each trial that this worker ran, the wait for it included."""
    queue, spans = Queue(Database(study.work, external=False, patience=60), study, Wave("b", 1, trials)), []
    BARRIER.wait()
    start = time.time()
    while trial := queue.claim(str(name)):
        suggest(trial, study.spec)
        for number in range(REPORTS):
            time.sleep(seconds / REPORTS)
            trial.report(random.random(), number)
            trial.should_prune()
        trial.set_user_attr("training_seconds", seconds)
        queue.search.tell(trial, random.random())
        spans.append((start, start := time.time()))
    return spans


def measure_real_workers(bench: Bench) -> None:
    (site := bench.scratch / "postgresql.toml").write_text('executor = "local"\n[workers]\nallow_cpu = true\n')
    work, launch = prepare(bench, "database", "epochs = 1", site)
    command(*launch, "--trials", 40)
    trials = Journal(work).trials(Plan.of_last_launch(work).studies[0].key)
    table = pd.DataFrame(
        trial.user_attrs | {"start": trial.datetime_start, "end": trial.datetime_complete} for trial in trials
    )
    workers, seconds = table.groupby("worker"), table["training_seconds"]
    share = seconds.sum() / (workers["end"].max() - workers["start"].min()).sum().total_seconds()
    bench.check(f"Real workers with trials of {seconds.mean():.1f} s: share of their time in training", share, low=0.9)


def measure(bench: Bench) -> None:
    measure_real_workers(bench)
    for trials, seconds in ((200, 0), (128, 30)):
        work, _ = prepare(bench, "database")
        [study] = Plan.make(work, JobFile.read(work / "job.toml")).studies
        assert study.key  # worked out once, before the workers fork
        with Postgres(work), FORK.Pool(WORKERS) as pool:
            spans = np.concatenate([s for s in pool.map(partial(pull, study, trials, seconds), range(WORKERS), 1) if s])
        assert len(spans) == trials
        if seconds:
            busy = seconds / np.diff(spans).mean()
            bench.record(f"{WORKERS} workers with trials of {seconds} s: share of their time in trials", f"{busy:.0%}")
        else:
            bench.record(f"{WORKERS} workers with empty trials", f"{trials / np.ptp(spans):.1f} trials a second")
