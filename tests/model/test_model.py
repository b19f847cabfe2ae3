import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import galpipe
from galpipe import GalpipeError, Model
from galpipe.catalog.mock import write_mock
from galpipe.catalog.properties import PROPERTIES
from galpipe.cli import app
from galpipe.dataset.galaxies import TrainingData, galaxies
from galpipe.dataset.task import Task
from galpipe.store.ingest import ingest
from galpipe.store.manifest import Manifest
from galpipe.store.request import Request
from tests.conftest import run

SPLIT = "0-199,200-229,230-329"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_mock(folder / "raw", 330)
    ingest(Request(folder / "raw", folder / "work", ["Astrid", "SIMBA"], (), [0]))
    return folder / "work"


@pytest.fixture(scope="module")
def model(store):
    return galpipe.train(store, "Astrid", given=["sigma_8"], split=SPLIT)


@pytest.fixture(scope="module")
def test(store):
    return galpipe.load(store, "Astrid", simulations=range(230, 330))


def chi2(rows, truth):
    return np.mean(((rows["Omega_m_mean"] - np.asarray(truth)) / rows["Omega_m_std"]) ** 2)


def test_error_bars_hold_and_few_galaxies_are_flagged(model, test):
    rows = model.predict(test)
    assert list(rows)[: len(test.columns) + 4] == [*test, "Omega_m_mean", "Omega_m_std", "outlier_score", "outlier"]
    assert 0.8 < chi2(rows, test["Omega_m"]) < 1.3 and rows["Omega_m_std"].mean() < 0.4 * test["Omega_m"].std()
    assert 0.003 < rows["outlier"].mean() < 0.025 and set(rows["reason"]) == {""}


def test_a_planted_oddity_is_flagged_and_named(model, test):
    rows = model.infer(test[:300].assign(Vmax=test["Vmax"] * 3))
    assert rows["outlier"].mean() > 0.95 and rows["odd_properties"].str.startswith("Vmax high").mean() > 0.9


def test_a_freak_galaxy_gets_a_sane_answer(model, test):
    rows = model.infer(test[:200].assign(Rt=0))
    assert rows["Omega_m_mean"].between(0.1, 0.5).all() and (rows["Omega_m_std"] > 0).all()


@pytest.mark.parametrize("size", [1, 10, 1000])
def test_combined_error_bars_hold(model, test, size):
    rows = model.combine(test.sample(frac=1, random_state=0).groupby("simulation").head(size), by="simulation")
    truth = rows["simulation"].map(test.groupby("simulation")["Omega_m"].first())
    assert 0.5 < chi2(rows, truth) < 1.6 and rows["in_distribution"].mean() > 0.9


