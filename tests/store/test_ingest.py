import shutil

import pandas as pd
import pytest

from galpipe import GalpipeError, load
from galpipe.store.manifest import Manifest, NotIngested
from tests.catalog.trees import TABLE, catalog, listing, omega_m, subhalos, write_catalog, write_table, write_tree


def sample(work):
    return Manifest.read(work).find("Astrid")


def shards(work):
    return sorted(work.rglob("*.h5"))


def test_only_what_changed_is_read_again(tmp_path, raw, work, ingested):
    assert "40 galaxies with Mstar >= 5e+08 Msun/h, from 5 of 200 simulations\nRead 5 catalogs" in ingested()
    (work / "store/.lock").touch()
    first, files, untouched = sample(work), listing(work), shards(work)[1]
    assert "No catalog had to be read" in ingested(shutil.copytree(raw, tmp_path / "moved"))
    assert {path for path, _ in listing(work).items() ^ files.items()} <= {work / "store/.lock"}

    catalog(raw, 0).touch()
    assert "Read 1 catalog " in ingested()
    assert sample(work).checksum == first.checksum

    write_catalog(catalog(raw, 1), subhalos(9, 3), omega_m(1))
    write_catalog(catalog(raw, 3), subhalos(9, 0), omega_m(3))
    assert "Read 2 catalogs" in ingested()
    assert sample(work).counts == {0: 8, 1: 2, 2: 8, 3: 0, 40: 8, 41: 8}
    assert sample(work).checksum != first.checksum
    assert shards(work)[1:] == [untouched]
    assert listing(work)[untouched] == files[untouched]


def test_a_corrected_table_changes_the_parameters_without_a_reading(raw, work, ingested):
    ingested()
    before = sample(work).checksum
    (raw / TABLE).write_text((raw / TABLE).read_text().replace(" 2.5 ", " 3.5 "))
    assert "No catalog had to be read" in ingested()
    assert set(load(work, "Astrid").A_AGN1) == {3.5}
    assert sample(work).checksum != before


def test_all_faults_come_in_one_error_and_can_be_skipped(raw, work, ingested):
    write_tree(raw, [3, 4, 5, 300])
    catalog(raw, 0).write_text("<html>")
    catalog(raw, 3).unlink()
    write_catalog(catalog(raw, 4), subhalos(0), 0.45)
    write_catalog(catalog(raw, 1), subhalos(0), omega_m(1), z=2)
    causes = [
        "LH_0/groups_090.hdf5 is a web page",
        "LH_3 has no catalog at z = 0",
        "LH_4/groups_090.hdf5 has Omega0 = 0.45, but CosmoAstroSeed_Astrid_L25n256_LH.txt says 0.108",
        "LH_1/groups_090.hdf5 is at z = 2.00",
        "has no row for LH_300",
    ]
    with pytest.raises(GalpipeError, match=r"5 faults(?s:.*)--skip-bad") as caught:
        ingested()
    assert all(cause in str(caught.value) for cause in causes)
    with pytest.raises(NotIngested):
        Manifest.read(work)
    said = ingested(skip_bad=True)
    assert all(cause in said for cause in causes)
    assert list(sample(work).counts) == [2, 5, 40, 41]


def test_a_field_that_every_catalog_lacks_is_listed_once(raw, ingested):
    catalog(raw, 41).write_text("<html>")
    with pytest.raises(GalpipeError) as caught:
        ingested(properties=["SubhaloWindMass"])
    _, lacking, damaged = str(caught.value).splitlines()
    assert "LH_0/groups_090.hdf5 lacks Subhalo/SubhaloWindMass" in lacking and "for 3 more catalogs" in lacking
    assert "LH_41/groups_090.hdf5 is a web page" in damaged


def test_a_snapshot_with_no_good_file_is_a_fault(raw, ingested):
    catalog(raw, 0, snapshot=44).write_text("<html>")
    with pytest.raises(GalpipeError, match=r"groups_044\.hdf5 is a web page"):
        ingested()
    assert "from 5 of 200" in ingested(redshifts=[0])


