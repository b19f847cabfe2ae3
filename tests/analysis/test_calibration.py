"""Posteriors whose faults are known: a truth and its draws come from one Gaussian, unless a test says otherwise."""

import numpy as np
import pandas as pd
import pytest

from galpipe.analysis.calibration import interval_coverage, rank_histogram, ranks, tarp_coverage
from galpipe.analysis.subsets import subset_scores
from galpipe.analysis.tuning import setting_effects

GALAXIES, CORRELATION = 6000, 0.95
PRIOR = {"a": (-3.0, 3.0), "b": (-3.0, 3.0)}


def ranked(width=1.0, shift=0.0, correlation=CORRELATION):
    rng = np.random.default_rng(0)
    truths = rng.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], GALAXIES)
    samples = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (GALAXIES, 99)) * width + shift
    return ranks(samples, pd.DataFrame(truths, columns=list(PRIOR)), PRIOR).assign(simulation=np.arange(GALAXIES) % 50)


def largest_gap(curve):
    return (curve["share"] - curve["nominal"]).abs().max()


def test_a_right_posterior_passes_every_test():
    table = ranked()
    assert list(rank_histogram(table, "a")["share"]) == pytest.approx([0.1] * 10, abs=0.012)
    assert largest_gap(interval_coverage(table, "b")) < 0.02
    assert largest_gap(tarp_coverage(table)) < 0.02


def test_a_narrow_or_shifted_posterior_fails_by_the_known_amount():
    covered = interval_coverage(ranked(width=0.5), "a", np.array([0.683]))
    assert covered["share"].item() == pytest.approx(0.383, abs=0.02)
    assert (ranked(shift=1.0)["a_rank"] < 0.5).mean() == pytest.approx(0.841, abs=0.02)


def test_only_tarp_sees_a_wrong_correlation():
    table = ranked(correlation=-CORRELATION)
    assert max(largest_gap(interval_coverage(table, name)) for name in PRIOR) < 0.02
    assert largest_gap(tarp_coverage(table)) > 0.04


@pytest.mark.parametrize(
    ("by", "worse", "others"),
    [("Mstar", "10.25", ["9.25"]), ("SFR", "zero", ["-9.5"]), ("central", "centrals", ["satellites"])],
)
def test_the_kind_of_galaxy_with_the_larger_error_is_found(by, worse, others):
    rng = np.random.default_rng(0)
    odd = rng.random(GALAXIES) < 0.5
    galaxies = pd.DataFrame({"Mstar": np.where(odd, 2e10, 2e9), "SFR": np.where(odd, 0, 1.0), "central": odd * 1.0})
    galaxies = galaxies.assign(simulation=0, a=0.3, a_mean=rng.normal(0.3, np.where(odd, 0.04, 0.02)), a_std=0.02)
    table = subset_scores(galaxies, "a", by).set_index("subset")
    assert list(table.loc[worse, ["rmse", "sigma", "chi2"]]) == pytest.approx([0.04, 0.02, 4], rel=0.08)
    assert table["rmse"].drop(worse).to_dict() == pytest.approx(dict.fromkeys(others, 0.02), rel=0.05)


def test_the_settings_that_matter_are_told_from_one_that_the_search_only_narrowed():
    rng = np.random.default_rng(0)
    narrowing = np.linspace(1, 0.05, 120)
    history = pd.DataFrame({name: rng.normal(0, narrowing) for name in ("rate", "idle")})
    history["head"] = rng.choice(["plain", "skewed"], 120)
    history["value"] = history["rate"].abs() + 0.2 * (history["head"] == "plain") + rng.normal(0, 0.03, 120)
    history["state"] = np.where(history["value"] > 1, "pruned", "complete")
    effects = setting_effects(history)
    assert list(effects["setting"]) == ["rate", "head", "idle"]
    assert list(effects["clear"]) == [True, True, False]
    assert setting_effects(history[:10]).empty
