import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe.analysis.combination import DRAWS, draw_catalogs
from galpipe.analysis.cuts import cut_curves, kept_by
from galpipe.analysis.metrics import METRICS, normal_share, scores, scores_with_intervals, shares

GALAXY = st.tuples(st.floats(0.1, 0.5), st.floats(0.1, 0.5), st.floats(0.01, 0.2), st.integers(0, 5), st.booleans())


def test_metrics_worked_by_hand():
    found = scores([0.1, 0.3, 0.5], [0.2, 0.3, 0.3], [0.1, 0.03, 0.1])
    expected = {"rmse": (0.05 / 3) ** 0.5, "epsilon": (0.5 + 0.1 + 1 / 3) / 3, "r2": 1 - 0.05 / 0.08, "chi2": 5 / 3}
    assert found == pytest.approx(expected)


def test_one_simulation_has_no_r2_and_no_interval():
    row = scores_with_intervals([0.3089] * 3, [0.2, 0.3, 0.4], [0.1] * 3, [7] * 3)
    assert np.isnan([row["r2"], row["rmse_low"], row["chi2_high"]]).all()
    assert row["rmse"] > 0


def test_a_cut_that_keeps_nothing_gives_no_number():
    row = scores_with_intervals([0.2, 0.3], [0.3, 0.3], [0.1, 0.1], [0, 1], kept=[False, False])
    assert row["kept"] == 0
    assert np.isnan([row[name] for name in METRICS]).all()


@given(st.lists(GALAXY, min_size=1, max_size=30))
def test_a_cut_scores_just_the_galaxies_that_it_keeps(galaxies):
    truth, mean, std, simulation, kept = map(np.array, zip(*galaxies, strict=True))
    row, alone = scores_with_intervals(truth, mean, std, simulation, kept), scores(truth[kept], mean[kept], std[kept])
    assert row["kept"] == pytest.approx(kept.mean())
    for name in ("rmse", "epsilon", "chi2"):
        assert row[name] == pytest.approx(alone[name], nan_ok=True)


def test_intervals_cover_the_truth_when_a_box_shares_its_error():
    rng, simulation = np.random.default_rng(0), np.repeat(np.arange(50), 40)
    by_box = by_galaxy = 0
    for _ in range(100):
        truth = rng.uniform(0.1, 0.5, 50)[simulation]
        mean = truth + rng.normal(0, 0.03, 50)[simulation] + rng.normal(0, 0.04, len(truth))
        row = scores_with_intervals(truth, mean, np.ones_like(mean), simulation)
        by_box += row["rmse_low"] < 0.05 < row["rmse_high"]
        by_galaxy += abs(row["rmse"] - 0.05) < 1.96 * 0.05 / np.sqrt(2 * len(truth))
    assert 87 <= by_box <= 99
    assert by_galaxy < 75


@pytest.mark.parametrize("understated", [1, 2])
def test_known_coverage(understated):
    errors, widths = np.random.default_rng(0).normal(0, understated, 20_000), np.array([1.0, 2.0])
    covered = shares(abs(errors) < widths[:, None], np.arange(20_000) % 50)
    assert normal_share(widths) == pytest.approx([0.6827, 0.9545], abs=1e-4)
    assert list(covered["share"]) == pytest.approx(normal_share(widths / understated), abs=0.01)
    assert (covered["share_low"] < covered["share"]).all()


def test_a_score_that_finds_the_outliers_beats_chance_but_not_the_truth():
    rng = np.random.default_rng(0)
    wild = np.arange(20_000) % 10 == 0
    predictions = pd.DataFrame({"p": 0.0, "p_mean": rng.normal(0, np.where(wild, 5, 1)), "p_std": 1.0, "outlier": wild})
    curves = cut_curves(predictions.assign(outlier_score=wild * 1.0), "p").set_index(["kept", "dropped_by"])["chi2"]
    assert curves[0.9, "outlier_score"] == pytest.approx(1, abs=0.05)
    assert curves[0.9, "random"] == pytest.approx(0.9 + 0.1 * 25, rel=0.1)
    assert curves[0.9, "chi2"] < curves[0.9, "outlier_score"]
    assert np.ptp(curves[1.0]) < 1e-9
    assert (kept_by("flag", predictions, "p") == ~wild).all()
    assert (kept_by("chi2<5", predictions, "p") == (predictions["p_mean"] ** 2 < 5)).all()


@given(st.lists(st.integers(0, 60), min_size=1, max_size=6), st.integers(1, 12))
def test_catalogs_are_whole_disjoint_and_from_one_simulation(counts, size):
    simulation = pd.Series(np.repeat(np.arange(len(counts)), counts))
    catalog = draw_catalogs(simulation, size)
    assert catalog.index.is_unique
    assert (catalog.value_counts() == size).all()
    assert (simulation[catalog.index].groupby(catalog).nunique() == 1).all()
    assert catalog.nunique() == sum(min(count // size, DRAWS) for count in counts)
