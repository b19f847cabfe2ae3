"""What users stored with a released galpipe opens whole, and gives the answers that it gave then."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import galpipe
from galpipe.search.storage import Journal
from tests.conftest import run

RELEASE = Path(__file__).parent / "released" / "0.1.0"


@pytest.fixture
def work(tmp_path):
    return shutil.copytree(RELEASE / "work", tmp_path / "work")


def assert_same(found, name):
    """To rounding, which differs between kinds of CPU. Later releases may add columns, and reword reasons."""
    expected = pd.read_csv(RELEASE / name).drop(columns="reason", errors="ignore")
    pd.testing.assert_frame_equal(pd.read_csv(found)[list(expected)], expected, rtol=1e-4, atol=1e-4)


def test_the_store_holds_its_galaxies(work, tmp_path):
    galpipe.load(work, "Astrid", simulations=range(30, 34)).to_csv(tmp_path / "galaxies.csv", index=False)
    assert (tmp_path / "galaxies.csv").read_text() == (RELEASE / "galaxies.csv").read_text()
    assert [len(galpipe.load(work, suite)) for suite in ("Astrid", "SIMBA")] == [322, 349]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"), [("predicted.csv", []), ("combined.csv", ["--combine", "--by=simulation"])]
)
def test_the_model_gives_its_answers(tmp_path, name, options):
    model = RELEASE / "work/models/pinned.safetensors"
    run("galpipe", "predict", model, RELEASE / "galaxies.csv", "--same-code", "--out", tmp_path / name, *options)
    assert_same(tmp_path / name, name)


def test_without_same_code_its_error_bars_are_as_wide_as_the_prior(tmp_path):
    model, released = (
        galpipe.Model.load(RELEASE / "work/models/pinned.safetensors"),
        pd.read_csv(RELEASE / "predicted.csv"),
    )
    model.save(tmp_path / "again")
    for opened in (model, galpipe.Model.load(tmp_path / "again")):
        rows = opened.predict(RELEASE / "galaxies.csv")
        pd.testing.assert_series_equal(rows["Omega_m_mean"], released["Omega_m_mean"], check_dtype=False, rtol=1e-4)
        assert rows["Omega_m_std"].min() > 0.1
        assert opened.combine(RELEASE / "galaxies.csv", by="simulation")["Omega_m_std"].min() > 0.1


def test_the_study_has_its_trials(work):
    status = json.loads(run("galpipe", "status", "--json", "--work", work))
    [study] = status["studies"]
    assert (status["state"], study["complete"]) == ("done", 3)
    assert min(trial.value for trial in Journal(work).trials(study["name"])) == study["best_value"]


@pytest.mark.slow
@pytest.mark.parametrize("scored_again", [False, True])
def test_the_results_are_reported(work, scored_again):
    from galpipe.report.build import build_report

    if scored_again:
        (work / "results/studies/pinned/metrics.parquet").unlink()
        run("galpipe", "report", "--work", work)
    build_report(work)
    assert_same(work / "report/metrics.csv", "metrics.csv")
    assert (work / "report/fig03.png").exists() and len(pd.read_csv(work / "report/extra/history.csv")) == 3