def test_another_suites_table_is_refused_even_when_skipping(raw, ingested):
    (raw / TABLE).write_text((raw / TABLE).read_text().replace(" 0.10", " 0.30").replace(" 0.18", " 0.38"))
    with pytest.raises(GalpipeError, match="disagrees with the headers of 4 catalogs"):
        ingested(skip_bad=True)


def test_spurious_objects_are_reported(raw, ingested):
    write_tree(raw, [0, 1], flag=[0, 0] + [1] * 10)
    assert "2 with SubhaloFlag = 0 dropped" in ingested()


def test_purged_catalogs_stay_unless_pruned(raw, work, ingested):
    ingested()
    expected = load(work, "Astrid")
    catalog(raw, 1).unlink()
    shutil.rmtree(catalog(raw, 40).parent)
    catalog(raw, 0).touch()
    assert "2 simulations" in ingested()
    pd.testing.assert_frame_equal(load(work, "Astrid"), expected)
    ingested(prune=True)
    assert list(sample(work).counts) == [0, 2, 41]

    for path in raw.rglob("*.hdf5"):
        path.unlink()
    assert "the store keeps its galaxies" in ingested()
    assert len(load(work, "Astrid")) == 24


def test_samples_not_named_stay(raw, work, ingested):
    write_tree(raw, [0, 1, 2, 40, 41], snapshot=44, z=2)
    ingested(redshifts=[2])
    ingested(redshifts=[0], prune=True)
    assert [len(load(work, "Astrid", z=z)) for z in (0, 2)] == [40, 40]


def test_a_sample_keeps_its_cut_and_never_has_two(raw, work, ingested):
    ingested(mass_cut=1e8)
    ingested()
    assert (sample(work).mass_cut, len(load(work, "Astrid"))) == (1e8, 60)
    catalog(raw, 1).unlink()
    with pytest.raises(GalpipeError, match=r"were cut at 1e\+08 Msun/h, not 5e\+08.*--prune"):
        ingested(mass_cut=5e8)
    ingested(mass_cut=5e8, prune=True)
    assert len(load(work, "Astrid")) == 32
    with pytest.raises(GalpipeError, match="in Msun/h"):
        ingested(mass_cut=8.7)


def test_a_sample_never_has_two_tables(raw, ingested):
    ingested()
    shutil.rmtree(catalog(raw, 41).parent)
    write_table(raw / TABLE, rows=41)
    with pytest.raises(GalpipeError, match="have other parameters"):
        ingested()


@pytest.mark.parametrize("replaced", [[1], [0, 1, 2, 40, 41]])
def test_synthetic_galaxies_never_join_or_replace_real_ones(raw, work, ingested, replaced):
    ingested()
    write_tree(raw, replaced, Synthetic=1)
    with pytest.raises(GalpipeError, match="would mix synthetic"):
        ingested()
    assert not load(work, "Astrid").attrs["synthetic"]


@pytest.mark.parametrize("cause", ["damaged", "missing"])
def test_a_bad_shard_is_noticed_and_rebuilt(raw, work, ingested, cause):
    ingested()
    expected, path = load(work, "Astrid"), shards(work)[1]
    image = bytearray(path.read_bytes())
    image[-9] ^= 1
    path.write_bytes(image) if cause == "damaged" else path.unlink()
    with pytest.raises(GalpipeError, match=f"{path.name} is {cause}.*galpipe ingest"):
        load(work, "Astrid")
    assert "Read 2 catalogs" in ingested()
    pd.testing.assert_frame_equal(load(work, "Astrid"), expected)

    path.unlink()
    catalog(raw, 40).unlink()
    with pytest.raises(GalpipeError, match=r"LH_40/groups_090\.hdf5 is gone from the raw tree, and its shard"):
        ingested()
