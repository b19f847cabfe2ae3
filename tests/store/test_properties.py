"""Ingest of other properties than the paper's, from catalogs of Arepo and of Gadget-4."""

import json
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from galpipe import GalpipeError, paths
from galpipe.catalog.properties import KNOWN, Property
from galpipe.catalog.subfind import read_catalog
from galpipe.dataset.sources import load
from galpipe.store.choice import catalog_properties
from galpipe.store.load import signatures
from galpipe.store.manifest import Manifest
from tests.catalog.trees import NAMES, catalog, listing, subhalos, write_chunks, write_tree
from tests.conftest import run
from tests.test_released import RELEASE

KEPT = np.array([1, 2, 4, 5, 7, 8, 10, 11])
HOST = np.array([0, 0, 0, 0, 1, 1, 1, 1, 3, 3, 4, 4])  # halo 2 has no subhalo
HALOS = {"GroupFirstSub": np.array([0, 4, -1, 8, 10]), "Group_M_Crit200": np.array([50.0, 40, 30, 20, 10])}
CENTRAL, MHOST = [0, 0, 1, 0, 0, 1, 1, 0], [5e11, 5e11, 4e11, 4e11, 4e11, 2e11, 1e11, 1e11]


def add_fields(path, subhalos=slice(None), halos=slice(None)):
    with h5py.File(path, "r+") as file:
        file["Header"].attrs["Ngroups_ThisFile"] = len(HALOS["GroupFirstSub"][halos])
        file.create_group("Group").update({name: values[halos] for name, values in HALOS.items() if len(values[halos])})
        if len(HOST[subhalos]):
            file["Subhalo/SubhaloGrNr"] = HOST[subhalos]
            file["Subhalo/SubhaloStellarPhotometrics"] = -np.add.outer(np.arange(12), np.arange(8) / 10)[subhalos]


def as_gadget4(path):
    with h5py.File(path, "r+") as file:
        header = file["Header"].attrs
        file.create_group("Parameters").attrs["Omega0"] = header.pop("Omega0")
        for count in ("ThisFile", "Total"):
            header[f"Nsubhalos_{count}"] = np.uint64(header.pop(f"Nsubgroups_{count}"))
        if "SubhaloGrNr" in file["Subhalo"]:
            file["Subhalo"].move("SubhaloGrNr", "SubhaloGroupNr")
            file["Subhalo/SubhaloMassType"] = file["Subhalo"].pop("SubhaloMassType")[:, :5]
            del file["Subhalo/SubhaloStarMetallicity"], file["Subhalo/SubhaloBHMass"]


@pytest.fixture
def raw(raw):
    for path in raw.rglob("*.hdf5"):
        add_fields(path)
    return raw


def test_magnitudes_hosts_and_named_fields(work, ingested):
    asked = ["Mdm=SubhaloMassType[1]", "paper", "mhost", "central", "mag_r", "U=SubhaloStellarPhotometrics[0]:linear"]
    ingested(properties=asked)
    found = load(work, "Astrid", simulations=[40])
    assert list(found)[2:21] == [*NAMES, "mag_r", "central", "Mhost", "Mdm", "U"]
    expected = [CENTRAL, MHOST, -KEPT - 0.5, -KEPT, found.Mg + 7e10]
    np.testing.assert_allclose(found[["central", "Mhost", "mag_r", "U", "Mdm"]].T, expected, rtol=1e-6)
    assert "No catalog had to be read" in ingested(properties=asked[::-1])
    assert "No catalog had to be read" in ingested()


@pytest.mark.parametrize("gadget4", [False, True])
def test_a_host_may_lie_in_another_chunk(tmp_path, gadget4):
    chunks = write_chunks(tmp_path / "groups_090.hdf5", subhalos(0), 0.25)
    rows = [slice(0), slice(6), slice(0), slice(6, 12)]
    for chunk, own, halos in zip(chunks, rows, [slice(2), slice(0), slice(2, 4), slice(4, 5)], strict=True):
        add_fields(chunk, own, halos)
        if gadget4:
            as_gadget4(chunk)
    wanted = catalog_properties(["central", "Mhost", "Vmax"])
    found = read_catalog(chunks[3], 5e8, wanted)
    assert (found.omega_m, list(found.subhalo), list(found.properties["central"])) == (0.25, list(KEPT), CENTRAL)
    np.testing.assert_allclose(found.properties["Mhost"], MHOST, rtol=1e-6)
    with pytest.raises(GalpipeError, match="--whole"):
        read_catalog(chunks[3], 5e8, wanted, whole=False)


def test_other_properties_change_the_format_and_the_checksum_but_no_signature(raw, work, ingested):
    def state():
        manifest = Manifest.read(work)
        format = json.loads(paths.manifest(work).read_text())["format"]
        return format, manifest.datasets[0].checksum, signatures(manifest, manifest.datasets[0])

    ingested()
    plain = state()
    assert "Read 5 catalogs" in ingested(properties=["central"])
    assert (plain[0], state()[0]) == (1, 2) and state()[1] != plain[1] and state()[2] == plain[2]
    ingested(properties=["paper"])
    assert state() == plain
    catalog(raw, 1).unlink()
    with pytest.raises(GalpipeError, match=r"have other properties.*--prune"):
        ingested(properties=["central"])


def test_a_released_store_keeps_its_files_when_another_suite_joins(raw, work, ingested):
    shutil.copytree(RELEASE / "work/store", work / "store")
    before, files = Manifest.read(work).datasets, listing(work / "store/SIMBA_LH_z0.00")
    assert [dataset.checksum for dataset in before] == json.loads(paths.manifest(work).read_text())["checksums"]
    ingested(write_tree(raw, [0, 1, 2, 40, 41], snapshot=44, z=2), redshifts=[2], properties=["Vmax"])
    assert [dataset for dataset in Manifest.read(work).datasets if dataset.z == 0] == before
    assert listing(work / "store/SIMBA_LH_z0.00") == files


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("Mgas", "no such property.*Mhost"),
        ("SFR:linear", "fixed scale"),
        ("SubhaloSFR:signed", ":log or :linear"),
        ("sfr=SubhaloSFRinRad", "is taken"),
        ("Omega_m=SubhaloVmax", "both a property and a parameter"),
        ("SubhaloWindMass", "lacks Subhalo/SubhaloWindMass"),
        ("Group_R_Crit200", "lacks Group/Group_R_Crit200"),
        ("SubhaloMassType", r"6 columns.*SubhaloMassType\[0\]"),
        ("SubhaloMassType[6]", "no column 6"),
        ("SubhaloVel[0]", "is negative.*:linear"),
    ],
)
def test_a_wrong_property_is_refused_with_the_remedy(ingested, item, cause):
    with pytest.raises(GalpipeError, match=cause):
        ingested(properties=[item])


@given(st.lists(st.sampled_from([*KNOWN, "a", "=", "SubhaloMass", "Group_X", "[1]", "[", ":", "log", " "]), max_size=5))
def test_any_item_is_refused_or_survives_json(parts):
    try:
        chosen = catalog_properties(["".join(parts)])
    except GalpipeError as error:
        assert "--properties" in str(error)
    else:
        assert all(Property(**json.loads(json.dumps(known._asdict()))) == known for known in chosen.values())


@pytest.mark.slow
@pytest.mark.slow
def test_ranks_get_the_properties(raw, work):
    run("galpipe", "ingest", raw, "--work", work, "--ranks", 2, "--properties", "central, Mdm=SubhaloMassType[1]")
    assert list(Manifest.read(work).find("Astrid").properties) == ["Mstar", "central", "Mdm"]
