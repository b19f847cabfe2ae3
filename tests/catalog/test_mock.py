import numpy as np
import pytest

from galpipe import GalpipeError, load
from galpipe.catalog.mock import write_mock
from galpipe.catalog.subfind import read_catalog
from galpipe.catalog.toy import CODES, draw_subhalos
from galpipe.store.ingest import ingest
from galpipe.store.manifest import Manifest
from galpipe.store.request import Request
from tests.catalog.trees import TABLE, catalog, listing, write_tree


def test_the_mock_is_a_camels_tree_that_says_it_is_synthetic(tmp_path):
    raw, work = tmp_path / "raw", tmp_path / "work"
    assert write_mock(raw, 3) == 48
    ingest(Request(raw, work))
    samples = Manifest.read(work).datasets
    assert {(s.suite, s.z) for s in samples} == {
        (suite, z) for suite in CODES for z in (0, 1 if suite == "Astrid" else 1.05, 2, 3.01)
    }
    assert all(sample.synthetic and "synthetic" in sample.describe() for sample in samples)
    galaxies = load(work, "SIMBA")
    assert galaxies.attrs["synthetic"]
    assert all(0.03 < (galaxies[name] == 0).mean() < 0.7 for name in ("Mg", "MBH", "Zg", "SFR"))
    assert 1e8 <= read_catalog(catalog(raw, 0), 1e4).columns["Mstar"].min() < 2e8

    before = listing(raw)
    assert write_mock(raw, 3) == 0
    assert listing(raw) == before
    assert write_mock(raw, 4) == 16
    assert before.items() < listing(raw).items()


@pytest.mark.parametrize("real", ["table", "catalog"])
def test_the_mock_keeps_away_from_real_data(tmp_path, real):
    write_tree(tmp_path, [500])
    (catalog(tmp_path, 500) if real == "table" else tmp_path / TABLE).unlink()
    before = listing(tmp_path)
    with pytest.raises(GalpipeError, match="is not mock data"):
        write_mock(tmp_path, 3)
    assert listing(tmp_path) == before


def test_the_toy_model_carries_omega_m_in_its_baryons_and_its_counts():
    rng = np.random.default_rng(0)
    low, high = (draw_subhalos(CODES["Astrid"], np.array([m, 0.8, 1, 1, 1, 1]), 0, rng) for m in (0.15, 0.45))
    fractions = [np.median((box["Mg"] / box["Mt"])[box["Mg"] > 0]) for box in (low, high)]
    assert fractions[0] / fractions[1] == pytest.approx(3, rel=0.1)
    assert (high["Mstar"] >= 5e8).sum() > 1.3 * (low["Mstar"] >= 5e8).sum()
