import json
import re
import shutil
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from galpipe import GalpipeError
from galpipe.analysis.formatting import number, with_interval
from galpipe.analysis.metrics import normal_share
from galpipe.analysis.results import Results, write_record
from galpipe.catalog.properties import MASS_CUT, PROPERTIES
from galpipe.report import style, tables
from galpipe.report.appearance import Appearance
from galpipe.report.build import build_report
from galpipe.report.density import LogScale
from galpipe.report.latex import latex
from galpipe.report.published import beside_the_paper
from tests.analysis.planted import OFFSET, WIDTH, copy_of, exact_posterior, finished_campaign
from tests.catalog.trees import listing
from tests.conftest import require, run

pytestmark = pytest.mark.slow


@pytest.fixture(scope="session")
def work(tmp_path_factory):
    """The planted campaign's results and its report, with neither models nor galaxies."""
    work = tmp_path_factory.mktemp("only results")
    shutil.copytree(finished_campaign(tmp_path_factory.getbasetemp()) / "results", work / "results")
    build_report(work)
    return work


def numbers(work, name):
    return pd.read_csv(work / "report" / f"{name}.csv")


def keep_only(work, name, **changes):
    results = Results(work)
    write_record(work, results.title, results.left_out, [name])
    record = work / "results" / "studies" / name / "study.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | changes))


def test_every_figure_comes_in_three_forms_under_the_papers_number(work):
    drawn = {f"fig{n:02}.{kind}" for n in (1, 2, 3, 4, 5, 6, 7, 9, 10, 12) for kind in ("pdf", "png", "csv")}
    assert {path.name for path in (work / "report").glob("fig*")} == drawn
    assert set(numbers(work, "fig09")["sample"].dropna()) == {"SIMBA LH z=0"}


def test_the_page_is_whole_offline_and_keeps_text_as_text(work):
    page = (work / "report" / "index.html").read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) > 50
    for link in links:
        assert f'id="{link[1:]}"' in page if link.startswith("#") else (work / "report" / unquote(link)).is_file()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for part in ("IllustrisTNG is not ingested", "8, 11", "other redshifts", "over training seeds", "of the mass cut"):
        assert part in page
    assert style.SYNTHETIC not in page


def test_metrics_csv(work):
    table = numbers(work, "metrics")
    assert list(table)[:10] == ["train", "test", "z", "parameter", "cut", "rmse", "epsilon", "r2", "chi2", "kept"]
    assert not table.duplicated(["study", "test", "z", "parameter", "cut"]).any()
    assert set(table["cut"]) == {"none", "chi2<3", "chi2<5", "chi2<7", "flag"}
    assert (table.query("cut == 'none'")["kept"] == 1).all()
    assert (table.query("cut == 'chi2<3'")["chi2"] < 3).all()


def test_figures_show_the_planted_offset(work):
    bias = {
        name: numbers(work, name).eval("bias = mean - truth").groupby("sample")["bias"].mean()
        for name in ("fig04", "fig06")
    }
    assert bias["fig04"]["SIMBA LH z=0"] == pytest.approx(OFFSET, abs=0.005)
    assert bias["fig04"]["Astrid LH z=0"] == pytest.approx(0, abs=0.005)
    assert 0 < bias["fig06"]["SIMBA LH z=0"] < bias["fig04"]["SIMBA LH z=0"] - 0.005


def test_figures_show_the_planted_coverage(work):
    coverage = numbers(work, "extra/checks-one").query("panel == 'coverage'").eval("gap = nominal - share")
    gap = coverage.groupby("sample")["gap"].agg(lambda gaps: gaps.abs().max())
    assert gap["SIMBA LH z=0"] > 0.4
    # A test simulation lies at the prior's edge, where even the exact posterior's pulls are not Gaussian.
    own, galaxies = coverage.query("sample == 'Astrid LH z=0'"), Results(work).predictions("one", "Astrid LH z=0")
    mean, std = exact_posterior(galaxies)
    nominal = normal_share(np.abs(galaxies["Omega_m"].to_numpy() - mean) / std)
    assert list(own["share"]) == pytest.approx([np.mean(nominal < level) for level in own["nominal"]], abs=0.03)
    under = numbers(work, "fig05").query("sample == 'Astrid LH z=0' and chi2_from == 0")
    assert list(under["share"]) == pytest.approx(normal_share(np.sqrt([4, 5, 7, 10])), abs=0.02)


