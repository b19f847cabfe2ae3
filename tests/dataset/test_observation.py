import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import galpipe
from galpipe import GalpipeError
from galpipe.catalog.properties import KNOWN
from galpipe.dataset.galaxies import TrainingData, unseen_galaxies
from galpipe.dataset.observation import TILT, Observation
from galpipe.dataset.selection import COMPARISONS, Condition, parse_selection
from galpipe.dataset.sources import scope_of
from galpipe.dataset.task import Task
from galpipe.store.request import Request
from galpipe.store.table import ingest_table

COLUMNS = [KNOWN[name] for name in ("Mstar", "Vmax", "SFR", "mag_g")]
TRUE = np.tile(np.float32([1e10, 100, 1, -20]), (100_000, 1))


def observation(**task):
    return Observation.of(Task(suites=("any",), **task), COLUMNS, mass_cut=1)


def test_errors_are_in_dex_or_for_a_signed_property_in_its_unit():
    seen, _ = observation(errors={"Vmax": 0.1, "mag_g": 0.3})(TRUE, np.random.default_rng(0).standard_normal)
    assert [np.log10(seen[:, 1]).std(), seen[:, 3].std(), np.ptp(seen[:, 0])] == pytest.approx([0.1, 0.3, 0], abs=0.003)


def test_floors_and_the_selection_come_after_the_noise_in_numpy_and_in_torch():
    observe = observation(errors={"SFR": 0.2}, floors={"SFR": 10**0.2}, select="SFR>0")
    on_tensors = observe.map(torch.as_tensor)(torch.from_numpy(TRUE), torch.randn)
    for seen, selected in (observe(TRUE, np.random.default_rng(0).standard_normal), on_tensors):
        assert (selected * 1.0).mean() == pytest.approx(0.1587, abs=0.005) and not seen[~selected, 2].any()


def test_a_catalog_shares_its_shifts_and_they_have_their_sizes():
    observe = observation().with_shifts(COLUMNS, {"Vmax": 0.2, "h": 0.1}, pivot=8)
    seen, _ = observe(TRUE, np.random.default_rng(0).standard_normal, np.arange(len(TRUE)) // 2)
    assert np.array_equal(seen[::2], seen[1::2])
    assert np.log10(seen / TRUE).std(0) == pytest.approx([0.1, 0.2 * np.hypot(1, 2 * TILT), 0, 0], abs=0.005)


@given(st.sampled_from(sorted(COMPARISONS)), st.floats(-1e30, 1e30), st.sampled_from([("SFR",), ("SFR", "Mstar")]))
def test_a_condition_reads_back_what_it_prints(comparison, value, names):
    condition = Condition(names, comparison, float(f"{value:g}"))
    assert parse_selection(f" {condition} ,") == (condition,)


@given(st.text(max_size=30))
def test_any_text_is_a_selection_or_a_clear_refusal(text):
    try:
        assert all(np.isfinite(condition.value) for condition in parse_selection(text))
    except GalpipeError as refusal:
        assert "Write it like" in str(refusal)


def test_simulations_that_trained_a_model_are_known_under_another_name(work, tmp_path):
    frame = galpipe.load(work, "Astrid")[["simulation", "Mstar", "Vmax", "Omega_m"]]
    frame.assign(simulation=100 - frame["simulation"]).to_parquet(tmp_path / "again.parquet")
    ingest_table(Request(tmp_path / "again.parquet", work, ["Again"]))
    scope = scope_of(work, {"suites": "Astrid", "properties": "Mstar,Vmax", "split": "0-29,30-36,37-39"}, "test")
    assert set(unseen_galaxies(scope, scope.manifest.find("Again"), every_split=True)["simulation"]) == {61, 62, 63}


def test_a_second_suites_snapshots_stand_for_the_first_ones_at_z_0_too(tmp_path):
    galaxies = pd.DataFrame({"simulation": range(3), "Omega_m": [0.2, 0.3, 0.4], "Mstar": 1e10})
    for suite, redshifts in {"A": (0, 1), "B": (0.02, 1.02)}.items():
        pd.concat([galaxies.assign(z=z) for z in redshifts]).to_csv(tmp_path / "table.csv", index=False)
        ingest_table(Request(tmp_path / "table.csv", tmp_path / "work", [suite], (), redshifts))
    scope = scope_of(tmp_path / "work", {"suites": ["A", "B"], "z": [0, 1]}, "train")
    assert set(TrainingData.read(scope).train["z"]) == {0, 1}