def test_combining_beats_averaging_and_ignores_order(model, test):
    rows, shuffled = (model.combine(frame, by="simulation") for frame in (test, test.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(rows, shuffled.sort_values("simulation", ignore_index=True), rtol=1e-4)
    pieces = model.combine((test[start::3] for start in range(3)), by="simulation")
    pd.testing.assert_frame_equal(rows, pieces, rtol=1e-4)
    averaged = model.predict(test).groupby("simulation")[["Omega_m", "Omega_m_mean"]].mean().to_numpy()
    assert np.std(rows["Omega_m_mean"] - averaged[:, 0]) < np.std(averaged[:, 1] - averaged[:, 0])


def test_a_catalogs_size_is_no_sign_of_omega_m(model, test):
    shuffled = test.sample(frac=1, random_state=0).groupby("simulation")
    few, many = (model.combine(shuffled.head(size), by="simulation")["Omega_m_mean"].mean() for size in (15, 1000))
    assert few == pytest.approx(many, abs=0.004)


def test_foreign_and_selected_catalogs_get_no_tight_error_bar(model, test, store):
    foreign = galpipe.load(store, "SIMBA", simulations=range(20))
    large = test[test["simulation"].isin(test["simulation"].value_counts().index[:10])]
    for frame in (foreign, large[large.groupby("simulation")["Mstar"].rank(pct=True) > 0.9]):
        rows = model.combine(frame, by="simulation")
        assert not rows["in_distribution"].any() and rows["reason"].str.contains("unlike").all()
        assert (
            rows["Omega_m_std"].to_numpy() >= model.predict(frame).groupby("simulation")["Omega_m_std"].mean()
        ).all()


def test_rows_without_a_number_say_why(model, test):
    frame = test[:6].astype({"Zg": object})
    frame.loc[0, "Mstar"], frame.loc[1, "Vmax"], frame.loc[2, "SFR"], frame.loc[3, "sigma_8"] = 1e8, np.nan, -99, 5
    frame.loc[4, "Zg"] = "n/a"
    rows = model.predict(frame)
    for reason, words in zip(
        rows["reason"][:5],
        ["below", "Vmax is missing", "SFR is negative", "sigma_8 is outside", "Zg is missing"],
        strict=True,
    ):
        assert words in reason
    assert rows["Omega_m_mean"].isna().tolist() == [True] * 5 + [False] and rows["outlier"][:5].all()
    assert model.combine(frame)["n_galaxies"].tolist() == [1]
    nothing = model.combine(frame[:5])
    assert nothing["Omega_m_mean"].isna().all() and nothing["in_distribution"].tolist() == [False]
    assert model.predict(test[:0]).empty and model.combine(test[:0], by="simulation").empty


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("Mstar", np.log10),
        ("Mt", lambda m: m / 1e10),
        ("Mg", lambda m: m / 1e10),
        ("Zstar", np.log10),
        ("Vmax", np.log10),
        ("Rt", lambda r: r / 1e3),
    ],
)
def test_a_column_in_the_wrong_unit_is_refused_by_name(model, test, name, change):
    with pytest.raises(GalpipeError, match=f"Column {name} "):
        model.predict(test.assign(**{name: change(test[name])}))


def test_columns_match_in_any_case_and_order_and_given_values_stand_for_them(model, test):
    one = test[test["simulation"] == 230]
    shouted = one[list(PROPERTIES)[::-1]].rename(columns=str.upper)
    given = {"sigma_8": one["sigma_8"].iloc[0], "Omega_b": 0.049}
    pd.testing.assert_frame_equal(model.infer(shouted, given), model.infer(one))


@pytest.mark.parametrize(
    ("dropped", "given", "message"),
    [
        ("sigma_8", None, "needs sigma_8"),
        ("Vmax", None, "no column for Vmax"),
        ("sigma_8", {"sigma_8": 8}, "outside the model's range"),
        ("Omega_b", {"Omega_b": 0.03}, "not the model's fixed 0.049"),
        ("subhalo", {"h": 0.7}, "cannot be given h"),
        ("subhalo", {"sigma_8": 0.8}, "column differs"),
    ],
)
def test_what_the_model_cannot_answer_is_refused(model, test, dropped, given, message):
    with pytest.raises(GalpipeError, match=message):
        model.predict(test.drop(columns=dropped), given)


def test_another_redshift_is_refused_unless_forced(model, small_store):
    earlier = galpipe.load(small_store, "Astrid", z=1, simulations=[0])
    with pytest.raises(GalpipeError, match="holds only at z = 0"):
        model.predict(earlier)
    assert model.predict(earlier, force=True)["Omega_m_mean"].notna().all()


def test_a_saved_model_gives_the_same_answers(model, test, tmp_path):
    model.save(tmp_path / "model")
    loaded = Model.load(tmp_path / "model")
    assert loaded.card == model.card and loaded.card.trained_on == {"Astrid/LH": list(range(230))}
    pd.testing.assert_frame_equal(loaded.predict(test), model.predict(test))
    pd.testing.assert_frame_equal(loaded.combine(test, by="simulation"), model.combine(test, by="simulation"))