def test_the_points_are_those_that_the_captions_promise(work):
    _, study, _ = Results(work).studies
    galaxies = study.table("predictions", study.tests[0]).eval("chi2 = ((Omega_m - Omega_m_mean) / Omega_m_std) ** 2")
    shown = numbers(work, "fig09").groupby("kind")
    assert list(shown.get_group("worst")["chi2"]) == pytest.approx(list(galaxies["chi2"].nlargest(10)), rel=1e-5)
    assert shown.get_group("training")["galaxies"].sum() == 6 * len(study.table("training"))
    assert (numbers(work, "fig01").groupby(["parameter", "simulation"]).size() == 1).all()


def test_a_report_is_kept_while_current_and_leaves_nothing_of_an_earlier_job(work, tmp_path):
    work = copy_of(work, tmp_path)
    (work / "report" / "notes.txt").write_text("mine")
    before = listing(work)
    build_report(work)
    assert listing(work) == before

    keep_only(work, "three", synthetic=True)
    page = build_report(work).read_text(encoding="utf-8")
    left = {path.name for path in (work / "report").rglob("*")}
    assert {name for name in left if name.startswith("fig")} == {"fig01.pdf", "fig01.png", "fig01.csv"}
    assert not {"ranking.csv", "checks-one.png", "seeds.csv"} & left
    assert "notes.txt" in left
    assert style.SYNTHETIC in page
    assert all(style.SYNTHETIC in path.read_text() for path in (work / "report/tables").iterdir())
    (work / "report/fig01.png").write_text("spoilt")
    build_report(work)
    assert imread(work / "report/fig01.png").size
    assert numbers(work, "fig01")["synthetic"].all()
    require(shutil.which("pdftotext"), "pdftotext")
    assert f"Recipe: fast. {style.SYNTHETIC}" in run("pdftotext", work / "report" / "fig01.pdf", "-")


def test_a_style_restyles_the_figures_and_the_footer_can_go_but_not_the_mark(work, tmp_path):
    work = copy_of(work, tmp_path)
    keep_only(work, "three", synthetic=True)
    (tmp_path / "mine.mplstyle").write_text("figure.facecolor: 00ff00\nsavefig.dpi: 40")
    build_report(work, appearance=Appearance.of(tmp_path / "mine.mplstyle", footer=False))
    assert list(imread(work / "report" / "fig01.png")[0, 0, :3]) == [0, 1, 0]
    require(shutil.which("pdftotext"), "pdftotext")
    text = run("pdftotext", work / "report" / "fig01.pdf", "-")
    assert style.SYNTHETIC in text
    assert "Recipe" not in text


@pytest.mark.parametrize(
    ("content", "cause"), [("font.size: huge", "not a valid"), ("text.usetex: True", "usetex"), ("", "sets nothing")]
)
def test_a_bad_style_is_named(tmp_path, content, cause):
    (tmp_path / "bad").write_text(content)
    with pytest.raises(GalpipeError, match=f"bad .*{cause}"):
        Appearance.of(tmp_path / "bad", footer=True)
    with pytest.raises(GalpipeError, match="neither a file"):
        Appearance.of(tmp_path / "absent", footer=True)


def test_few_simulations_are_counted_and_their_intervals_withheld(work):
    page = (work / "report" / "index.html").read_text(encoding="utf-8")
    assert f"Test simulations: 10 of Astrid LH z=0. {style.TOO_FEW}" in page
    assert "Test simulations: 20 of SIMBA LH z=0.\n" in page
    study = Results(work)["one"]
    shown = {test.suite: with_interval(study.scores(test), "r2") for test in study.compared_tests}
    assert "[" in shown["SIMBA"] and "[" not in shown["Astrid"]


def test_the_papers_numbers_stand_only_beside_its_own_experiment(work):
    results = Results(work)
    study = results.studies[1]
    alike = replace(study, spec=study.spec.model_copy(update={"properties": tuple(PROPERTIES)}), ranking=None)
    results.studies = [alike]
    rows = beside_the_paper(results).rows
    assert [row["The paper's"] for row in rows] == ["26%", "under 1%"]
    results.studies = [study, replace(alike, synthetic=True), replace(alike, mass_cut=2 * MASS_CUT)]
    assert not beside_the_paper(results).rows


