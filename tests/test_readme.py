"""The commands and examples of the README and the docs, run as they stand."""

import re
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests.conftest import run

ROOT = Path(__file__).parents[1]


@pytest.mark.slow
def test_the_commands_and_the_example(tmp_path):
    section = (ROOT / "README.md").read_text().partition("## One model")[2]
    (_, commands), (_, example) = re.findall(r"```(sh|python)\n(.*?)```", section, re.DOTALL)
    assert "SYNTHETIC" in run("bash", "-ec", commands, cwd=tmp_path)
    galaxies, catalog = pd.read_csv(tmp_path / "galaxies.csv"), pd.read_csv(tmp_path / "catalog.csv")
    assert catalog["n_galaxies"].tolist() == [len(galaxies)] and galaxies["Omega_m_mean"].between(0.1, 0.5).all()
    assert "in_distribution" in run(
        sys.executable, "-c", "import pandas; pandas.options.display.max_columns = None\n" + example, cwd=tmp_path
    )


@pytest.mark.slow
def test_the_demo_gives_all_twelve_figures_marked_synthetic(tmp_path):
    run("galpipe", "demo", cwd=tmp_path)
    report = tmp_path / "work-demo/report"
    for number in range(1, 13):
        assert all((report / f"fig{number:02}.{kind}").stat().st_size for kind in ("pdf", "png", "csv"))
    metrics = pd.read_csv(report / "metrics.csv")
    own = metrics.query("train == test and z == train_z and parameter == 'Omega_m' and cut == 'none'")
    assert metrics["synthetic"].all() and len(own) == 7 and (own["r2"] > 0.7).all()
    assert "synthetic" in (report / "index.html").read_text().lower()


def follow(page, folder):
    """A page's commands and then its Python, as they stand."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands, python = ("\n".join(code for kind, code in blocks if kind == wanted) for wanted in ("sh", "python"))
    return run("bash", "-ec", commands, cwd=folder) + run(sys.executable, "-c", python, cwd=folder)


@pytest.mark.slow
def test_the_python_page(tmp_path):
    said = follow("python.md", tmp_path)
    chi2 = dict(re.findall(r"^(as in the paper|by default|adapted) .*'chi2': ([0-9.]+)", said, re.MULTILINE))
    assert max(float(chi2["by default"]), float(chi2["adapted"])) < min(2, float(chi2["as in the paper"]))


@pytest.mark.slow
def test_the_observers_tutorial(real_data, tmp_path):
    run(sys.executable, real_data / "make_tree.py", tmp_path / "data", "--sims", 120)
    run("galpipe", "ingest", cwd=tmp_path)
    (tmp_path / "SPARC_Lelli2016c.mrt").symlink_to(real_data / "observed/SPARC_Lelli2016c.mrt")
    assert "narrower than the prior" in follow("observers.md", tmp_path)
    answer = pd.read_csv(tmp_path / "answer.csv").iloc[0]
    assert answer["n_galaxies"] > 119 and 0.03 < answer["Omega_m_std"] < 0.12 and (tmp_path / "sparc.png").exists()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