def test_a_damaged_or_newer_model_is_refused_by_name(model, tmp_path):
    model.save(path := tmp_path / "model")
    sound = path.read_bytes()
    with safe_open(path, "pt") as stored:
        save_file({}, tmp_path / "newer", stored.metadata() | {"galpipe_format": "99"})
    with pytest.raises(GalpipeError, match="newer has format 99"):
        Model.load(tmp_path / "newer")
    flipped = sound[:-9] + bytes([sound[-9] ^ 1]) + sound[-8:]
    for content in (
        b"",
        sound[: len(sound) // 2],
        flipped,
        sound.replace(b"500000000.0", b"100000000.0"),
        json.dumps({}).encode(),
    ):
        path.write_bytes(content)
        with pytest.raises(GalpipeError, match="model is damaged"):
            Model.load(path)


def test_noisy_training_gives_error_bars_that_hold_for_noisy_galaxies(store, model, test):
    noisy = galpipe.train(store, "Astrid", split=SPLIT, errors=dict.fromkeys(PROPERTIES, 0.1), floors={"SFR": 0.05})
    observed = galaxies(store, noisy.card.task, Manifest.read(store).find("Astrid"), "test")
    assert (
        0.8
        < chi2(noisy.predict(observed), observed["Omega_m"])
        < 1.25
        < chi2(model.predict(observed), observed["Omega_m"])
    )
    both = observed.merge(test, on=["simulation", "subhalo"], suffixes=("", "_true"))
    assert np.log10(both["Vmax"] / both["Vmax_true"]).std() == pytest.approx(0.1, rel=0.03)
    assert both["Mstar_true"].min() < noisy.card.mass_cut <= both["Mstar"].min()
    faint, absent = (noisy.infer(observed[:50].assign(SFR=rate)) for rate in (0.04, 0))
    pd.testing.assert_frame_equal(faint, absent)


def test_test_simulations_shape_nothing(small_raw, tmp_path):
    models = []
    for name in ("with", "without"):
        raw = shutil.copytree(
            small_raw, tmp_path / name, ignore=shutil.ignore_patterns("LH_3?" if name == "without" else "")
        )
        ingest(Request(raw, raw / "work", ["Astrid"], (), [0]))
        models.append(galpipe.train(raw / "work", "Astrid", split="0-24,25-29,30-39", epochs=0.3))
        models[-1].save(tmp_path / f"{name}.model")
    with safe_open(tmp_path / "with.model", "pt") as a, safe_open(tmp_path / "without.model", "pt") as b:
        assert all(torch.equal(a.get_tensor(name), b.get_tensor(name)) for name in list(a.keys()))


def test_balance_weights_simulations_equally_and_a_task_may_raise_the_cut(small_store):
    train = TrainingData.read(small_store, Task(suites=("Astrid", "SIMBA"), balance=True, mass_cut=2e9)).train
    weights = train.groupby("box")["weight"].sum()
    assert len(weights) == 72 and np.allclose(weights, weights.mean()) and 2e9 <= train["Mstar"].min() < 2.1e9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--parameters", "Omega_b"], "never varies"),
        (["--properties", "Mstar,Colour"], "unknown property 'Colour'"),
        (["--split", "0-20,20-29,30-39"], "overlap"),
        (["--split", "0-39,40-49,50-59"], "no galaxies on the valid side"),
        (["--mass-cut", "1e8"], "--mass-cut 1e+08"),
        (["--suite", "SIMBA", "--parameters", "A_SN1"], "different in each suite"),
    ],
)
def test_train_explains_a_task_that_cannot_be_done(small_store, options, message):
    with pytest.raises(GalpipeError, match=re.escape(message)):
        app(
            ["train", "--work", str(small_store), "--suite", "Astrid", "--out", "unused", *options],
            standalone_mode=False,
        )


def test_train_writes_exactly_the_path_given(small_store, tmp_path):
    options = "--recipe", "paper", "--epochs", 2, "--parameters", "Omega_m,sigma_8", "--properties", "Mstar,Vmax"
    output = run(
        "galpipe", "train", "--work", small_store, "--suite", "Astrid", "--out", tmp_path / "my model", *options
    )
    assert "SYNTHETIC" in output and "sigma_8: rmse" in output
    loaded = Model.load(tmp_path / "my model")
    assert loaded.card.properties == ("Mstar", "Vmax")
    assert "calibrate" in loaded.combine(galpipe.load(small_store, "Astrid", simulations=[5]))["reason"][0]
