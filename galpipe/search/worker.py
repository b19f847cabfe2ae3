"""A worker: it pulls trials until every study is full, and builds the model of each that it finishes."""

import logging
import time
from collections.abc import Callable
from functools import cached_property, partial

import optuna
import torch
from optuna.trial import TrialState

from galpipe.campaign.plan import Plan
from galpipe.campaign.study import StudyPlan
from galpipe.errors import explain
from galpipe.hardware import cores
from galpipe.model.training_set import TrainingSet
from galpipe.nn.device import is_gpu_fault, use_cores
from galpipe.nn.trainer import Diverged
from galpipe.search.final import build, runners_up
from galpipe.search.queue import Queue, Wave
from galpipe.search.space import suggest
from galpipe.search.storage import Storage, Unreachable

log = logging.getLogger(__name__)


def work(
    plan: Plan, storage: Storage, wave: Wave, name: str, index: int, device: torch.device, shared_cores: int = 0
) -> None:
    """`shared_cores` are those of all the workers on this machine. The last model's builder has them to itself."""
    torch.set_num_threads(cores())
    torch.set_flush_denormal(True)  # a trial whose weights decay towards zero would otherwise slow every product
    first = index % len(plan.studies)  # spread over the studies, each trial has more finished ones to learn from
    for study in plan.studies[first:] + plan.studies[:first]:
        Worker(study, storage, wave, name, device).run(shared_cores if len(plan.studies) == 1 else 0)


class Worker:
    def __init__(self, study: StudyPlan, storage: Storage, wave: Wave, name: str, device: torch.device) -> None:
        self.study, self.name, self.device, self.patiently = study, name, device, storage.patiently
        self.queue = self.patiently(partial(Queue, storage, study, wave))

    @cached_property
    def training_set(self) -> TrainingSet:
        return TrainingSet.of(self.study.data, self.device)

    def run(self, final_cores: int = 0) -> None:
        while trial := self.patiently(partial(self.queue.claim, self.name)):
            self.run_trial(trial, self.training_set)
        if self.patiently(partial(self.queue.claim_model, self.name)):
            point = self.patiently(self.queue.best_point)
            if not self.study.is_built(point):
                if final_cores:
                    use_cores(final_cores)
                others = runners_up(self.patiently(self.queue.search.get_trials), point)
                build(self.study, point, self.training_set, others)
                log.info("Built the model of %s", self.study.name)

    def run_trial(self, trial: optuna.Trial, training_set: TrainingSet) -> None:
        spec, checkpoint = self.study.spec, self.study.folder / f"trial-{trial.user_attrs['origin']}.checkpoint"
        settings = self.patiently(partial(suggest, trial, spec))
        value, state, notes = None, TrialState.COMPLETE, dict[str, object]()
        start, waits = time.perf_counter(), list[float]()
        try:
            trainer = training_set.trial(settings, spec.seed)
            value = trainer.run(self._reporter(trial, waits), checkpoint)
        except (Diverged, optuna.TrialPruned):
            state = TrialState.PRUNED
        except (Unreachable, torch.OutOfMemoryError):
            raise  # this worker's trouble, which would fail every trial that it went on to claim
        except Exception as error:
            if is_gpu_fault(error):
                raise
            log.exception("A trial of %s failed", self.study.name)
            state, notes = TrialState.FAIL, {"error": explain(error)}
        notes["training_seconds"] = time.perf_counter() - start - sum(waits)
        self.patiently(partial(self._finish, trial, value, state, notes))
        checkpoint.unlink(missing_ok=True)
        log.info("%s: a trial is %s with loss %s: %s", self.study.name, state.name.lower(), value, settings)

    def _reporter(self, trial: optuna.Trial, waits: list[float]) -> Callable[[int, float], None]:
        def report(lap: int, loss: float) -> None:
            start = time.perf_counter()
            self.patiently(partial(trial.report, loss, lap))
            prune = self.patiently(trial.should_prune)
            waits.append(time.perf_counter() - start)
            if prune:
                raise optuna.TrialPruned

        return report

    def _finish(self, trial: optuna.Trial, value: float | None, state: TrialState, notes: dict[str, object]) -> None:
        try:
            for name, note in notes.items():
                trial.set_user_attr(name, note)
        except optuna.exceptions.UpdateFinishedTrialError:
            return  # an outage lost only the answer to the last attempt
        self.queue.search.tell(trial, value, state, skip_if_finished=True)
