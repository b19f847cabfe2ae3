"""Whole jobs on tables of galaxies, from their models to their pages."""

import h5py
import numpy as np
import pandas as pd
import pytest

import galpipe
from galpipe import GalpipeError, Results
from galpipe.analysis.earlier import earlier_jobs
from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.observation import AMPLITUDE_SPREAD, TILT
from galpipe.store.request import Request
from galpipe.store.table import ingest_table
from galpipe.templates import TEMPLATES
from tests.analysis.planted import trained
from tests.conftest import run

pytestmark = pytest.mark.slow

SMALL = {"members": 1, "width": 32, "depth": 2}
STUDY = SMALL | {"suites": ["Home"], "epochs": 10, "split": "0-99,100-119,120-139"}
OFFSET, NOISE = 0.1, 0.03


def add_table(work, suite, omega_m, galaxies=100, offset=0.0, z=0.0):
    """`size` measures Omega_m to NOISE. Of the paper's properties, there is only Mstar."""
    rng = np.random.default_rng([len(omega_m), int(z)])
    truth = np.repeat(omega_m, galaxies)
    table = pd.DataFrame({"simulation": np.arange(len(omega_m)).repeat(galaxies), "Omega_m": truth})
    table["Mstar"] = 10 ** rng.uniform(9, 10.5, len(truth))
    table["size"] = 10 ** rng.normal(truth + offset, NOISE)
    table["colour"], table["central"] = rng.normal(size=len(truth)), rng.integers(2, size=len(truth))
    table.to_parquet(path := work / f"{suite}.parquet")
    ingest_table(Request(path, work, [suite], redshifts=[z]), lambda line: None)


@pytest.fixture
def work(tmp_path):
    for z in (0.0, 1.0):
        add_table(tmp_path, "Home", np.random.default_rng(0).uniform(0.1, 0.5, 140), z=z)
    add_table(tmp_path, "One", [0.25], 800, OFFSET)
    add_table(tmp_path, "Three", [0.2, 0.25, 0.3], 300, OFFSET)
    return tmp_path


def exact_chi2(galaxies, shift):
    """Of the true posterior under the uniform prior, where `size` may be shifted as `Observation` describes."""
    omega_m, (z, weights) = np.linspace(0.1, 0.5, 201), np.polynomial.hermite_e.hermegauss(15)
    amplitude = np.exp(AMPLITUDE_SPREAD * z - AMPLITUDE_SPREAD**2)
    log_mass, log_size = (np.log10(galaxies[name].to_numpy(float))[:, None, None] for name in ("Mstar", "size"))
    variance = NOISE**2 + (amplitude * shift) ** 2 * (1 + (TILT * (log_mass - log_mass.mean())) ** 2)
    posterior = (np.exp(-0.5 * (log_size - omega_m[:, None]) ** 2 / variance) / np.sqrt(variance)) @ weights
    mean, square = (posterior @ omega_m**power / posterior.sum(1) for power in (1, 2))
    return np.mean((galaxies["Omega_m"] - mean) ** 2 / (square - mean**2))


def test_a_planted_offset_is_measured_allowed_for_and_adapted_away(work):
    tests = [{"suite": "One", "simulations": "all"}, {"suite": "Three", "simulations": "all", "adapt_on": ["1"]}]
    study = STUDY | {"name": "codes", "tests": tests, "cross_code": True, "figures": [4, 9]}
    trained(work, {"study": [study | {"systematics": {"size": OFFSET}}]})
    page = galpipe.make_report(work).read_text(encoding="utf-8")
    results = Results(work)

    single = results.table("cross_code").query("size == '1'").set_index(["sample", "answer"])
    for suite, unseen in (("One", 400), ("Three", 600)):
        scores, galaxies = single.loc[f"{suite} LH z=0"], galpipe.load(work, suite)
        assert set(scores["catalogs"]) == {unseen}
        assert scores["chi2"]["paper"] == pytest.approx(exact_chi2(galaxies, shift=0), rel=0.15)  # about 12
        assert scores["chi2"]["default"] == pytest.approx(exact_chi2(galaxies, shift=OFFSET), rel=0.2)  # about 1.3
        assert scores["rmse"]["adapted"] < 0.5 * scores["rmse"]["paper"]
    assert set(results.table("cross_code_points", test="Three")["simulation"]) == {0, 2}
    departure = results.table("departures", test="One").set_index("property")
    assert departure.loc["size", "allowed"] == OFFSET
    assert departure.loc["size", "zero_point"] == pytest.approx(OFFSET, abs=0.005)  # four standard errors
    assert "(One), the model is adapted on half" in page
    assert {"Mstar", "size"} < set(pd.read_csv(work / "report/fig09.csv"))


