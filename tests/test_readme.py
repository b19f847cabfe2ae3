"""The README's commands and example, run as they stand."""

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
        sys.executable, "-c", "import pandas; pandas.options.display.width = 200\n" + example, cwd=tmp_path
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


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)
