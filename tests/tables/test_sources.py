"""One reader for paths, DataFrames and astropy Tables, and what each states about itself."""

import h5py
import numpy as np
import pandas as pd
import pytest
from astropy import units as u
from astropy.table import MaskedColumn, QTable, Table

from galpipe.catalog.properties import KNOWN, Property
from galpipe.errors import GalpipeError
from galpipe.tables.galaxies import open_galaxies, read_galaxies, read_pieces
from tests.catalog import trees

WANTED = {name: KNOWN[name] for name in ("Mstar", "Vmax", "central")}
H = 0.6711


def numbers_of(source):
    [(_, numbers)] = read_pieces(open_galaxies(source, WANTED), WANTED, 0, print)
    return numbers


@pytest.mark.parametrize("kind", ["frame", "table", "qtable", "csv", "fits", "ecsv"])
def test_units_gaps_and_flags_mean_the_same_in_every_source(tmp_path, kind):
    frame = pd.DataFrame({"mstar [Msun]": [1e10, np.nan], "Vmax": [100, 200], "central": [True, False], "id": [7, 8]})
    table = Table({"mstar": MaskedColumn([1e10, 5], mask=[0, 1], unit=u.Msun, dtype=">f8")})
    table.update({"Vmax": np.array([100, 200], ">i4"), "central": [True, False], "id": [7, 8]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    table.write(tmp_path / "t.fits")
    table.write(tmp_path / "t.ecsv")
    source = {"frame": frame, "table": table, "qtable": QTable(table)}.get(kind, str(tmp_path / f"t.{kind}"))
    found = read_galaxies(source)
    assert list(found) == ["Mstar", "Vmax", "central", "id"] and found["id"].tolist() == [7, 8]
    np.testing.assert_allclose(found[list(WANTED)], [[1e10 * H, 100, 1], [np.nan, 200, 0]])
    assert open_galaxies(source, WANTED).assumed_units(WANTED) == {"Vmax": "km/s"}
    assert list(frame)[:1] == ["mstar [Msun]"] and frame.iloc[0, 0] == 1e10


def test_a_frame_is_neither_copied_nor_changed():
    frame = pd.DataFrame({"odd": [{}, len], "Mstar": np.float32([1e9, 2e9])}, index=["b", "b"])
    assert open_galaxies(frame, WANTED).frame() is frame
    assert np.shares_memory(numbers_of(frame)["Mstar"].to_numpy(), frame["Mstar"].to_numpy())
    assert read_galaxies(frame).index.equals(frame.index)


@pytest.mark.parametrize("dtype", [">f4", "f2", "g", "Float64", "double[pyarrow]", "category", object, str])
def test_a_column_of_any_kind_gives_its_numbers(dtype):
    values = pd.Series([1.5, np.nan, 3]).astype(dtype)
    np.testing.assert_equal(numbers_of(pd.DataFrame({"Vmax": values}))["Vmax"].to_numpy(), [1.5, np.nan, 3])


def test_a_big_endian_table_gives_its_numbers_through_pandas_too(tmp_path):
    Table({"Mstar": [1e9, 2e9], "Vmax": [90, 110], "id": MaskedColumn([7, 0], mask=[0, 1])}).write(tmp_path / "t.fits")
    table = Table.read(tmp_path / "t.fits")
    raw = pd.DataFrame({name: np.asarray(table[name]) for name in table.colnames})
    assert not raw["Mstar"].dtype.isnative
    for source in (table, table.to_pandas(), raw):
        assert read_galaxies(source)[["Mstar", "Vmax"]].to_numpy().tolist() == [[1e9, 90], [2e9, 110]]


def test_text_keeps_names_that_look_like_numbers(tmp_path):
    (tmp_path / "t.csv").write_text(f"id;long;x;Mstar\n007;{10**20 + 1};1,5;1,5e9\n010;2;;2e9\n")
    found = read_galaxies(tmp_path / "t.csv")
    assert found.iloc[0].tolist() == ["007", str(10**20 + 1), 1.5, 1.5e9]


def test_long_identifiers_stay_exact_beside_a_gap(tmp_path):
    table = Table({"id": MaskedColumn([2**62 + 1, 0], mask=[0, 1]), "Mstar": [1e9, 2e9]})
    for name in ("t.fits", "t.csv"):
        table.write(tmp_path / name)
    for source in (table, tmp_path / "t.fits", tmp_path / "t.csv"):
        assert read_galaxies(source)["id"].tolist() == [2**62 + 1, pd.NA]


@pytest.mark.filterwarnings("ignore:Keyword name")
@pytest.mark.parametrize("name", ["t.fits", "t.ecsv", "t.parquet", "pandas.parquet"])
def test_a_table_states_its_redshift_and_physical_lengths_follow_it(tmp_path, name):
    if name == "pandas.parquet":
        frame = pd.DataFrame({"Rstar [pkpc]": [1.0]})
        frame.attrs.update(z=1.0, synthetic=True)
        frame.to_parquet(tmp_path / name)
    else:
        Table({"Rstar [pkpc]": [1.0]}, meta={"redshift": 1.0, "synthetic": True}).write(tmp_path / name)
    found = read_galaxies(tmp_path / name)
    assert found.attrs == {"z": 1, "synthetic": True} and found["Rstar"][0] == pytest.approx(2 * H)
    with pytest.raises(GalpipeError, match="states z = 1, not 2"):
        read_galaxies(tmp_path / name, z=2)


def test_lengths_converted_for_the_present_day_say_so():
    assert read_galaxies(pd.DataFrame({"Rstar [pkpc]": [1.0]})).attrs["z"] == 0
    assert "z" not in read_galaxies(pd.DataFrame({"Rstar [kpc/h]": [1.0]})).attrs


def test_a_catalog_in_a_tree_knows_its_suite_and_omega_b(tmp_path):
    path = trees.catalog(trees.write_tree(tmp_path), 2)
    reader = open_galaxies(path, WANTED | {"Omega_m": Property("Omega_m", logarithmic=False)})
    assert (reader.suite, reader.parameters, reader.assumed_units(WANTED)) == ("Astrid", {"Omega_b": 0.049}, {})
    assert reader.find("Omega_m") is None
    trees.write_catalog(path, trees.subhalos(2), omega_m=0.45)
    assert open_galaxies(path, {}).parameters == {}
    with h5py.File(path, "r+") as file:
        file.create_group("Parameters").attrs["OmegaBaryon"] = 0.03
    alone = open_galaxies(path.rename(tmp_path / "alone.hdf5"), {})
    assert (alone.suite, alone.parameters) == (None, {"Omega_b": 0.03})


@pytest.mark.parametrize(("column", "expected"), [("n_s", {}), ("Omega_b", {"Omega_b": 0.03})])
def test_another_code_has_only_the_omega_b_that_its_table_states(tmp_path, column, expected):
    path = trees.write_catalog(tmp_path / "Mine/LH_0/groups_090.hdf5", trees.subhalos(0))
    (tmp_path / "Mine/CosmoAstroSeed.txt").write_text(f"#Name Omega_m {column}\nLH_0 0.3 0.03\n")
    assert open_galaxies(path, {}).parameters == expected


def test_chunks_of_one_catalog_share_an_id(tmp_path):
    chunks = [*trees.write_chunks(tmp_path / "a.hdf5", trees.subhalos(0)), tmp_path / "b.1.hdf5"]
    trees.write_chunks(tmp_path / "b.hdf5", trees.subhalos(0))
    ids = [open_galaxies(chunk, {}).catalog_id for chunk in chunks]
    assert len(set(ids[:4])) == 1 and ids[4] != ids[0]


def test_a_catalog_needs_only_the_fields_in_use(tmp_path):
    path = trees.write_catalog(tmp_path / "c.hdf5", trees.subhalos(0))
    with h5py.File(path, "r+") as file:
        del file["Subhalo/SubhaloSpin"]
        file["Subhalo/SubhaloSFR"][:] = np.nan
    assert list(read_galaxies(path)) == ["subhalo", *(name for name in trees.NAMES if name != "J")]
    for name, cause in {"J": "lacks Subhalo/SubhaloSpin", "SFR": "is NaN"}.items():
        with pytest.raises(GalpipeError, match=cause):
            open_galaxies(path, {name: KNOWN[name]}).frame()


def test_what_is_no_source_is_refused(tmp_path):
    for source, cause in [({"Mstar": [1e9]}, "from a dict"), (tmp_path / "absent.csv", "No such file")]:
        with pytest.raises(GalpipeError, match=cause):
            read_galaxies(source)
