"""Models that are trained like a table, and what any model does with errors and limits. The galaxies are synthetic."""

import numpy as np
import pandas as pd
import pytest

import galpipe
from galpipe import GalpipeError, Model
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from tests.conftest import run
from tests.model.conftest import SPLIT, chi2, combined

pytestmark = pytest.mark.slow
OWN = {"same_code": True}


def surveyed(galaxies, seed=0):
    """Star-forming and mostly massive, with errors that vary tenfold, and gaps. SFR has limits and normal errors."""
    rng = np.random.default_rng(seed)
    table = galaxies[(galaxies["SFR"] > 0) & (rng.random(len(galaxies)) < (galaxies["Mstar"] / 5e9) ** 0.5)]
    table = pd.DataFrame(table[["simulation", "Omega_m", "Mstar", "Vmax", "Zstar", "SFR"]].to_dict("list"))
    quality = 10 ** rng.uniform(-0.5, 0.5, len(table))
    for name, dex in {"Mstar": 0.05, "Vmax": 0.03, "Zstar": 0.05}.items():
        table[name], table[f"e_{name} [dex]"] = table[name] * 10 ** rng.normal(0, dex * quality), dex * quality
    table["SFR"], table["e_SFR"] = rng.normal(table["SFR"], 0.05 * quality), 0.05 * quality
    threshold = rng.lognormal(np.log(0.1), 0.5, len(table))
    table["l_SFR"], table["SFR"] = np.where(table["SFR"] < threshold, "<", ""), np.maximum(table["SFR"], threshold)
    for name in ("Vmax", "Zstar", "SFR"):
        table[name] = table[name].mask(rng.random(len(table)) < 0.25)
    return table.assign(quality=quality)


@pytest.fixture(scope="module")
def table(test):
    return surveyed(test)


