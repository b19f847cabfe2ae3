"""One set of galaxies gives one store, however it lies on disk."""

import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

from galpipe import GalpipeError, load
from galpipe.store.manifest import Manifest
from tests.catalog.trees import (
    HEADER,
    NAMES,
    SET,
    TABLE,
    catalog,
    listing,
    omega_m,
    subhalos,
    write_catalog,
    write_chunks,
    write_table,
    write_tree,
)

NEW, OLD = "groups_090.hdf5", "fof_subhalo_tab_033.hdf5"
NAMED, LATIN = "CosmoAstroSeed_Astrid_L25n256_LH.txt", "latin_hypercube_params.txt"
PUBLISHED = ["Mg", "Mstar", "MBH", *NAMES[3:]]
# The folder to ingest, the catalog of LH_n, the table, and how the catalog is written.
LAYOUTS = {
    "from the suite": ("FOF_Subfind/Astrid", f"{SET}/LH_%d/{NEW}", TABLE, {}),
    "from the set": (SET, f"{SET}/LH_%d/{NEW}", TABLE, {}),
    "under Sims": (".", f"Sims/Astrid/L25n256/LH/LH_%d/{NEW}", TABLE, {}),
    "no box folder": (".", f"FOF_Subfind/Astrid/LH/LH_%d/{NEW}", f"FOF_Subfind/Astrid/LH/{NAMED}", {}),
    "oldest": (".", f"astrid/LH_%d/{OLD}", f"astrid/{LATIN}", {}),
    "one table of all sets": ("Astrid", f"Astrid/LH_%d/{OLD}", "Astrid/CosmoAstroSeed_Astrid.txt", {}),
    "suite named by its table": ("my_1", f"my_1/LH_%d/{NEW}", f"my_1/{NAMED}", {}),
    "compressed doubles": (".", f"{SET}/LH_%d/{NEW}", TABLE, {"dtype": "f8", "compression": "gzip"}),
    "chunks": (".", f"{SET}/LH_%d/{OLD}", TABLE, {}),
    "chunks in a folder": (".", f"{SET}/LH_%d/groups_033/{OLD}", TABLE, {}),
}


@pytest.fixture(params=["invented", "real"])
def boxes(request):
    if request.param == "invented":
        return [{name: values[1::3] for name, values in subhalos(number).items()} for number in range(3)]
    with h5py.File(request.getfixturevalue("real_data") / "astrid_sb7.h5") as file:
        simulation = file["simulation"][:9000]
        return [{name: file[name][:9000][simulation == number] for name in NAMES} for number in range(3)]


def lay_out(root, boxes, pattern, table, write=write_catalog, **options):
    for number, columns in enumerate(boxes):
        write(root / (pattern % number), columns, omega_m(number), **options)
    write_table(root / table)
    if table.endswith(LATIN):
        np.savetxt(root / table, np.loadtxt(root / table, usecols=range(1, 7)))
    return root


def publish(folder, boxes):
    lay_out(folder, [], "", LATIN)
    rows = np.vstack([np.column_stack([box[name] for name in PUBLISHED] + [-box["V"]] * 3) for box in boxes])
    rows = rows * [1e-3 if name.startswith("R") else 1 for name in [*PUBLISHED, "U", "K", "g"]]
    counts = [len(box["Mstar"]) for box in boxes]
    np.savetxt(folder / "galaxies_Astrid_z=0.00.txt", rows, header="| gas mass | stellar mass | ...")
    np.savetxt(folder / "offset_Astrid_z=0.00.txt", np.c_[np.cumsum([0, *counts[:-1]]), counts], "%d", header="offset")
    return folder


def test_every_layout_gives_the_same_store(tmp_path, work, ingested, boxes):
    ingested(lay_out(tmp_path / "2024", boxes, f"{SET}/LH_%d/{NEW}", TABLE))
    expected, (reference,) = load(work, "Astrid"), Manifest.read(work).datasets
    assert len(expected) == sum(len(box["Mstar"]) for box in boxes)
    for name, (start, pattern, table, options) in LAYOUTS.items():
        shutil.rmtree(work)
        write = write_chunks if "chunks" in name else write_catalog
        root = lay_out(tmp_path / name, boxes, pattern, table, write, **options)
        before = listing(root)
        ingested(root / start)
        assert listing(root) == before
        assert [(s.label, s.checksum) for s in Manifest.read(work).datasets] == [(reference.label, reference.checksum)]
        pd.testing.assert_frame_equal(load(work, "Astrid"), expected, check_exact=True, obj=name)

    shutil.rmtree(work)
    ingested(publish(tmp_path / "published", boxes))  # its numbers were rounded otherwise, on their way to text
    pd.testing.assert_frame_equal(load(work, "Astrid"), expected, rtol=3e-7, atol=0)


