from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from optuna.trial import TrialState

from galpipe import GalpipeError, Model
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.nn.trainer import Diverged, Trainer
from galpipe.search.queue import Queue, Wave
from galpipe.search.space import default_point, suggest
from galpipe.search.storage import Journal
from galpipe.search.worker import Worker


@pytest.fixture
def study(work):
    return Plan.make(
        work, JobFile.parse({"study": [{"name": "a", "suites": ["Astrid"], "epochs": 0.2}]}, "job")
    ).studies[0]


def queue(study, number=1, trials=3):
    return Queue(Journal(study.work), study, Wave("launch", number, trials))


def worker(study, trials, launch="launch"):
    return Worker(study, Journal(study.work), Wave(launch, 1, trials), "worker", torch.device("cpu"))


@pytest.mark.slow
def test_many_workers_run_exactly_the_trials_asked_for(study):
    def pull(name):
        own = queue(study, trials=30)
        while trial := own.claim(str(name)):
            own.search.tell(trial, suggest(trial, study.spec).weight_decay)
        return own.claim_model(str(name))

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(pull, range(8))) == 1
    trials = queue(study).search.trials
    assert len(trials) == len({trial.value for trial in trials}) == 30
    assert trials[0].params == default_point(study.spec)


def test_an_interrupted_trial_is_retried_twice_and_then_replaced(study):
    points = [suggest(queue(study, number, trials=1).claim("worker"), study.spec) for number in range(1, 5)]
    assert points[0] == points[1] == points[2] != points[3]
    tally = queue(study, 5, trials=1).review()
    assert (tally.interrupted, tally.failed, tally.finished, tally.running) == (3, 1, 0, 0)


def test_a_trial_that_pauses_at_time_limits_is_never_given_up(study):
    waves = [Wave("launch", number, 1, paused=frozenset(["worker"])) for number in range(1, 6)]
    claims = [Queue(Journal(study.work), study, wave).claim("worker") for wave in waves]
    assert len({trial.user_attrs["origin"] for trial in claims}) == 1
    tally = Queue(Journal(study.work), study, waves[-1]).review()
    assert (tally.interrupted, tally.failed, tally.running) == (4, 0, 1)


def test_a_requeued_worker_goes_on_with_its_own_trial(study):
    assert [queue(study).claim(name).number for name in ("a", "b", "a")] == [0, 1, 0]


def test_a_claim_that_is_repeated_after_an_outage_draws_settings_of_its_own(study):
    claims = [queue(study, trials=9).claim(name) for name in ("default", "a", "a", "b")]
    assert suggest(claims[2], study.spec) != suggest(claims[3], study.spec)


def test_half_a_line_in_the_journal_loses_only_itself(study):
    first = queue(study)
    first.search.tell(first.claim("a"), 0.5)
    with Journal(study.work).path.open("a") as journal:
        journal.write('{"op_code": 4, "worker')
    second = queue(study)
    second.search.tell(second.claim("a"), 0.25)
    assert [trial.value for trial in queue(study).search.trials] == [0.5, 0.25]


@pytest.mark.parametrize("fault", [torch.AcceleratorError("ECC error"), RuntimeError("CUBLAS_STATUS_INTERNAL_ERROR")])
def test_a_broken_gpu_ends_its_worker_and_fails_no_trial(study, monkeypatch, fault):
    fail_with(monkeypatch, fault)
    with pytest.raises(type(fault)):
        worker(study, 3).run()
    assert [trial.state for trial in queue(study).search.trials] == [TrialState.RUNNING]


def fail_with(monkeypatch, error):
    def run(*arguments):
        raise error

    monkeypatch.setattr(Trainer, "run", run)


def test_a_diverged_trial_counts_as_pruned(study, monkeypatch):
    fail_with(monkeypatch, Diverged())
    with pytest.raises(GalpipeError, match="Every trial of a diverged"):
        worker(study, 3).run()
    assert [trial.state for trial in queue(study).search.trials] == [TrialState.PRUNED] * 3


@pytest.mark.slow
def test_five_failures_in_a_row_end_the_run_but_not_the_next_launch(study, monkeypatch):
    fail_with(monkeypatch, MemoryError("no room"))
    with pytest.raises(GalpipeError, match=r"5 trials of a failed in a row.*no room"):
        worker(study, 20).run()
    monkeypatch.undo()
    worker(study, 2, "next").run()
    tally = queue(study, trials=2).review()
    assert (tally.failed, tally.finished) == (5, 2)
    assert Model.load(study.work / "models/a.safetensors").card.provenance["study"] == study.key
