import numpy as np
import pytest

from galpipe import GalpipeError, Model, load, score, score_catalogs
from galpipe.analysis.evaluate import evaluate
from galpipe.analysis.results import Results
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from tests.analysis.planted import GALAXIES, JOB, OFFSET, WIDTH, add_suite, copy_of
from tests.catalog.trees import listing

pytestmark = pytest.mark.slow


def evaluation(work, name):
    study = next(study for study in Results(work).studies if study.name == name)
    return study, {test.label: test for test in study.tests}


def test_the_planted_width_is_recovered(planted):
    study, tests = evaluation(planted, "one")
    scores = study.scores(tests["Astrid LH z=0"])
    assert scores["rmse"] == pytest.approx(WIDTH, rel=0.12)
    assert scores["chi2"] == pytest.approx(1, abs=0.15)
    assert scores["rmse_low"] < scores["rmse"] < scores["rmse_high"]


def test_the_planted_offset_between_suites_is_recovered(planted):
    study, tests = evaluation(planted, "one")
    simba = tests["SIMBA LH z=0"]
    galaxies = study.table("predictions", simba)
    assert (galaxies["Omega_m_mean"] - galaxies["Omega_m"]).mean() == pytest.approx(OFFSET, abs=0.005)
    assert study.scores(simba)["rmse"] == pytest.approx(np.hypot(OFFSET, WIDTH), rel=0.1)
    assert study.scores(simba, "chi2<3")["kept"] < study.scores(simba, "chi2<7")["kept"] < 0.8
    assert (simba.simulations, simba.galaxies) == (20, 20 * GALAXIES)


def test_no_simulation_that_trained_a_model_scores_it_at_any_redshift(planted):
    study, tests = evaluation(planted, "one")
    seen = Model.load(Plan.of_last_launch(planted).studies[1].model_paths[0]).card.trained_on["Astrid/LH"]
    scored = set(study.table("predictions", tests["Astrid LH z=1"])["simulation"])
    assert scored == set(range(60)) - set(seen)
    assert len(scored) == 3


def test_feedback_is_not_compared_across_suites(planted):
    study, tests = evaluation(planted, "three")
    assert set(study.table("metrics", tests["Astrid LH z=0"])["parameter"]) == {"Omega_m", "sigma_8", "A_AGN2"}
    assert set(study.table("metrics", tests["SIMBA LH z=0"])["parameter"]) == {"Omega_m", "sigma_8"}


def test_the_error_falls_with_the_number_of_galaxies(planted):
    study, tests = evaluation(planted, "one")
    table = study.table("combined", tests["Astrid LH z=0"]).set_index(["method", "size"])
    assert list(table.loc["learnt", "galaxies"]) == [1, 10, 100, GALAXIES]
    assert table.loc[("learnt", "all"), "rmse"] < table.loc[("learnt", "1"), "rmse"] / 3
    assert table.loc[("Eq. 9", "all"), "chi2"] < 0.3  # its error bar never shrinks


def test_a_later_suite_is_added_under_its_own_figure_number(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    before = listing(work / "results" / "studies")
    evaluate(Plan.of_last_launch(work))
    assert listing(work / "results" / "studies") == before
    assert "IllustrisTNG" in Results(work).left_out[0]
    assert [test.density_figure for test in evaluation(work, "one")[0].tests] == [9, 10, None]

    add_suite(work, "IllustrisTNG", range(20))
    evaluate(Plan.of_last_launch(work))
    assert [test.density_figure for test in evaluation(work, "one")[0].tests] == [8, 9, 10, None]
    assert not Results(work).left_out
    untouched = work / "results" / "studies" / "one-cut"
    assert listing(untouched).items() <= before.items()


def test_a_test_that_the_model_refuses_is_named_and_the_rest_are_scored(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    add_suite(work, "IllustrisTNG", range(5), offset=3)
    evaluate(Plan.of_last_launch(work))
    study, tests = evaluation(work, "three")
    assert list(tests) == ["SIMBA LH z=0", "Astrid LH z=0"]
    assert "not scored on IllustrisTNG LH z=0" in study.skipped[0]


def test_missing_models_are_named(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    untrained = JOB["study"][0] | {"name": "later", "epochs": 2}
    evaluate(Plan.make(work, JobFile.parse({"study": [JOB["study"][0], untrained]}, "job")))
    assert [study.name for study in Results(work).studies] == ["three"]
    assert "later has no model" in Results(work).left_out[-1]
    with pytest.raises(GalpipeError, match="has a model yet"):
        evaluate(Plan.make(work, JobFile.parse({"study": [untrained]}, "job")))


def test_a_lost_table_is_made_again_and_a_damaged_one_is_named(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    path = work / "results" / "studies" / "one-cut" / "metrics.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:100])
    with pytest.raises(GalpipeError, match=r"metrics\.parquet is damaged"):
        evaluation(work, "one-cut")[0].table("metrics")
    path.unlink()
    evaluate(Plan.of_last_launch(work))
    assert path.read_bytes() == whole


def test_results_are_dataframes_by_study_and_test(planted):
    results = Results(str(planted))
    assert list(results) == Results(planted).names == ["three", "one", "one-cut"]
    simba = results.predictions("one", "SIMBA")
    assert len(simba) == 20 * GALAXIES
    stored = results.metrics("one").query("test == 'SIMBA' and cut == 'none'")
    assert score(simba)["rmse"].item() == pytest.approx(stored["rmse"].item())
    assert set(results.predictions()["study"]) == set(results)
    assert results.ranking()["property"].iloc[0] == "Vmax"
    assert list(results.history("one"))[:3] == ["number", "state", "value"]
    for mistake, cause in [
        (lambda: results.metrics("two"), "only of three, one, one-cut"),
        (lambda: results.predictions("one", "EAGLE"), "only on SIMBA"),
        (lambda: results.ranking("three"), "no ranking"),
        (lambda: results.table("seeds", "three"), "no table 'seeds'"),
    ]:
        with pytest.raises(GalpipeError, match=cause):
            mistake()


def test_catalogs_are_scored_from_python_as_in_the_report(planted):
    model = Model.load(Plan.of_last_launch(planted).studies[1].model_paths[0])
    table = score_catalogs(model, load(planted, "Astrid", split="test"))
    assert list(table["rmse"]) == pytest.approx(list(Results(planted).combined("one", "Astrid LH z=0")["rmse"]))