@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("galaxies", lambda text: text[: len(text) // 2], "may be truncated"),
        ("galaxies", lambda text: text.replace("e-03", "e+03"), "too large to be in Mpc/h"),
        ("galaxies", lambda text: text.replace("e+09", "x", 1), "columns of numbers"),
        ("galaxies", lambda text: text.replace("\n", "\n-", 2), "Mg .* is negative"),
        ("offset", lambda text: text.replace("12 12\n", ""), "line 3: expected the first row, 12"),
    ],
)
def test_damaged_published_files_name_the_cause(tmp_path, ingested, file, change, cause):
    path = publish(tmp_path / "text", [subhalos(number) for number in range(3)]) / f"{file}_Astrid_z=0.00.txt"
    path.write_text(change(path.read_text()))
    with pytest.raises(GalpipeError, match=cause):
        ingested(path.parent)


def test_old_and_new_names_mix_and_headers_decide_the_redshift(raw, work, ingested):
    catalog(raw, 1).rename(catalog(raw, 1).with_name(OLD))
    write_tree(raw, [0, 1, 2, 40, 41], snapshot=33, z=2.9)
    ingested()
    assert {sample.z: len(sample.counts) for sample in Manifest.read(work).datasets} == {0: 5, 2.9: 5}


def test_z_takes_the_nearest_snapshot_and_records_the_true_redshift(tmp_path, work, ingested):
    raw = write_tree(write_tree(tmp_path / "r", snapshot=62, z=0.9501), snapshot=60, z=1.0452)
    assert "passed over z = 0.95" in ingested(raw, redshifts=[1])
    assert load(work, "Astrid", z=1).attrs["z"] == 1.05
    with pytest.raises(GalpipeError, match=r"within 0.1 of z = 2: Astrid LH has z = 0.95, 1.05"):
        ingested(raw, redshifts=[2])


def test_without_z_rare_snapshots_are_passed_over_and_of_many_the_papers_are_taken(tmp_path, raw, work, ingested):
    write_tree(raw, [0], snapshot=44, z=2)
    assert "passed over z = 2" in ingested()
    for number in range(10):
        write_tree(tmp_path / "full", [0], snapshot=number, z=number / 2)
    assert "passed over z = 0.5, 1.5, 2.5, 3.5, 4, 4.5" in ingested(tmp_path / "full")
    assert [sample.z for sample in Manifest.read(work).datasets] == [0, 1, 2, 3]


def test_sets_are_told_apart_by_their_folders_and_1p_is_numbered_by_row(raw, work, ingested):
    write_catalog(raw / SET / "1P_p1_2" / NEW, subhalos(0), 0.5)
    rows = f"{HEADER}\n1P_p1_n2 0.1 0.8 1 1 1 1 67\n1P_p1_2 0.5 0.8 1 1 1 1 67\n"
    (raw / TABLE.replace("LH", "1P")).write_text(rows)
    assert "Astrid LH" not in ingested(sets=["1p"])
    sample = Manifest.read(work).find("Astrid")
    assert (sample.counts, sample.fixed["sigma_8"], "Omega_m" in sample.fixed) == ({1: 8}, 0.8, False)
    ingested()
    assert Manifest.read(work).find("Astrid").set == "LH"


def test_another_box_is_another_suite_and_dark_twins_are_passed_over(raw, work, ingested):
    write_catalog(raw / "FOF_Subfind/Astrid/L50n512/LH/LH_0" / NEW, subhalos(0), omega_m(0))
    write_table(raw / TABLE.replace("L25n256", "L50n512"))
    dark = write_catalog(raw / "FOF_Subfind/Astrid_DM/L25n256/LH/LH_0" / NEW, subhalos(0)).parent
    assert "Astrid_DM LH: passed over, as dark-matter-only" in ingested()
    assert [sample.suite for sample in Manifest.read(work).datasets] == ["Astrid", "Astrid-L50n512"]
    with pytest.raises(GalpipeError, match="dark-matter-only"):
        ingested(dark)


def test_links_are_one_copy_but_two_files_are_two(raw, ingested):
    (raw / "loop").symlink_to(raw)
    twin = raw / "Sims/Astrid/LH_1" / NEW
    twin.parent.mkdir(parents=True)
    twin.symlink_to(catalog(raw, 1))
    assert "from 5 of 200" in ingested()
    twin.unlink()
    shutil.copy(catalog(raw, 1), twin)
    with pytest.raises(GalpipeError, match=r"LH_1/groups_090.hdf5 and .*Sims.* are two copies"):
        ingested()


def test_what_is_not_there_is_named(tmp_path, raw, ingested):
    with pytest.raises(GalpipeError, match="is not a folder"):
        ingested(tmp_path / "absent")
    with pytest.raises(GalpipeError, match="holds no simulation folders"):
        ingested(raw / "Parameters")
    with pytest.raises(GalpipeError, match=r"SIMBA\. It holds Astrid LH"):
        ingested(suites=["SIMBA"])
    (raw / TABLE).rename(raw / TABLE.replace("_Astrid", "_SIMBA"))
    with pytest.raises(GalpipeError, match=f"no parameter table. Download {TABLE}"):
        ingested()
