"""The commands and examples of the README and the docs, run as they stand."""

import re
import sys

import pandas as pd
import pytest

from tests.conftest import run
from tests.manual import ROOT, camels_server, follow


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


@pytest.mark.slow
def test_the_python_page(tmp_path):
    _, said = follow("python.md", tmp_path)
    assert "SYNTHETIC" in said and "gas_fraction" in said and "Omega_m_q0.16" in said


@pytest.mark.slow
def test_the_simulators_page(tmp_path):
    said = follow("new-code.md", tmp_path)[-1]
    scores = re.findall(r"^(\S+): rmse (\S+), chi2 (\S+)$", said, re.MULTILINE)
    rmse, chi2 = ({row[0]: float(row[column]) for row in scores} for column in (1, 2))
    assert max(chi2["default"], chi2["adapted"]) < min(2, chi2["as-astrid"]) and rmse["adapted"] < rmse["as-astrid"]
    assert pd.read_csv(tmp_path / "adapted.csv")["synthetic"].all()


@pytest.mark.slow
def test_the_observers_page(real_data, tmp_path):
    run(sys.executable, real_data / "make_tree.py", tmp_path / "camels", "--sims", 120)
    (tmp_path / "SPARC_Lelli2016c.mrt").symlink_to(real_data / "observed/SPARC_Lelli2016c.mrt")
    with camels_server(tmp_path / "camels", "SB7", 120, tmp_path) as env:
        assert "narrower than the prior" in "".join(follow("observers.md", tmp_path, env))
    answer = pd.read_csv(tmp_path / "answer.csv").iloc[0]
    assert answer["n_galaxies"] > 119 and 0.03 < answer["Omega_m_std"] < 0.12 and (tmp_path / "sparc.png").exists()
