import h5py
import numpy as np
import pytest

from galpipe.catalog.subfind import MAX_SUBHALOS, read_catalog
from galpipe.errors import GalpipeError
from tests.catalog.trees import NAMES, subhalos, write_catalog, write_chunks

KEPT = [1, 2, 4, 5, 7, 8, 10, 11]


@pytest.mark.parametrize("options", [{}, {"dtype": "f8"}, {"dtype": ">f4"}, {"compression": "gzip"}], ids=str)
@pytest.mark.parametrize("write", [lambda *a, **k: [write_catalog(*a, **k)], write_chunks], ids=["whole", "chunks"])
def test_each_property_comes_from_its_field(tmp_path, write, options):
    columns = subhalos(0)
    for path in write(tmp_path / "groups_044.hdf5", columns, 0.25, z=2.0, **options):
        catalog = read_catalog(path, 5e8)
        assert (catalog.redshift, catalog.omega_m, catalog.synthetic) == (2.0, 0.25, False)
        assert list(catalog.columns["subhalo"]) == KEPT
        for name in NAMES:
            np.testing.assert_allclose(catalog.columns[name], columns[name][KEPT], rtol=2e-7)


def test_real_chunks_give_the_published_galaxies(real_data):
    table = np.genfromtxt(real_data / "tng100/tng100-2_galaxies.csv", delimiter=",", names=True)
    for number in (1, 16):
        path = real_data / f"tng100/TNG100-2_fof_subhalo_tab_099.{number}.hdf5"
        catalog = read_catalog(path, 5e8, whole=False)
        with h5py.File(path) as file:
            massive, genuine = file["Subhalo/SubhaloMassType"][:, 4] >= 0.05, file["Subhalo/SubhaloFlag"][:]
        assert catalog.spurious == (massive & ~genuine).sum() > 0
        np.testing.assert_array_equal(catalog.subhalo, np.flatnonzero(massive & genuine))
        rows = table[[np.abs(table["Mstar"] - mstar).argmin() for mstar in catalog.columns["Mstar"]]]
        for name in NAMES:
            np.testing.assert_allclose(catalog.columns[name], rows[name], rtol=3e-7)
    empty = read_catalog(real_data / "tng100/TNG100-1_fof_subhalo_tab_099.1.hdf5", 5e8, whole=False)
    assert [len(empty.properties[name]) for name in NAMES] == [0] * 14


def test_a_galaxy_exactly_at_the_cut_is_kept(tmp_path):
    columns = subhalos(0, 3) | {"Mstar": [4.9999e8, 5e8, 0]}
    assert list(read_catalog(write_catalog(tmp_path / "c.hdf5", columns), 5e8).subhalo) == [1]


def test_spurious_objects_are_dropped_and_counted_whatever_their_values(tmp_path):
    columns = subhalos(0)
    columns["Vmax"][:2] = np.nan
    catalog = read_catalog(write_catalog(tmp_path / "c.hdf5", columns, flag=np.arange(12) > 2), 5e8)
    assert (list(catalog.subhalo), catalog.spurious) == (KEPT[2:], 2)


def test_chunks_must_be_all_there_and_of_one_catalog(tmp_path):
    chunks = write_chunks(tmp_path / "groups_090.hdf5", subhalos(0))
    chunks[2].unlink()
    with pytest.raises(GalpipeError, match=r"groups_090\.2\.hdf5 is missing"):
        read_catalog(chunks[1], 5e8)
    assert list(read_catalog(chunks[3], 5e8, whole=False).subhalo) == [1, 2, 4, 5]
    write_chunks(tmp_path / "other.hdf5", subhalos(0), 0.4)[2].rename(chunks[2])
    with pytest.raises(GalpipeError, match="not from the same catalog"):
        read_catalog(chunks[1], 5e8)
    with pytest.raises(GalpipeError, match="one of 4 chunks"):
        read_catalog(chunks[1].rename(tmp_path / "groups_090.hdf5"), 5e8)


def edit(change):
    def damage(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return damage


def assign(field, index, value):
    return edit(lambda file: file["Subhalo"][field].__setitem__(index, value))


def transpose(file):
    file["Subhalo/SubhaloVel"] = file["Subhalo"].pop("SubhaloVel")[:].T


def inflate(file):
    del file["Subhalo/SubhaloMassType"], file["Header"].attrs["Nsubgroups_ThisFile"]
    file.create_dataset("Subhalo/SubhaloMassType", (100 * MAX_SUBHALOS, 6), "f4", chunks=True)


DAMAGE = {
    "is empty": lambda path: path.write_bytes(b""),
    "is a web page": lambda path: path.write_text("\n<!DOCTYPE html><title>403 Forbidden</title>"),
    "is truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "is not an HDF5 file": lambda path: path.write_text("Mstar,Vmax\n1,2\n"),
    "is damaged": lambda path: path.write_bytes(path.read_bytes().replace(b"SNOD", b"\0\0\0\0")),
    "has no Header": edit(lambda file: file.pop("Header")),
    "has no Subhalo group": edit(lambda file: file.pop("Subhalo")),
    "lacks Subhalo/SubhaloVmax": edit(lambda file: file.pop("Subhalo/SubhaloVmax")),
    "dark-matter-only": edit(lambda f: [f.pop(f"Subhalo/Subhalo{name}") for name in ("SFR", "StarMetallicity")]),
    r"SubhaloVel has shape \(3, 12\)": edit(transpose),
    "the limit for one file": edit(inflate),
    "UnitLength_in_cm": edit(lambda file: file.create_group("Parameters").attrs.update(UnitLength_in_cm=3.09e24)),
    "Mstar .* is NaN for subhalo 3": assign("SubhaloMassType", (3, 4), np.nan),
    "SFR .* is negative for subhalo 4": assign("SubhaloSFR", 4, -1),
    "J .* is infinite for subhalo 5": assign("SubhaloSpin", (5, 0), -np.inf),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_bad_catalog_names_the_file_and_the_cause(tmp_path, cause):
    path = write_catalog(tmp_path / "groups_090.hdf5", subhalos(0))
    DAMAGE[cause](path)
    with pytest.raises(GalpipeError, match=cause) as caught:
        read_catalog(path, 5e8)
    assert str(path) in str(caught.value)
