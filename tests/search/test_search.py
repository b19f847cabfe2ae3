"""What a search does with its trials, and which settings its final model gets."""

from dataclasses import replace

import pytest
import torch
from optuna.trial import TrialState

import galpipe
from galpipe import Model
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.model.training_set import TrainingSet
from galpipe.nn.examples import Galaxies
from galpipe.nn.recipe import PAPER
from galpipe.nn.trainer import Trainer
from galpipe.search.final import build, mean_over_simulations
from galpipe.search.queue import Wave
from galpipe.search.storage import Journal
from galpipe.search.worker import Worker

CPU = torch.device("cpu")


def study_of(work, **settings):
    study = {"name": "a", "suites": ["Astrid"], "properties": ["Mstar", "Vmax", "Zstar"], "epochs": 0.2} | settings
    return Plan.make(work, JobFile.parse({"study": [study]}, "job")).studies[0]


def search(study, trials):
    Worker(study, Journal(study.work), Wave("launch", 1, trials), "worker", CPU).run()
    return Journal(study.work).trials(study.key)


@pytest.mark.slow
@pytest.mark.parametrize(("recipe", "pruned"), [("fast", [6, 8]), ("paper", [])])
def test_a_trial_that_lags_is_pruned_but_not_in_the_papers_recipe(work, monkeypatch, recipe, pruned):
    losses, run = iter([5, 4, 3, 2, 1, 0, 9, -1, 8]), Trainer.run

    def planted(trainer, report=None, resume=None):
        if not report:
            return run(trainer)
        loss = next(losses)
        for lap in range(trainer.laps):
            report(lap, loss)
        return loss

    monkeypatch.setattr(Trainer, "run", planted)
    trials = search(study_of(work, recipe=recipe, width=16, members=2), 9)
    assert [trial.number for trial in trials if trial.state == TrialState.PRUNED] == pruned


@pytest.mark.slow
def test_the_papers_recipe_is_searched_in_its_own_space_and_takes_the_best_trial(work):
    trials = search(study_of(work, recipe="paper", epochs=2, search={"width": [4, 64]}), 4)
    for trial in trials:
        assert trial.state == TrialState.COMPLETE and trial.params.keys() == PAPER.space.keys()
        assert trial.params["width"] <= 64 and 0.2 <= trial.params["dropout"] <= 0.8
    best, card = min(trials, key=lambda trial: trial.value), Model.load(work / "models/a.safetensors").card
    assert card.settings == replace(PAPER.defaults, epochs=2, **best.params)
    assert card.provenance["validation_loss"] == pytest.approx(best.value)


@pytest.mark.slow
@pytest.mark.parametrize(("default", "tuned", "origin"), [(1e-6, 1e-2, "the best trial"), (1e-2, 1e-6, "the default")])
def test_tuned_settings_are_used_only_if_they_win(work, default, tuned, origin):
    study = study_of(work, learning_rate=default, split="0-29,30-37,38-39")
    build(study, {"learning_rate": tuned}, TrainingSet.of(study.data, CPU))
    card = Model.load(study.model_paths[0]).card
    assert (card.provenance["settings_from"], card.settings.learning_rate) == (origin, 1e-2)
    assert (card.provenance["search_gain"]["low"] > 0) == (origin != "the default")
    reused = galpipe.train(work, "Astrid", properties="Mstar,Vmax", tuned="a", members=2)
    assert reused.card.settings == replace(card.settings, members=2)


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "origin", "members"), [(5e-2, "the best 2 trials", 6), (1e-7, "the best trial", 4)])
def test_the_next_best_trials_add_members_only_if_that_helps(work, rate, origin, members):
    study = study_of(work, learning_rate=1e-6, split="0-29,30-37,38-39")
    build(study, {"learning_rate": 2e-3}, TrainingSet.of(study.data, CPU), [{"learning_rate": rate}])
    card = Model.load(study.model_paths[0]).card
    assert (card.provenance["settings_from"], card.settings.members) == (origin, members)


def test_the_final_model_gets_the_cores_that_the_workers_shared(work, monkeypatch):
    threads, before = [], torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(8))
    monkeypatch.setattr("galpipe.search.worker.build", lambda *_: threads.append(torch.get_num_threads()))
    Worker(study_of(work, width=8), Journal(work), Wave("launch", 1, 1), "worker", CPU).run(final_cores=3)
    torch.set_num_threads(before)
    assert threads == [3]


def test_a_trial_never_trains_on_the_simulations_that_score_it(work):
    study = study_of(work, split="0-29,30-31,32-39")
    training_set = TrainingSet.of(study.data, CPU)
    trial = training_set.trial(replace(study.spec.settings, members=1, epochs=8), 0)
    trial.draw_batches(0)
    scored, drawn = set(trial.valid.y.flatten().tolist()), set(trial.train.y[trial.batches].flatten().tolist())
    assert (len(scored), len(drawn), scored & drawn) == (2 + 3, 27, set())


def test_a_gain_must_hold_across_simulations():
    simulation = torch.arange(4).repeat_interleave(100)
    valid = Galaxies(None, None, torch.ones(400), None, simulation, None)
    assert mean_over_simulations(torch.tensor([1.0, 1, 1, 0])[simulation], valid).is_clear
    assert not mean_over_simulations(torch.tensor([4.0, -1, -1, -1])[simulation], valid).is_clear
