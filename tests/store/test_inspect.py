import pytest

import galpipe
from galpipe import GalpipeError
from galpipe.cli.inspection import describe
from tests.catalog.trees import TABLE, catalog, write_tree
from tests.conftest import run


def said(path, job=None):
    return "\n".join(describe(path, job))


def test_a_raw_tree_shows_its_snapshots_and_faults(raw):
    write_tree(raw, [0], snapshot=44, z=2)
    catalog(raw, 0, snapshot=32).write_text("<html>")
    text = run("galpipe", "inspect", raw)
    for fact in (
        "Omega_m 0.1 to 0.498",
        "5 of 200 simulations at z = 0\n",
        "1 of 200 simulations at z = 2",
        "web page",
    ):
        assert fact in text
    (raw / TABLE).unlink()
    assert "has no parameter table" in said(raw)
    assert "a catalog at z = 0.00 with Omega_m = 0.18; 8 galaxies" in said(catalog(raw, 40))


def test_a_store_shows_what_a_campaign_lacks(tmp_path, work, ingested):
    ingested()
    job = tmp_path / "job.toml"
    job.write_text("[[study]]\nname = 'a'\nsuites = ['Astrid']\n[[study]]\nname = 'b'\nsuites = ['SIMBA']\n")
    text = said(work / "store", job)
    for fact in ("Astrid LH z=0: 40 galaxies", "Omega_b fixed at 0.049", "1 of its 2 studies", "SIMBA is not ingested"):
        assert fact in text
    next(work.rglob("*.h5")).write_bytes(b"")
    with pytest.raises(GalpipeError, match="is damaged"):
        said(work)


@pytest.mark.slow
def test_a_model_shows_where_it_holds(tmp_path, work, ingested):
    ingested(write_tree(tmp_path / "more", range(60)))
    model = galpipe.train(work, "Astrid", epochs=1)
    model.save(tmp_path / "model")
    assert said(tmp_path / "model") == model.describe()
