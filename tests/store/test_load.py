import json

import numpy as np
import pandas as pd
import pytest

from galpipe import GalpipeError, load, paths
from galpipe.catalog.parameters import SIX
from galpipe.store import shards
from galpipe.store.manifest import Manifest, NotIngested
from tests.catalog.trees import NAMES, SET, TABLE, omega_m, subhalos, write_tree


def test_each_galaxy_keeps_its_simulation_subhalo_and_parameters(work, ingested):
    ingested()
    frame = load(str(work), "ASTRID", "lh")
    assert list(frame) == ["simulation", "subhalo", *NAMES, *SIX, "Omega_b"]
    assert frame.attrs == {"suite": "Astrid", "set": "LH", "z": 0, "mass_cut": 5e8, "synthetic": False}
    assert list(zip(frame.simulation, frame.subhalo, strict=True)) == [
        (simulation, subhalo) for simulation in (0, 1, 2, 40, 41) for subhalo in range(12) if subhalo % 3
    ]
    for row in frame.itertuples():
        assert (row.Omega_m, row.Omega_b) == (omega_m(row.simulation), 0.049)
        assert row.Vmax == np.float32(subhalos(row.simulation)["Vmax"][row.subhalo])
    frame.loc[0, ["Mstar", "Omega_m"]] = 0  # it is the caller's own


@pytest.mark.parametrize("simulations", [[41, 1, 7], range(2), []])
def test_simulations_select_rows(work, ingested, simulations):
    ingested()
    frame = load(work, "Astrid")
    expected = frame[frame.simulation.isin(simulations)].reset_index(drop=True)
    pd.testing.assert_frame_equal(load(work, "Astrid", simulations=iter(simulations)), expected)


@pytest.mark.slow
def test_raising_the_cut_agrees_with_ingest_to_the_last_bit(work, ingested):
    ingested()
    for mass in map(float, load(work, "Astrid").Mstar[:6]):
        for cut in (mass, mass + 1, mass - 1):
            ingested(mass_cut=5e8)
            raised = load(work, "Astrid", mass_cut=cut)
            ingested(mass_cut=cut)
            pd.testing.assert_frame_equal(raised, load(work, "Astrid"), check_exact=True)
    with pytest.raises(GalpipeError, match=r"galpipe ingest --mass-cut 5e\+08"):
        load(work, "Astrid", mass_cut=5e8)


def test_simulations_without_galaxies_load_as_an_empty_table(work, ingested):
    ingested(mass_cut=1e13)
    assert load(work, "Astrid").shape == (0, 23)


def test_suites_are_found_however_they_are_spelt(tmp_path, work, ingested):
    raw = write_tree(tmp_path / "eagle")
    (raw / TABLE).rename(raw / SET / "CosmoAstroSeed_SwiftEAGLE_L25n256_LH.txt")
    (raw / "FOF_Subfind/Astrid").rename(raw / "FOF_Subfind/Swift-EAGLE")
    ingested(raw, suites=["swifteagle"])
    assert Manifest.read(work).find("SwiftEAGLE").label == "Swift-EAGLE LH z=0"


@pytest.mark.parametrize(
    ("asked", "said"),
    [(["SIMBA"], "has Astrid"), (["Astrid", "CV"], "has LH"), (["Astrid", None, 0.11], "has z = 0")],
)
def test_what_is_missing_is_told_what_is_there(work, ingested, asked, said):
    ingested()
    with pytest.raises(NotIngested, match=said):
        load(work, *asked)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-20], "is damaged"),
        (lambda text: text.replace("0.102", "0.202"), "is damaged"),
        (lambda text: text.replace('"shards"', '"shreds"'), "is damaged"),
        (lambda text: json.dumps(json.loads(text) | {"format": 3}), "has format 3"),
    ],
)
def test_a_bad_manifest_is_refused_and_the_shards_outlive_it(work, ingested, change, cause):
    ingested()
    path = paths.manifest(work)
    path.write_text(change(path.read_text()))
    for attempt in (lambda: load(work, "Astrid"), ingested):
        with pytest.raises(GalpipeError, match=f"manifest.json {cause}"):
            attempt()
    path.unlink()
    assert "No catalog had to be read" in ingested()


def test_a_newer_shard_is_refused_by_name(work, ingested, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(shards, "PLAIN_FORMAT", 3)
        ingested()
    with pytest.raises(GalpipeError, match=r"0000-\w+\.h5 has format 3"):
        load(work, "Astrid")