def test_several_redshifts_and_a_selection(work):
    tests = [{"suite": "Three", "z": 0, "simulations": "all"}, {"suite": "One", "z": 0}]
    study = STUDY | {"name": "both", "z": [0, 1], "select": "central=1", "tests": tests, "figures": [1, 2, 4, 5, 8]}
    trained(work, {"study": [study]})
    page = galpipe.make_report(work).read_text(encoding="utf-8")
    own = Results(work).metrics().query("test == 'Home' and cut == 'none'")
    assert list(own["z"]) == [0, 1]
    assert list(own["rmse"]) == pytest.approx([0.03, 0.03], abs=0.006)
    assert set(Results(work).predictions()["central"]) == {1}
    assert "for a small suite, give the test simulations" in page
    assert "Figures not drawn" not in page


def test_the_papers_recipe_and_a_study_like_a_survey_get_every_figure(work):
    survey = galpipe.load(work, "One")[["Mstar", "size"]].assign(e_size=0.1)
    survey.assign(size=survey["size"].mask(survey.index % 3 == 0)).to_csv(work / "survey.csv", index=False)
    like = STUDY | {"name": "like", "epochs": 2, "like": str(work / "survey.csv"), "figures": [1, 8]}
    trained(work, {"study": [like, STUDY | {"name": "paper", "epochs": 2, "recipe": "paper"}]})
    galpipe.make_report(work)
    drawn = {path.stem for path in (work / "report").rglob("*.png")}
    assert {
        "fig08",
        *(f"{kind}-{name}" for kind in ("calibration", "kinds", "why") for name in ("like", "paper")),
    } <= drawn


def test_a_second_job_keeps_all_that_the_first_one_made(work):
    def contents(folder):
        files = [path for part in ("report", "results") for path in (folder / part).rglob("*") if path.is_file()]
        return {path.relative_to(folder): path.read_bytes() for path in files}

    first = STUDY | {"name": "same", "epochs": 1, "figures": [1, 5]}
    trained(work, {"title": "../First", "study": [first]})
    galpipe.make_report(work)
    made = contents(work)

    trained(work, {"title": "Second", "study": [first | {"properties": ["Mstar"], "figures": [1]}]})
    for _ in range(2):
        page = galpipe.make_report(work).read_text(encoding="utf-8")
    [kept] = earlier_jobs(work)
    assert contents(kept) == made
    assert (Results(kept).title, Results(work).title) == ("../First", "Second")
    assert "<h1>Second" in page and f"earlier/{kept.name}/report" in page
    assert not (work / "report/fig05.png").exists()


def test_a_simulation_to_adapt_on_must_exist(work):
    with pytest.raises(GalpipeError, match="adapt_on names '7', but the simulations of Three LH z=0 are 0, 1, 2"):
        trained(work, {"study": [STUDY | {"name": "a", "tests": [{"suite": "Three", "adapt_on": ["7"]}]}]})


REAL_JOB = """
[defaults]
suites = ["Astrid"]
given = ["Omega_b"]
split = "0-99,100-109,110-129"
epochs = 4
members = 1
width = 32
figures = [4, 9]

[[study]]
name = "with-central"
properties = ["Mg", "Mstar", "Mt", "Zstar", "J", "Rstar", "central"]
tests = [{ suite = "camels_tng_1p", simulations = "all" }]

[[study]]
name = "star-forming"
properties = ["Mg", "Mstar", "Zg", "Zstar", "SFR", "Rstar"]
select = "SFR>0,central=1"
tests = [{ suite = "tng100_sf", simulations = "all" }]
"""


def test_real_models_with_central_and_with_a_selection_are_scored_on_tables(real_data, tmp_path):
    with h5py.File(real_data / "astrid_sb7.h5") as file, h5py.File(real_data / "astrid_sb7_central.h5") as central:
        sb7 = pd.DataFrame(
            {name: file[name][:] for name in ("simulation", *PROPERTIES)} | {"central": central["central"][:]}
        )
    [path] = (real_data / "params").glob("CosmoAstroSeed_Astrid_*SB7.txt")
    truths = pd.read_csv(path, sep=r"\s+")[["Omega_m", "Omega_b"]]
    sb7.query("simulation < 130").join(truths, on="simulation").to_parquet(tmp_path / "Astrid.parquet")
    work, tables = tmp_path / "work", sorted((real_data / "other-codes").glob("*.parquet"))
    assert len(tables) == 5
    for table in (tmp_path / "Astrid.parquet", *tables):
        ingest_table(Request(table, work, [table.stem]), lambda line: None)
    (tmp_path / "job.toml").write_text(REAL_JOB)
    run(
        "galpipe",
        "launch",
        "--trials=1",
        "--workers=1",
        "--job=job.toml",
        "--site",
        TEMPLATES / "hpc/local.toml",
        cwd=tmp_path,
    )

    scores = Results(work).metrics().query("cut == 'none'").set_index(["study", "test"])
    assert scores["galaxies"]["with-central", "camels_tng_1p"] == 24_596
    assert scores["galaxies"]["star-forming", "tng100_sf"] == 13_055
    assert (scores.xs("Astrid", level="test")["r2"] > 0.2).all()
    assert Results(work).predictions("star-forming").eval("SFR > 0 and central == 1").all()
    assert (work / "report/fig09-star-forming.png").exists()
