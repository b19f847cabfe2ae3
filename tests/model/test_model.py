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
from galpipe.catalog.properties import PROPERTIES
from galpipe.cli import app
from galpipe.dataset.galaxies import TrainingData, unseen_galaxies
from galpipe.dataset.sources import scope_of
from galpipe.model import file
from galpipe.store.ingest import ingest
from galpipe.store.request import Request
from tests.conftest import run
from tests.model.conftest import SPLIT, chi2

pytestmark = pytest.mark.slow


def test_error_bars_hold_and_few_galaxies_are_flagged(model, test):
    rows = model.predict(test)
    assert list(rows)[: len(test.columns) + 4] == [*test, "Omega_m_mean", "Omega_m_std", "outlier_score", "outlier"]
    assert 0.8 < chi2(rows, test["Omega_m"]) < 1.3 and rows["Omega_m_std"].mean() < 0.4 * test["Omega_m"].std()
    assert 0.003 < rows["outlier"].mean() < 0.025 and set(rows["reason"]) == {""}


def test_a_planted_oddity_is_flagged_and_named(model, test):
    rows = model.predict(test[:300].assign(Vmax=test["Vmax"] * 3))
    assert rows["outlier"].mean() > 0.95 and rows["odd_properties"].str.startswith("Vmax high").mean() > 0.9


def test_a_freak_galaxy_gets_a_sane_answer(model, test):
    freaks = test[:200].assign(Rt=np.where(np.arange(200) % 4, test["Rt"][:200], 1e-20))
    inference = model.inference
    values = torch.tensor(freaks[list(model.card.inputs)].to_numpy("f4"))
    for answer in (inference.own, inference.any_code):
        outputs = answer.through(values).outputs  # before anything is clamped
        assert outputs.abs().max() < 100
    assert model.predict(freaks)["outlier"][::4].all()


def test_the_share_flagged_is_about_even_in_mass(model, test):
    rows = model.predict(test)
    assert rows.groupby(pd.qcut(rows["Mstar"], [0, 0.5, 0.9, 0.97, 1]))["outlier"].mean().max() < 0.05


@pytest.mark.parametrize("size", [1, 10, 1000])
def test_combined_error_bars_hold(model, test, size):
    rows = model.combine(test.sample(frac=1, random_state=0).groupby("simulation").head(size), by="simulation")
    truth = rows["simulation"].map(test.groupby("simulation")["Omega_m"].first())
    assert 0.5 < chi2(rows, truth) < 1.6 and rows["in_distribution"].mean() > 0.9


def test_combining_beats_averaging_and_ignores_order(model, test):
    rows, shuffled = (model.combine(frame, by="simulation") for frame in (test, test.sample(frac=1, random_state=0)))
    pd.testing.assert_frame_equal(rows, shuffled.sort_values("simulation", ignore_index=True), rtol=1e-4)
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
        rows = model.combine(frame, by="simulation", same_code=True)
        assert not rows["in_distribution"].any() and rows["reason"].str.contains("unlike").all()
        assert (
            rows["Omega_m_std"].to_numpy()
            >= model.predict(frame, same_code=True).groupby("simulation")["Omega_m_std"].mean()
        ).all()


def test_rows_without_a_number_say_why(model, test):
    frame = test[:7].astype({"Zg": object})
    frame.loc[0, "Mstar"], frame.loc[1, "Vmax"], frame.loc[2, "SFR"], frame.loc[3, "sigma_8"] = 1e8, np.nan, -99, 5
    frame.loc[4, "Zg"], frame.loc[5, "Vmax"] = "n/a", 0
    rows = model.predict(frame)
    for reason, words in zip(
        rows["reason"][:6],
        ["below", "Vmax is missing", "SFR is negative", "sigma_8 is outside", "Zg is missing", "Vmax is zero"],
        strict=True,
    ):
        assert words in reason
    assert rows["Omega_m_mean"].isna().tolist() == [True] * 6 + [False] and rows["outlier"][:6].all()
    assert model.combine(frame)["n_galaxies"].tolist() == [1]
    nothing = model.combine(frame[:6])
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
        *((name, np.log10) for name in ("J", "V", "Rstar", "Rt", "Rmax")),
    ],
)
def test_a_column_in_the_wrong_unit_is_refused_by_name(model, test, name, change):
    with pytest.raises(GalpipeError, match=f"Column {name} "):
        model.predict(test.assign(**{name: change(test[name])}))


def test_columns_match_in_any_case_and_order_and_given_values_stand_for_them(model, test):
    one = test[test["simulation"] == 230]
    shouted = one[list(PROPERTIES)[::-1]].rename(columns=str.upper)
    given = {"sigma_8": one["sigma_8"].iloc[0], "Omega_b": 0.049}
    pd.testing.assert_frame_equal(model.predict(shouted, given).iloc[:, -6:], model.predict(one).iloc[:, -6:])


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
    for same_code in (True, False):
        pd.testing.assert_frame_equal(*(one.predict(test, same_code=same_code) for one in (loaded, model)))
        pd.testing.assert_frame_equal(
            *(one.combine(test, by="simulation", same_code=same_code) for one in (loaded, model))
        )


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


def test_a_model_that_lacks_any_one_tensor_is_refused_by_name(model, tmp_path):
    model.save(path := tmp_path / "model")
    with safe_open(path, "pt") as stored:
        header, tensors = stored.metadata(), {name: stored.get_tensor(name).clone() for name in list(stored.keys())}
    for lacking in tensors:
        rest = {name: tensor for name, tensor in tensors.items() if name != lacking}
        save_file(rest, path, header | {"sha256": file._checksum(header["card"], rest)})
        with pytest.raises(GalpipeError, match="model is damaged"):
            Model.load(path)


def test_noisy_training_gives_error_bars_that_hold_for_noisy_galaxies(store, model, test):
    noisy = galpipe.train(store, "Astrid", split=SPLIT, errors=dict.fromkeys(PROPERTIES, 0.1), floors={"SFR": 0.05})
    observed = unseen_galaxies(scope := scope_of(store, dict(noisy.card.task), "test"), scope.datasets[0])
    assert (
        0.8
        < chi2(noisy.predict(observed), observed["Omega_m"])
        < 1.25
        < chi2(model.predict(observed), observed["Omega_m"])
    )
    both = observed.merge(test, on=["simulation", "subhalo"], suffixes=("", "_true"))
    assert np.log10(both["Vmax"] / both["Vmax_true"]).std() == pytest.approx(0.1, rel=0.03)
    assert both["Mstar_true"].min() < noisy.card.mass_cut <= both["Mstar"].min()
    faint, absent = (noisy.predict(observed[:50].assign(SFR=rate)).drop(columns="SFR") for rate in (0.04, 0))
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
    train = TrainingData.read(
        scope_of(small_store, {"suites": "Astrid,SIMBA", "balance": True, "mass_cut": 2e9}, "")
    ).train
    weights = train.groupby("simulation_index")["weight"].sum()
    assert len(weights) == 72 and np.allclose(weights, weights.mean()) and 2e9 <= train["Mstar"].min() < 2.1e9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--parameters", "Omega_b"], "never varies"),
        (["--properties", "Mstar,Colour"], "unknown property 'Colour'"),
        (["--split", "0-20,20-29,30-39"], "overlap"),
        (["--split", "0-39,40-49,50-59"], "no galaxies in its valid split"),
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
