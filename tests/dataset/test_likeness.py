"""A table's summary recovers how the table was made."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.likeness import Measured
from galpipe.dataset.likeness_fit import read_likeness
from galpipe.dataset.observation import Observation
from galpipe.dataset.task import Task

NAMES = ("Mstar", "Vmax", "SFR")
COLUMNS = {name: PROPERTIES[name] for name in NAMES}
ROWS = 20_000


def galaxies(rng):
    mass = 10 ** rng.normal(10, 0.4, ROWS)
    return np.column_stack([mass, 150 * (mass / 1e10) ** 0.3, mass / 1e10 * rng.lognormal(0, 1, ROWS)])


@pytest.fixture(scope="module")
def mock():
    """Faint galaxies have worse errors and more gaps; errors go together; SFR has limits and normal errors."""
    rng = np.random.default_rng(0)
    (mass, speed, rate), quality = galaxies(rng).T, rng.uniform(-0.5, 0.5, ROWS)
    m, threshold = np.log10(mass / 1e10), 0.4 * 10 ** rng.normal(0, 0.2, ROWS)
    table = {"Mstar": mass, "e_Mstar [dex]": 0.05 * 10**quality, "e_Vmax [dex]": 0.03 * 10 ** (quality - 0.4 * m)}
    table["Vmax"] = np.where(rng.random(ROWS) < 0.3 - 0.2 * m, np.nan, speed)
    table |= {"SFR": np.maximum(rate, threshold), "l_SFR": np.where(rate < threshold, "<", ""), "e_SFR": 0.1 * rate}
    likeness = read_likeness(pd.DataFrame(table), None, COLUMNS, 1e7, [0], print)

    observation = Observation.of(Task(suites=("any",)), list(COLUMNS.values()), 1e7).like(likeness)
    seen, _ = observation(galaxies(rng), rng.standard_normal)
    return pd.DataFrame(table), pd.DataFrame(observation.columns(seen)), likeness


def test_errors_keep_their_sizes_their_trend_and_their_correlation(mock):
    table, seen, _ = mock
    np.testing.assert_allclose(
        seen["e_Mstar"].quantile([0.05, 0.5, 0.95]), table["e_Mstar [dex]"].quantile([0.05, 0.5, 0.95]), rtol=0.1
    )
    logs = np.log10(seen[["Mstar", "e_Mstar", "e_Vmax"]])
    assert np.polyfit(logs["Mstar"], logs["e_Vmax"], 1)[0] == pytest.approx(-0.4, abs=0.03)
    assert logs["e_Mstar"].corr(logs["e_Vmax"] + 0.4 * logs["Mstar"]) > 0.95


def test_a_stated_error_tells_nothing_of_the_true_value(mock):
    measured = mock[1].query("l_SFR == 0 and SFR > 0.5")
    np.testing.assert_allclose((measured["std_SFR"] / measured["SFR"]).quantile([0.16, 0.84]), 0.1, rtol=0.02)


def test_gaps_and_limits_keep_their_shares_at_each_mass(mock):
    table, seen, likeness = mock
    for is_heavy in (False, True):
        theirs, ours = (frame[(frame["Mstar"] > 1e10) == is_heavy] for frame in (table, seen))
        assert ours["Vmax"].isna().mean() == pytest.approx(theirs["Vmax"].isna().mean(), abs=0.02)
        assert (ours["l_SFR"] == -1).mean() == pytest.approx((theirs["l_SFR"] == "<").mean(), abs=0.02)
    threshold = likeness.measured("SFR").upper  # although the limits that show are the higher ones
    assert (threshold.level, threshold.per_mass, threshold.cubic[1]) == pytest.approx((np.log10(0.4), 0, 0.2), abs=0.02)


def test_the_weights_give_any_galaxies_the_tables_masses_and_the_summary_is_small(mock):
    likeness, mass = mock[2], 10 ** np.random.default_rng(1).uniform(8.5, 12, ROWS)
    weights = likeness.depth(mass)
    assert np.average(np.log10(mass), weights=weights) == pytest.approx(10, abs=0.02)
    assert np.cov(np.log10(mass), aweights=weights) ** 0.5 == pytest.approx(0.41, abs=0.02)
    assert len(likeness.model_dump_json()) < 4000


def test_training_and_prediction_make_the_same_inputs_of_a_table(mock):
    _, seen, likeness = mock
    in_numpy = likeness.as_inputs({name: column.to_numpy() for name, column in seen.items()})
    in_torch = likeness.as_inputs({name: torch.tensor(column.to_numpy()) for name, column in seen.items()})
    for name in (*NAMES, *(column.name for column in likeness.extra_inputs)):
        np.testing.assert_allclose(in_torch[name], in_numpy[name])
    assert np.isnan(likeness.as_inputs({name: torch.tensor([torch.nan]) for name in seen})["SFR"].item())


@given(st.floats(-5, 1e4), st.floats(1e-6, 1e6))
def test_a_value_with_a_normal_error_is_made_positive_and_can_be_recovered(in_errors, error):
    value, measured = np.float32([in_errors * error]), Measured(name="SFR", logarithmic=True, additive=True)
    positive = measured.positive(value, np.float32([error])).item()
    assert positive > 0 and (positive - error**2 / 4 / positive) / error == pytest.approx(in_errors, rel=1e-4, abs=1e-4)
