import numpy as np
import pandas as pd
import pytest

from galpipe import GalpipeError, Results, compare
from tests.analysis.planted import copy_of
from tests.conftest import run


def predictions(scale=1.0):
    """Each simulation has an error of its own, so that a single RMSE is poorly known."""
    rng = np.random.default_rng(0)
    truth, error = rng.uniform(0.1, 0.5, 30).repeat(50), rng.normal(0, 0.03, 30).repeat(50)
    table = pd.DataFrame({"simulation": np.arange(30).repeat(50), "subhalo": np.tile(np.arange(50), 30)})
    return table.assign(Omega_m=truth, Omega_m_mean=truth + scale * error, Omega_m_std=0.03)


def test_a_difference_of_two_percent_is_seen_on_the_shared_galaxies_in_any_order():
    better = predictions(0.98).query("subhalo < 40").sample(frac=1, random_state=0)
    rmse = compare(predictions(), better).set_index("metric").loc["rmse"]
    assert (rmse["simulations"], rmse["galaxies"]) == (30, 1200)
    assert rmse["difference"] == pytest.approx(-0.02 * rmse["first"])
    assert rmse["difference_low"] < rmse["difference"] < rmse["difference_high"] < 0


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (predictions().eval("Omega_m = 2 * Omega_m"), "different simulations"),
        (predictions().eval("simulation = simulation + 30"), "in common"),
        (predictions().drop(columns="subhalo"), "no column subhalo"),
        ("no/such/folder", "neither a work folder"),
    ],
)
def test_what_cannot_be_compared_is_refused(other, cause):
    with pytest.raises(GalpipeError, match=cause):
        compare(predictions(), other)


@pytest.mark.slow
def test_studies_and_work_folders(planted, tmp_path):
    same = compare(planted, copy_of(planted, tmp_path))
    assert set(same["first_study"]) == set(Results(planted))
    assert not same[["difference", "difference_low", "difference_high"]].any(axis=None)

    printed = run("galpipe", "compare", "three", f"{planted}:one", "--work", planted, "--out", tmp_path / "out.csv")
    assert "3,000 shared galaxies of 20 simulations" in printed
    assert printed.count("cannot be trusted") == 1  # of Astrid's ten
    row = pd.read_csv(tmp_path / "out.csv").query("metric == 'rmse' and sample == 'Astrid LH z=0'")
    stored = Results(planted).metrics("one").query("test == 'Astrid' and z == 0 and cut == 'none'")
    assert row["second"].item() == pytest.approx(stored["rmse"].item())
    assert "only of three, one" in run("galpipe", "compare", "one", "two", "--work", planted, status=1)
