"""The suites whose files lie elsewhere than Astrid's: on a server, and in a copy of the whole tree."""

import pytest

from galpipe import GalpipeError, load
from galpipe.cli.fetch import fetch
from galpipe.cli.inspection import describe
from galpipe.store.ingest import ingest
from galpipe.store.manifest import Manifest
from galpipe.store.request import Request
from tests.catalog.nginx import serve
from tests.catalog.trees import subhalos, write_catalog

HEADER = "#Name Omega0 sigma8 OmegaBaryon seed\n"
# The set's folder, its table under Parameters/, the table's header, and Omega_m.
SETS = {
    "IllustrisTNG CV": ("IllustrisTNG/L25n256/CV", "IllustrisTNG/CosmoAstroSeed_IllustrisTNG_L25n256_CV", HEADER, 0.3),
    "IllustrisTNG-L50n512 CV": (
        "IllustrisTNG/L50n512/CV", "IllustrisTNG/CosmoAstroSeed_IllustrisTNG_L50n512_CV", HEADER, 0.31
    ),
    "IllustrisTNG-L50n512 SB35": (
        "IllustrisTNG/L50n512/SB35", "IllustrisTNG/CosmoAstroSeed_IllustrisTNG_L50n512_SB35", HEADER, 0.4
    ),
    "Swift-EAGLE LH": ("Swift-EAGLE/L25n256/LH", "EAGLE/CosmoAstroSeed_SwiftEAGLE_L25n256_LH", HEADER, 0.2),
    "Swift-EAGLE CV": ("Swift-EAGLE/L25n256/CV", "Swift-EAGLE/CosmoAstroSeed_SwiftEAGLE_L25n256_CV", HEADER, 0.25),
    "CROCODILE SB3": ("CROCODILE/L25n256/SB3", "CROCODILE/CosmoAstroSeed_CROCODILE_L25n256_SB3", "", 0.15),
}  # fmt: skip
INFO = "ParamName,LogFlag,Description\nOmega0,0,OmegaMatter\nsigma8, 0, the amplitude -- s8\nOmegaBaryon,0,baryons"


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("camels")
    for label, (folder, table, header, omega_m) in SETS.items():
        simulation = f"{label.split()[1]}_0"
        write_catalog(root / "FOF_Subfind" / folder / simulation / "groups_090.hdf5", subhalos(0), omega_m)
        path = root / "Parameters" / f"{table}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{header}    {simulation} {omega_m} 0.8 0.04 25000\n")
    (root / "Parameters/CROCODILE/Info_crocodile_L25n256_3params.csv").write_text(INFO)
    for zooms in ("FOF_Subfind/IllustrisTNG/zoom/GZ28", "Sims/IllustrisTNG_DM/zoom/zoom/GZ28"):
        write_catalog(root / zooms / "GZ28_0/groups_090.hdf5", subhalos(0))
    return root


@pytest.mark.parametrize(
    ("suite", "label"),
    [
        ("IllustrisTNG", "IllustrisTNG-L50n512 SB35"),
        ("illustristng-l50n512", "IllustrisTNG-L50n512 CV"),
        ("IllustrisTNG", "IllustrisTNG CV"),
        ("SwiftEAGLE", "Swift-EAGLE LH"),
        ("swift-eagle", "Swift-EAGLE CV"),
        ("crocodile", "CROCODILE SB3"),
    ],
)
def test_the_same_names_fetch_ingest_and_load_a_set(tree, tmp_path, suite, label):
    raw, work, set = tmp_path / "raw", tmp_path / "work", label.split()[1]
    with serve(tree, tmp_path / "nginx") as nginx:
        fetch(suite, raw, set=set.lower(), url=nginx.url())
    ingest(Request(raw, work, [suite], [set]))
    assert [dataset.label for dataset in Manifest.read(work).datasets] == [f"{label} z=0"]
    galaxies = load(work, suite, set)
    assert galaxies[["Omega_m", "Omega_b"]].to_numpy().tolist() == [[SETS[label][-1], 0.04]] * 8


def test_a_whole_tree_gives_each_set_its_own_table_and_its_zooms_are_passed_over(tree, tmp_path):
    said = []
    ingest(Request(tree, tmp_path), notify=said.append)
    found = {f"{dataset.suite} {dataset.set}": dataset.fixed["Omega_m"] for dataset in Manifest.read(tmp_path).datasets}
    assert found == {label: omega_m for label, (*_, omega_m) in SETS.items()}
    assert "zoom GZ28: passed over, as zooms of single halos." in said
    assert "  zooms of single halos, so ingest passes over it" in describe(tree, None)
    with pytest.raises(GalpipeError, match="are zooms of single halos"):
        ingest(Request(tree / "FOF_Subfind/IllustrisTNG/zoom", tmp_path))
