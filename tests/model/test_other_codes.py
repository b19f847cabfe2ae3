"""The default answer, catalogs that are not what they seem, and adaptation. All galaxies here are synthetic."""

import numpy as np
import pandas as pd
import pytest

import galpipe
from galpipe import GalpipeError, Model
from tests.conftest import run
from tests.model.conftest import SPLIT, chi2, combined

pytestmark = pytest.mark.slow
CARRY_H = ["Mg", "MBH", "Mstar", "Mt", "J", "Rstar", "Rt", "Rmax"]
MOMENTS = ["Omega_m_mean", "Omega_m_std"]


def shifted(galaxies, factors):
    """As a table from elsewhere: nothing says where it is from."""
    table = galaxies.assign(**{name: galaxies[name] * factor for name, factor in factors.items()})
    table.attrs = {}
    return table


def rmse(rows):
    return np.sqrt(np.mean((rows["Omega_m_mean"] - rows["Omega_m"]) ** 2))


@pytest.mark.parametrize("factors", [dict.fromkeys(CARRY_H, 1 / 0.6711), {"Mstar": 10**0.2}, {"Vmax": 1.2}])
def test_the_default_error_bar_covers_a_shared_shift(model, test, factors):
    table = shifted(test, factors)
    rows, catalogs = model.predict(table), combined(model, table)
    assert chi2(rows, table["Omega_m"]) < 2 and chi2(catalogs, catalogs["Omega_m"]) < 3
    assert rows["Omega_m_std"].mean() < 0.7 * test["Omega_m"].std() and not rows.attrs["same_code"]


def test_the_papers_error_bar_does_not(model, test):
    assert chi2(model.predict(shifted(test, {"Vmax": 1.2}), same_code=True), test["Omega_m"]) > 2


def test_a_catalog_beyond_the_shifts_is_marked_and_still_covered(model, test):
    catalogs = combined(model, shifted(test, {"Vmax": 3, "Zstar": 1 / 4, "Rstar": 3}))
    assert catalogs["in_distribution"].mean() < 0.1
    assert (abs(catalogs["Omega_m_mean"] - catalogs["Omega_m"]) < 3 * catalogs["Omega_m_std"]).mean() >= 0.95


def test_a_users_own_sizes_set_the_width(store, test):
    task = {"properties": "Mstar,Vmax,Zstar", "split": SPLIT, "members": 2}
    sizes = [dict.fromkeys(["Mstar", "Vmax", "Zstar", "h"], size) for size in (0, 0.3)]
    none, large = (galpipe.train(store, "Astrid", systematics=size, **task) for size in sizes)
    narrow, wide = (one.predict(test, same_code=False)["Omega_m_std"].mean() for one in (none, large))
    assert narrow == pytest.approx(none.predict(test)["Omega_m_std"].mean(), rel=0.2) and wide > 1.3 * narrow


@pytest.mark.parametrize("same_code", [True, False])
def test_one_galaxy_combined_is_that_galaxy_predicted(model, test, same_code):
    galaxies = test[::97].assign(row=lambda frame: frame.index)
    alone, rows = model.combine(galaxies, by="row", same_code=same_code), model.predict(galaxies, same_code=same_code)
    np.testing.assert_allclose(alone[MOMENTS], rows[MOMENTS], rtol=1e-3)


def test_repeated_rows_count_once(model, test, capsys):
    few = test[:5]
    once, joined = model.combine(few), model.combine(pd.concat([few] * 40).assign(band=range(200)))
    pd.testing.assert_frame_equal(once.drop(columns="reason"), joined.drop(columns="reason"))
    assert "195 rows repeat others" in capsys.readouterr().out


@pytest.mark.parametrize("column", ["simulation", "file", "sigma_8"])
def test_a_catalog_that_is_plainly_of_two_universes_is_refused(model, test, column):
    one = test.query("simulation == 230").drop(columns="simulation")
    with pytest.raises(GalpipeError, match=f"{column} varies within a catalog.*--by {column}"):
        model.combine(one.assign(**{column: np.where(one.index % 2, 0.7, 0.8)}))


@pytest.mark.parametrize("same_code", [True, False])
def test_a_hidden_mixture_fails_the_test(model, test, same_code):
    truths = test.groupby("simulation")["Omega_m"].first().sort_values()
    pair = pd.Series(np.arange(100) % 50, truths.index)  # about 0.2 apart
    hidden = test.assign(pair=test["simulation"].map(pair)).drop(columns=["simulation", "sigma_8"])
    assert model.combine(hidden, {"sigma_8": 0.8}, by="pair", same_code=same_code)["in_distribution"].mean() <= 0.1


def test_few_simulations_are_not_learnt_by_heart(store, test):
    model = galpipe.train(store, "Astrid", given="sigma_8", split="0-29,30-34,230-329", epochs=10)
    assert 0.5 < galpipe.score(model, store)["chi2"].item() < 2


def test_one_simulation_adapts_a_model_to_a_new_code(model, store, test, tmp_path):
    new_code = shifted(test, {"Vmax": 1.25, "Zstar": 0.6, "Rstar": 1.4})
    middling = (new_code.groupby("simulation")["Omega_m"].first() - 0.3).abs().idxmin()
    known, others = new_code.query("simulation == @middling"), new_code.query("simulation != @middling")
    known.to_csv(tmp_path / "new.csv", index=False)
    model.save(tmp_path / "old")
    said = run("galpipe", "adapt", tmp_path / "old", tmp_path / "new.csv", "--work", store, "--out", tmp_path / "new")
    assert f"Adapted on {len(known)} galaxies of new.csv, from the simulations {middling}." in said

    adapted = Model.load(tmp_path / "new")
    rows, catalogs = adapted.predict(others, same_code=True), combined(adapted, others, same_code=True)
    assert rmse(rows) < 0.8 * rmse(model.predict(others, same_code=True)) and rows["outlier"].mean() < 0.1
    assert chi2(rows, rows["Omega_m"]) < 2 and chi2(catalogs, catalogs["Omega_m"]) < 2
    assert rows["Omega_m_std"].mean() < 0.7 * test["Omega_m"].std()
    assert not adapted.predict(test[:9]).attrs["same_code"]  # the training code is now another
    with pytest.raises(GalpipeError, match="adapted already"):
        galpipe.adapt(adapted, known, store)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="Omega_m"), "no column for the true Omega_m"),
        (lambda table: table.drop(columns="simulation"), "Omega_m varies within a simulation"),
        (lambda table: table.assign(Omega_m=0.9), "Omega_m leaves the model's range"),
        (lambda table: table[:5], "5 usable galaxies"),
    ],
)
def test_a_table_that_cannot_adapt_is_explained(model, store, test, change, message):
    with pytest.raises(GalpipeError, match=message):
        galpipe.adapt(model, change(test[:1000]), store)


def test_adapting_needs_the_galaxies_that_trained_the_model(model, small_store, store, test):
    with pytest.raises(GalpipeError, match="lacks the galaxies that the model trained on"):
        galpipe.adapt(model, test[:1000], galpipe.load(store, "Astrid").eval("Vmax = 2 * Vmax"))
