"""Tables of simulated galaxies, into the store and into memory."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe import GalpipeError, paths
from galpipe.catalog.parameters import number_simulations
from galpipe.catalog.properties import KNOWN, Property
from galpipe.dataset.sources import load
from galpipe.store.load import load_dataset, signatures
from galpipe.store.manifest import Manifest
from galpipe.store.request import Request
from galpipe.store.table import in_memory, ingest_table
from tests.catalog.trees import listing
from tests.conftest import run


@pytest.fixture
def frame():
    """Three simulations of 30 galaxies."""
    rng = np.random.default_rng(0)
    columns = {"simulation": np.repeat([40, 2, 7], 30), "Mstar": rng.uniform(1e9, 1e10, 90)}
    return pd.DataFrame(columns | {"SFR": rng.uniform(0, 3, 90), "Omega_m": np.repeat([0.4, 0.2, 0.3], 30)})


@pytest.fixture
def stored(tmp_path, work):
    def call(frame, suite="Mine", **options):
        frame.to_csv(tmp_path / "table.csv", index=False)
        said = []
        ingest_table(Request(tmp_path / "table.csv", work, [suite], **options), said.append)
        return "\n".join(said)

    return call


def loaded(source, **options):
    manifest = in_memory(source, **options)
    return load_dataset(manifest, manifest.datasets[0])


def test_columns_are_told_apart_and_the_decision_is_said(frame, work, stored):
    own = {
        "ratio": frame.SFR / frame.Mstar,
        "colour": frame.SFR - 1,
        "Central": frame.SFR > 1,
        "Mhalo [Msun]": 100 * frame.Mstar,
        "wind": frame.simulation / 10,
        "sigma8": 0.8,
        "galaxy_id": frame.SFR,
        "counter": range(90),
        "remark": "none of note",
        "sparse": frame.SFR.where(frame.SFR > 1),
    }
    said = stored(frame.assign(**own))
    assert "properties: Mstar, SFR, central (linear), Mhalo, colour (linear), ratio\n" in said
    assert "parameters: Omega_m, sigma_8, wind\n" in said and "Mstar in Msun/h" in said
    assert all(f"{name} (" in said.split("left out: ")[1] for name in ("galaxy_id", "counter", "remark", "sparse"))
    dataset, found = Manifest.read(work).find("mine"), load(work, "Mine")
    assert (dataset.properties["central"], dataset.properties["Mhalo"]) == (
        KNOWN["central"],
        Property("Mhalo", unit="Msun"),
    )
    assert dataset.values == {2: (0.2, 0.8, 0.2), 7: (0.3, 0.8, 0.7), 40: (0.4, 0.8, 4.0)}
    expected = frame.sort_values("simulation", kind="stable")
    np.testing.assert_allclose(found[list(frame)], expected, rtol=1e-7)
    np.testing.assert_array_equal(found.central, expected.SFR > 1)
    pd.testing.assert_frame_equal(loaded(frame.assign(**own)), found, check_exact=True)
    assert json.loads(paths.manifest(work).read_text())["format"] == 2


def test_the_user_can_choose_otherwise(frame, work, stored):
    frame = frame.assign(counter=range(90), seed=frame.simulation, Omega0=0.5).drop(columns="Omega_m")
    said = stored(frame, properties=["counter:linear"], parameters=["seed", "Omega_m"])
    assert list(load(work, "Mine")) == ["simulation", "subhalo", "Mstar", "counter", "Omega_m", "seed"]
    assert "counter (linear)" in said and "SFR (not listed)" in said


def test_a_loaded_frame_comes_back_as_the_same_simulations(work, ingested, stored):
    ingested()
    frame = load(work, "Astrid")
    pd.testing.assert_frame_equal(loaded(frame.sample(frac=1, random_state=0)), frame, check_exact=True)
    stored(frame, "Copy")
    stored(frame[["simulation", "Mstar", "Omega_m"]].assign(simulation=100 - frame.simulation), "Cut", mass_cut=2e9)
    manifest = Manifest.read(work)
    original, copy, cut = map(manifest.find, ["Astrid", "Copy", "Cut"])
    assert copy.checksum == original.checksum
    expected = signatures(manifest, original)
    assert len(set(expected.values())) == 5
    assert signatures(manifest, cut) == {100 - number: signature for number, signature in expected.items()}


def test_named_simulations_are_numbered_whatever_the_order_of_rows(frame):
    frame["simulation"] = frame.simulation.map({40: "1P_1_10", 2: "1P_1_n5", 7: "1P_1_2"})
    for rows in (frame, frame[::-1]):
        [dataset] = in_memory(rows).datasets
        assert (dataset.set, dataset.names) == ("1P", {0: "1P_1_2", 1: "1P_1_10", 2: "1P_1_n5"})
        assert dataset.values == {0: (0.3,), 1: (0.4,), 2: (0.2,)}


@given(st.lists(st.text("LH1P_07n-", max_size=9), min_size=1, unique=True))
def test_distinct_names_get_distinct_numbers(names):
    numbers = number_simulations(names)
    assert list(numbers) == names and len(set(numbers.values())) == len(names)
    assert all(0 <= number <= 999_999 for number in numbers.values())


def test_each_redshift_is_a_dataset(frame, work, stored):
    frame["Rstar [pkpc/h]"] = 2.0
    both = pd.concat([frame.assign(z=2e-16), frame[:30].assign(z=1.0004)])
    stored(both)
    assert [(len(found), *set(found.Rstar)) for found in (load(work, "Mine", z=z) for z in (0, 1))] == [
        (90, 2),
        (30, 4),
    ]
    assert loaded(both, z=1.05).attrs["z"] == 1
    assert "z" in loaded(frame.assign(x=frame.SFR, y=frame.SFR, z=frame.SFR), z=2)


def test_light_and_spurious_rows_are_dropped_whatever_their_values(frame):
    frame["SubhaloFlag"] = frame.index != 1
    frame.loc[0, "Mstar"], frame.loc[:1, "SFR"] = 1e8, np.nan
    frame.loc[30:59, "Mstar"] = 0
    [dataset] = in_memory(frame).datasets
    assert (dataset.counts, dataset.entries[40].spurious) == ({2: 0, 7: 30, 40: 28}, 1)


def test_gaps_are_skipped_only_when_asked(frame, work, stored):
    frame.loc[3, "Mstar"], frame.loc[5, "SFR"] = np.nan, -1
    with pytest.raises(GalpipeError, match=r"Mstar in 1 \(first in row 4\), SFR in 1 \(first in row 6\).*--skip-bad"):
        stored(frame)
    assert "2 galaxies" in stored(frame, skip_bad=True) and len(load(work, "Mine")) == 88


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"Mstar": None}, {}, "no Mstar column"),
        ({"simulation": None}, {}, "no `simulation` column"),
        ({"simulation": [np.nan] + [1] * 89}, {}, "row 1: `simulation` is empty"),
        ({"simulation": 1}, {}, "row 31: Omega_m is 0.2, but 0.4 .* simulation 1"),
        ({"Omega_m": None}, {}, "no parameters"),
        ({"Omega_m": [np.nan] + [0.3] * 89}, {}, "row 1: Omega_m is not a number"),
        ({"Omega_m": 30}, {}, "between 0 and 1"),
        ({"Omega0": 0.3}, {}, "may both be Omega_m"),
        ({"Mstar": 10.5}, {}, "no galaxy with Mstar >= 5e.08"),
        ({"Mstar": "1 500 000 000"}, {}, "no cell of Mstar is a number"),
        ({"Mg": 0.5}, {}, "Mg is at most 0.5"),
        ({"z": np.linspace(0, 0.1, 90)}, {}, "not hold the redshifts of snapshots"),
        ({"z": 1}, {"redshifts": [0]}, "only at z = 1"),
        ({}, {"properties": ["Vmax"]}, "no column Vmax"),
        ({}, {"properties": ["Omega_m"], "parameters": ["Omega_m"]}, "both a property and a parameter"),
        ({}, {"suite": "../up"}, "cannot name a suite"),
        ({}, {"sets": ["a/b"]}, "cannot name a suite or a set"),
        ({"simulation": np.repeat([40, 2, 8], 30)}, {}, "such as 7.*--prune"),
    ],
)
def test_a_bad_table_is_refused_and_the_store_stays(frame, work, stored, change, options, cause):
    stored(frame)
    before = listing(work / "store/Mine_LH_z0.00"), paths.manifest(work).read_text()
    with pytest.raises(GalpipeError, match=cause):
        stored(frame.assign(**change).dropna(axis=1, how="all"), **options)
    assert (listing(work / "store/Mine_LH_z0.00"), paths.manifest(work).read_text()) == before


def test_tables_and_catalogs_never_replace_each_other(frame, work, stored, ingested):
    stored(frame, "astrid")
    with pytest.raises(GalpipeError, match="from a table"):
        ingested()
    paths.manifest(work).unlink()
    ingested()
    with pytest.raises(GalpipeError, match="from catalogs"):
        stored(frame, "Astrid")


SURVEY = """
ignore = ["V"]
[simulation]
column = "run"
[Omega_m]
column = "matter"
[Mstar]
column = "logM"
unit = "dex(Msun/h)"
error = "dM"
[colour]
column = "g-r"
"""


@pytest.mark.slow
def test_a_survey_file_gives_a_table_galpipes_names_and_units(frame, tmp_path, work):
    expected = frame.assign(colour=frame.SFR - 1)
    own = expected.rename(columns={"simulation": "run", "Omega_m": "matter", "colour": "g-r"})
    own.assign(logM=np.log10(own.Mstar), dM=0.1, V=-20).drop(columns="Mstar").to_csv(tmp_path / "t.csv")
    (tmp_path / "survey.toml").write_text(SURVEY)
    command = ("galpipe", "ingest", "t.csv", "--suite", "Mine", "--survey", "survey.toml", "--work", work)
    assert "dM (errors), V (ignored by the survey file)" in run(*command, cwd=tmp_path)
    pd.testing.assert_frame_equal(load(work), loaded(expected))

    (tmp_path / "survey.toml").write_text(SURVEY.replace('"matter"', '"matter"\nfactor = 0.01'))
    assert "[Omega_m] is a parameter, so it takes only `column`" in run(*command, cwd=tmp_path, status=1)
    assert "--survey is for tables" in run("galpipe", "ingest", ".", *command[3:], cwd=tmp_path, status=1)


@pytest.mark.slow
def test_the_command_takes_a_table(frame, tmp_path, work):
    frame.to_parquet(tmp_path / "t.parquet")
    assert "--suite NAME" in run("galpipe", "ingest", tmp_path / "t.parquet", "--work", work, status=1)
    options = ["--suite", "My code", "--set", "runs", "--z", "2", "--properties", "Mstar,SFR"]
    assert "My code RUNS z=2: 90 galaxies" in run("galpipe", "ingest", tmp_path / "t.parquet", "--work", work, *options)


@pytest.mark.parametrize("name", ["camels_tng_1p", "camels_astrid_cv0", "eagle_massive", "illustris1_sf", "tng100_sf"])
def test_real_galaxies_of_other_codes(real_data, work, name):
    path = real_data / f"other-codes/{name}.parquet"
    ingest_table(Request(path, work, [name]))
    dataset, found, expected = Manifest.read(work).find(name), load(work, name), pd.read_parquet(path)
    assert "central" in dataset.properties and {"Omega_m", "Omega_b"} <= set(dataset.parameters)
    found["simulation"] = found.simulation.map(dataset.names)
    found, expected = (frame.sort_values("simulation", kind="stable", ignore_index=True) for frame in (found, expected))
    pd.testing.assert_frame_equal(found[list(expected)], expected.astype({"central": "f4"}), check_exact=True)