def test_the_command_redraws_without_training(tmp_path_factory, tmp_path):
    work = copy_of(finished_campaign(tmp_path_factory.getbasetemp()), tmp_path)
    shutil.rmtree(work / "results")
    for model in (work / "studies").glob("one*/*.safetensors"):
        model.unlink()
    models = listing(work / "studies")
    assert run("galpipe", "report", "--work", work).strip() == str(work / "report" / "index.html")
    assert "The study one has no model" in (work / "report" / "index.html").read_text(encoding="utf-8")
    assert listing(work / "studies") == models


def test_the_planted_posterior_is_found_calibrated_and_its_properties_explain_it(work):
    shown = numbers(work, "extra/calibration-one").query("panel == 'coverage'")
    assert (shown["share"] - shown["nominal"]).abs().max() < 0.06
    panels = numbers(work, "extra/calibration-three").groupby("panel")["parameter"].nunique()
    assert panels.to_dict() == {"coverage": 3, "ranks": 3, "tarp": 0}

    why = numbers(work, "extra/why-one")
    galaxies = why.groupby("chosen_as")
    assert list(galaxies["move"].sum()) == pytest.approx(list(galaxies["mean"].first()), abs=1e-3)
    sizes = why.assign(size=why["move"].abs()).groupby("property")["size"].mean()
    assert sizes["Vmax"] > 5 * sizes["V"]

    [row] = (row for row in tables.sharpness(Results(work)).rows if row["Study"] == "one")
    assert float(row["Prior's width"]) == pytest.approx(0.4 / 12**0.5, rel=0.1)
    assert float(row["Mean error bar"]) == pytest.approx(WIDTH, rel=0.15)


def test_the_search_is_reported_with_its_gain(work):
    results = Results(work)
    study = results.studies[0]
    study.provenance["search_gain"] = {"gain": 0.0312, "low": -0.004, "high": 0.06}
    rate, width, noise = np.random.default_rng(0).random((3, 30))
    study._read["history"] = pd.DataFrame(
        {"state": "complete", "value": rate + noise / 4, "rate": rate, "width": width}
    )
    [row] = tables.searches(results).rows
    assert row["Gain over the default"] == "+0.031 [\N{MINUS SIGN}0.004, +0.060]"
    assert re.fullmatch(r"rate \(\d+%\)", row["Settings that mattered"])


def test_the_latex_tables_and_the_references_compile_and_text_stays_text(work, tmp_path):
    require(shutil.which("pdflatex"), "pdflatex")
    hostile = r"[x] \input{absent} 50% & $a_b^c# ~"
    mine = latex(tables.TextTable("Mine", hostile, [{"*": hostile}, {"*": hostile}]), synthetic=False)
    made = [path.read_text() + r"\clearpage" for path in sorted((work / "report/tables").iterdir())]
    shutil.copy(work / "report/references.bib", tmp_path)
    ending = r"\nocite{*}\bibliographystyle{plain}\bibliography{references}\end{document}"
    (tmp_path / "paper.tex").write_text("\n".join([r"\documentclass{article}\begin{document}", mine, *made, ending]))
    run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper", cwd=tmp_path)
    assert "Warning" not in run("bibtex", "paper", cwd=tmp_path)
    assert len(made) > 15
    assert run("pdftotext", tmp_path / "paper.pdf", "-").count(r"\input{absent} 50% &") == 3


def test_nothing_to_report(tmp_path):
    with pytest.raises(GalpipeError, match="no results yet"):
        build_report(tmp_path)


@given(st.lists(st.just(0.0) | st.floats(1e-6, 1e14), min_size=1, max_size=20))
def test_zeros_and_extremes_stay_on_the_axis(values):
    scale = LogScale(pd.Series(values))
    positions = scale(pd.Series(values))
    assert ((scale.limits[0] < positions) & (positions < scale.limits[1])).all()
    assert list(scale.invert(positions)) == pytest.approx(values)


@given(st.floats(1e-9, 1e9) | st.floats(-1e9, -1e-9))
def test_numbers_keep_three_digits(value):
    assert float(number(value).replace(",", "").replace("\N{MINUS SIGN}", "-")) == pytest.approx(value, rel=6e-3)