@pytest.fixture(scope="module")
def alike(store, table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("like")
    table.to_parquet(folder / "survey.parquet")
    options = "--suite", "Astrid", "--split", SPLIT, "--like", folder / "survey.parquet", "--select", "SFR>0"
    said = run("galpipe", "train", "--work", store, *options, "--out", folder / "model")
    assert (
        said.count("times narrower than the prior") == 4 and str(folder).encode() not in (folder / "model").read_bytes()
    )
    return Model.load(folder / "model")


def test_every_kind_of_row_gets_an_error_bar_that_holds(alike, table):
    rows = alike.predict(table, **OWN)
    assert alike.card.properties == ("Mstar", "Vmax", "Zstar", "SFR") and rows["Omega_m_mean"].notna().mean() > 0.99
    kinds = {
        "precise": rows["quality"] < 0.5,
        "noisy": rows["quality"] > 2,
        "gap": rows["Vmax"].isna(),
        "limit": rows["l_SFR"] == "<",
    }
    for kind in kinds.values():
        assert 0.75 < chi2(rows[kind], rows["Omega_m"][kind]) < 1.3 and rows["outlier"][kind].mean() < 0.06
    widths = {name: rows["Omega_m_std"][kind].mean() for name, kind in kinds.items()}
    assert 1.15 * widths["precise"] < min(widths["noisy"], widths["gap"])


def test_a_surveys_depth_is_not_read_as_cosmology(alike, table):
    whole = combined(alike, table, **OWN)
    assert 0.4 < chi2(whole, whole["Omega_m"]) < 1.6 and whole["in_distribution"].mean() > 0.85
    shallow = table[np.random.default_rng(1).random(len(table)) < (table["Mstar"] / 2e10) ** 0.3]
    moved = combined(alike, shallow, **OWN).merge(whole, on="simulation").eval("Omega_m_mean_x - Omega_m_mean_y")
    assert abs(moved.mean()) < 0.4 * whole["Omega_m_std"].mean()


def test_a_limit_a_noisy_value_a_precise_one_and_a_negative_one_each_get_their_own_answer(alike):
    rates = {
        "SFR": [0.2, 0.2, 0.2, -0.01, 0.2],
        "e_SFR": [np.nan, 0.15, 0.02, 0.05, 50],
        "l_SFR": ["<", "", "", "", ""],
    }
    rows = alike.predict(pd.DataFrame({"Mstar": 2e9, "Vmax": 110, "Zstar": np.nan, **rates}))
    assert rows["Omega_m_mean"][:4].nunique() == 4 and "far larger than any in training" in rows["reason"][4]


def test_an_error_of_zero_is_an_unknown_one(alike, table):
    zero, unknown = (alike.predict(table[:50].assign(**{"e_Vmax [dex]": error})) for error in (0.0, np.nan))
    pd.testing.assert_series_equal(zero["Omega_m_std"], unknown["Omega_m_std"])


def test_a_table_at_another_redshift_is_refused_before_training(store, table):
    with pytest.raises(GalpipeError, match=r"is at z = 1\.00, not z = 0.*--z"):
        galpipe.train(store, "Astrid", like=table.assign(z=1.0))


def test_a_model_never_ignores_errors_or_limits(model, store, test):
    galaxies = test[:100]
    with pytest.raises(GalpipeError, match=r"Vmax has errors of about 0\.043 dex.*exact values.*--like"):
        model.predict(galaxies.assign(Vmax_err=0.1 * galaxies["Vmax"]))
    assert model.predict(galaxies.assign(l_Mt="<"))["reason"].str.contains("Mt is a limit.*--like").all()

    noisy = galpipe.train(
        store, "Astrid", properties="Mstar,SFR", errors={"Mstar": 0.1}, floors={"SFR": 0.1}, epochs=0.2
    )
    galaxies = galaxies.query("Mstar > 1e9")[:3].assign(SFR=[0, 0.05, 0.05], l_SFR=["", "<", "<"])
    rows = noisy.predict(galaxies.assign(**{"e_Mstar [dex]": [0.1, 0.1, 0.3]}))
    np.testing.assert_allclose(
        rows["Omega_m_mean"][:2], noisy.predict(galaxies.assign(SFR=0, l_SFR=""))["Omega_m_mean"][:2]
    )
    assert "larger than the model was trained with" in rows["reason"].iloc[2]
    with pytest.raises(GalpipeError, match="overconfident"):
        noisy.predict(galaxies.assign(**{"e_Mstar [dex]": 0.2}))


def test_a_surveys_own_systematics_widen_the_model_and_are_never_dropped(model, store, table, test):
    survey = {"Mstar": {"systematic": 0.2}}
    alike = galpipe.train(store, "Astrid", like=table, survey=survey, properties="Mstar,Vmax", epochs=0.2)
    assert alike.card.systematics["Mstar"] == pytest.approx(0.25)
    with pytest.raises(GalpipeError, match=r"Mstar has a systematic of 0\.2, but the model allows for only 0\.15"):
        model.predict(test[:5], survey=survey, same_code=False)


def test_a_job_takes_the_same_keys_and_follows_the_tables_content(small_store, table, tmp_path):
    (tmp_path / "job.toml").write_text('[[study]]\nname = "a"\nsuites = ["Astrid"]\nlike = "survey.csv"\n')
    keys = []
    for content in (table, table, table[:500]):
        content.to_csv(tmp_path / "survey.csv", index=False)
        keys.append(Plan.make(small_store, JobFile.read(tmp_path / "job.toml")).studies[0].key)
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(("name", "answers"), [("gaps.csv", 3), ("limits.csv", 4)])
def test_even_a_table_of_a_few_rows_can_be_trained_like(small_store, tmp_path, name, answers):
    (tmp_path / "gaps.csv").write_text("Mstar,Vmax,SFR\n1e9,90,\n2e9,,0.2\n,140,0.5\n")
    rows = ["<,0.2,", ",0.2,5", ",0.2,0.001", ",-0.01,0.05"]
    (tmp_path / "limits.csv").write_text("Mstar,Vmax,l_SFR,SFR,e_SFR\n" + "".join(f"2e9,110,{row}\n" for row in rows))
    model = galpipe.train(small_store, "Astrid", like=tmp_path / name, epochs=0.5, members=2)
    assert model.predict(tmp_path / name)["Omega_m_mean"].nunique() == answers
