"""What `train` can be asked for. All galaxies here are synthetic."""

import inspect

import numpy as np
import pandas as pd
import pytest
import torch

import galpipe
from galpipe import GalpipeError, Model
from galpipe.campaign.job import StudySpec
from galpipe.cli import train as commands
from galpipe.dataset.task import Task
from tests.conftest import run

QUICK = {"epochs": 0.3, "members": 2, "width": 32}
MOMENTS = ["Omega_m_mean", "Omega_m_std"]


def test_python_the_command_and_a_job_take_the_same_options():
    fields = set(Task.model_fields) - {"suites"}
    assert fields <= set(inspect.signature(galpipe.train).parameters) & set(StudySpec.model_fields)
    assert fields <= {name.rstrip("_") for name in inspect.signature(commands.train).parameters}
    assert [
        name for name in inspect.signature(galpipe.train).parameters if f"{name}:" not in galpipe.train.__doc__
    ] == []
    assert set(galpipe.__all__) <= set(dir(galpipe)) and all(hasattr(galpipe, name) for name in galpipe.__all__)


def test_the_callers_seed_and_threads_are_left_alone(small_store):
    threads = torch.get_num_threads()
    torch.set_num_threads(7)
    state = torch.manual_seed(5).get_state()
    with torch.no_grad():
        model = galpipe.train(small_store, "Astrid", depth=1, **QUICK)
    found = torch.get_num_threads()
    torch.set_num_threads(threads)
    assert found == 7 and torch.equal(torch.get_rng_state(), state)
    assert [tuple(weight.shape[::2]) for weight in model.inference.own.network.weights] == [(2, 32), (2, 4)]
    assert len(model.history) == 8 and model.history["validation_loss"].is_monotonic_decreasing


@pytest.mark.slow
def test_a_frame_trains_the_model_that_its_store_does_in_whatever_order_names_come(small_store):
    frame = galpipe.load(small_store, "Astrid")
    stored = galpipe.train(small_store, "Astrid", parameters="Omega_m,sigma_8", properties="Mstar,Vmax", **QUICK)
    in_memory = galpipe.train(frame, parameters="sigma_8,Omega_m", properties="Vmax,Mstar", **QUICK)
    for answer in (lambda model: model.predict(frame), lambda model: model.combine(frame, by="simulation")):
        pd.testing.assert_frame_equal(answer(in_memory), answer(stored), check_like=True)


@pytest.mark.slow
def test_a_signed_column_of_ones_own_is_learnt_from():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"simulation": np.arange(200).repeat(50), "Mstar": 10 ** rng.uniform(9, 10, 10_000)})
    frame["Omega_m"] = rng.uniform(0.1, 0.5, 200)[frame["simulation"]]
    frame["colour"] = frame["Omega_m"] - 0.3 + rng.normal(0, 0.02, 10_000)
    model = galpipe.train(frame, split="0-139,140-159,160-199")
    scores = galpipe.score(model, frame.query("simulation >= 160"), same_code=True).iloc[0]
    with pytest.raises(GalpipeError, match="160 of these simulations"):
        galpipe.score(model, frame)
    assert scores["rmse"] == pytest.approx(0.02, rel=0.15) and scores["chi2"] == pytest.approx(1, abs=0.3)


@pytest.mark.slow
def test_a_selection_is_trained_on_recorded_and_kept_to(small_store, tmp_path):
    options = "--properties", "Mstar,Vmax", "--select", "SFR>0,SFR/Mstar>1e-10", "--epochs", 0.3, "--members", 2
    said = run("galpipe", "train", "--work", small_store, "--suite", "Astrid", "--out", tmp_path / "model", *options)
    model, frame = Model.load(tmp_path / "model"), galpipe.load(small_store, "Astrid", split="test")
    rows, inside = model.predict(frame), frame["SFR"] / frame["Mstar"] > 1e-10
    assert "SFR/Mstar > 1e-10, " in said and f"{inside.sum():,} galaxies in 2 test simulations" in said
    assert 0 < inside.mean() < 1 and rows["Omega_m_mean"].notna().equals(inside)
    assert rows["reason"][~inside].str.contains("outside the model's selection").all()
    with pytest.raises(GalpipeError, match="Add a column for SFR"):
        model.predict(frame.drop(columns="SFR"))


@pytest.mark.slow
def test_one_model_covers_several_redshifts(small_store):
    model, only_now = (galpipe.train(small_store, "Astrid", z=z, members=2) for z in ([0, 1], 0))
    scores = galpipe.score(model, small_store)
    assert scores["dataset"].tolist() == ["Astrid LH z=0", "Astrid LH z=1"] and (scores["chi2"] < 2.5).all()
    earlier = galpipe.load(small_store, "Astrid", z=1, split="test")
    assert scores["rmse"][1] < 0.7 * galpipe.score(only_now.predict(earlier, force=True))["rmse"][0]

    table = pd.DataFrame(earlier.to_dict("list"))
    expected = model.predict(earlier, same_code=False)[MOMENTS]
    for rows in (model.predict(table.assign(z=1.0)), model.predict(table, {"z": 1})):
        pd.testing.assert_frame_equal(rows[MOMENTS], expected, rtol=1e-4)
    for source, given, message in [
        (table, {}, "needs z"),
        (table, {"z": 0.5}, "holds only"),
        (earlier, {"z": 0}, "states 1"),
    ]:
        with pytest.raises(GalpipeError, match=message):
            model.predict(source, given)


def test_score_refuses_simulations_that_trained_the_model(small_store):
    model = galpipe.train(small_store, "Astrid", split="0-19,20-24,25-39", properties="Mstar,Vmax", **QUICK)
    with pytest.raises(GalpipeError, match="trained the model"):
        galpipe.score(model, galpipe.load(small_store, "Astrid", split="test"))
    assert galpipe.score(model, small_store)["simulations"].tolist() == [15]
