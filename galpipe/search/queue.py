"""Handing out a study's trials, so that it ends with exactly the number asked for and none runs twice."""

import secrets
from collections import Counter
from dataclasses import dataclass
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from galpipe.campaign.progress import Tally
from galpipe.campaign.study import StudyPlan
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint
from galpipe.search.space import default_point
from galpipe.search.storage import Storage

RETRIES = 2
FAILURES_IN_A_ROW = 5


@dataclass(frozen=True)
class Wave:
    """The workers that one launch starts together. A wave starts only when the last has ended.

    So a trial that another wave left running is certainly dead, with no heartbeat or timeout to judge it by.
    """

    launch: str
    number: int
    trials: int  # to finish in each study
    paused: frozenset[str] = frozenset()  # earlier workers that stopped at their time limit

    @property
    def label(self) -> str:
        return f"{self.launch}/{self.number}"


def was_interrupted(trial: FrozenTrial) -> bool:
    """Optuna has one state for a trial that raised an error, and for one whose worker was stopped."""
    return trial.state == TrialState.FAIL and "error" not in trial.user_attrs


class Queue:
    """Every method may be repeated, as it is after an outage."""

    def __init__(self, storage: Storage, study: StudyPlan, wave: Wave) -> None:
        self.storage, self.study, self.wave = storage, study, wave
        self.search = storage.open(study.key)
        if study.spec.method.prunes:
            self.search.pruner = optuna.pruners.MedianPruner(n_startup_trials=5)
        else:
            self.search.pruner = optuna.pruners.NopPruner()

    def claim(self, worker: str) -> optuna.Trial | None:
        """The worker's own unfinished trial if it was requeued, else a retry or a new trial, while there is room."""
        with self.storage.lock(self.study.key):
            trials = self._reclaim()
            for trial in trials:
                if trial.state == TrialState.RUNNING and trial.user_attrs["worker"] == worker:
                    self._seed(trial.number)
                    return self._reopen(trial)
            tally = self._record(trials)
            if tally.finished + tally.running >= self.wave.trials:
                return None
            self._check_failures(trials)
            waiting = [trial.number for trial in trials if trial.state == TrialState.WAITING]
            self._seed(min(waiting, default=len(trials)))
            if not waiting:
                point, attributes = self._next(trials)
                self.search.enqueue_trial(point, attributes | {"shift": self.wave.label, "worker": worker})
            claimed = self.search.ask()
            if claimed.user_attrs.get("worker") != worker:  # queued by one that was then cut off
                claimed.set_user_attr("shift", self.wave.label)
                claimed.set_user_attr("worker", worker)
            self._record(self._trials())
            return claimed

    def claim_model(self, worker: str) -> bool:
        """Whether the study is full and this worker is the one to build its model."""
        with self.storage.lock(self.study.key):
            tally = self._record(self._trials())
            if tally.finished < self.wave.trials or tally.running:
                return False
            wave, builder = self.search.user_attrs.get("builder", ("", ""))
            if wave == self.wave.label:
                return bool(builder == worker)
            self.search.set_user_attr("builder", [self.wave.label, worker])
            return True

    def review(self) -> Tally:
        with self.storage.lock(self.study.key):
            trials = self._reclaim()
            tally = self._record(trials)
        if tally.finished < self.wave.trials:
            self._check_failures(trials)
        return tally

    def best_point(self) -> dict[str, Any]:
        complete = [trial for trial in self._trials() if trial.state == TrialState.COMPLETE]
        if not complete:
            raise GalpipeError(f"Every trial of {self.study.name} diverged. Launch again with more --trials.")
        return min(complete, key=lambda trial: trial.values).params

    def _trials(self) -> list[FrozenTrial]:
        return self.search.get_trials(deepcopy=False)

    def _reopen(self, trial: FrozenTrial) -> optuna.Trial:
        backend = self.storage.backend
        study_id = backend.get_study_id_from_name(self.study.key)
        return optuna.Trial(self.search, backend.get_trial_id_from_study_id_trial_number(study_id, trial.number))

    def _reclaim(self) -> list[FrozenTrial]:
        trials = self._trials()
        running = (trial for trial in trials if trial.state == TrialState.RUNNING)
        stale = [trial for trial in running if trial.user_attrs.get("shift") != self.wave.label]
        for trial in stale:
            attempts = [other for other in trials if other.user_attrs["origin"] == trial.user_attrs["origin"]]
            if trial.user_attrs["worker"] in self.wave.paused:  # no fault of the trial, however often
                self._reopen(trial).set_user_attr("paused", True)
            elif sum("paused" not in attempt.user_attrs for attempt in attempts) > RETRIES:
                error = f"it was interrupted {RETRIES + 1} times; is the worker out of memory or time?"
                self._reopen(trial).set_user_attr("error", error)
            self.search.tell(trial.number, state=TrialState.FAIL)
        return self._trials() if stale else trials

    def _next(self, trials: list[FrozenTrial]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The settings that are fixed in advance, and the trial's identity, which its retries share."""
        attempts = {
            trial.user_attrs["origin"]: trial for trial in sorted(trials, key=lambda t: t.user_attrs["attempt"])
        }
        for origin, trial in attempts.items():
            if was_interrupted(trial):
                point = trial.system_attrs.get("fixed_params", {}) | trial.params
                return point, {"origin": origin, "attempt": trial.user_attrs["attempt"] + 1}
        return {} if trials else default_point(self.study.spec), {"origin": secrets.token_hex(6), "attempt": 0}

    def _seed(self, number: int) -> None:
        """A sampler for each trial, since workers that shared a seed would draw the same settings."""
        seed = int(fingerprint(self.study.spec.seed, number), 16) % 2**32
        self.search.sampler = optuna.samplers.TPESampler(
            n_startup_trials=self.study.spec.method.random_trials, seed=seed
        )

    def _check_failures(self, trials: list[FrozenTrial]) -> None:
        ours = [trial for trial in trials if trial.user_attrs["shift"].startswith(f"{self.wave.launch}/")]
        judged = [trial for trial in ours if trial.state.is_finished() and not was_interrupted(trial)]
        errors = [trial.user_attrs.get("error") for trial in judged[-FAILURES_IN_A_ROW:]]
        if len(errors) == FAILURES_IN_A_ROW and all(errors):
            raise GalpipeError(
                f"{FAILURES_IN_A_ROW} trials of {self.study.name} failed in a row. The last: {errors[-1]}"
            )

    def _record(self, trials: list[FrozenTrial]) -> Tally:
        states = Counter(trial.state.name for trial in trials)
        best = min((trial.values[0] for trial in trials if trial.state == TrialState.COMPLETE), default=None)
        interrupted = sum(map(was_interrupted, trials))
        tally = Tally(
            self.study.key,
            self.storage.kind,
            complete=states["COMPLETE"],
            pruned=states["PRUNED"],
            failed=states["FAIL"] - interrupted,
            interrupted=interrupted,
            running=states["RUNNING"],
            best_value=best,
        )
        tally.write(self.study.work, self.study.name)
        return tally
