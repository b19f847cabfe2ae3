"""docs/paper.md, run as it stands."""

import re

import pandas as pd
import pytest

from galpipe.cluster.status import status
from tests.cluster.campaigns import queue
from tests.manual import camels_server, follow

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def test_from_an_empty_folder_to_the_papers_figures(small_raw, tmp_path):
    (home := tmp_path / "my project").mkdir()
    with camels_server(small_raw, "LH", 12, tmp_path) as env:
        _, _, doctor, first_pass, tuning, cancel = follow("paper.md", home, env)
    work = home / "work"

    prober, server_node = re.search(r"On (n\d), database: the server on (n\d) answers", doctor).groups()
    assert prober != server_node and "locks hold across nodes" in doctor and "Fix " not in doctor
    assert not list(work.glob("doctor-*"))

    assert "The report is" in first_pass and len(list(work.glob("models/*.safetensors"))) == 10
    figures = {int(path.stem.removeprefix("fig")) for path in work.glob("report/fig??.pdf")}
    assert figures == set(range(1, 13)) - {7, 11}
    assert "Magneticum" in (work / "report/index.html").read_text(encoding="utf-8").partition("Left out")[2]
    assert pd.read_csv(work / "report/metrics.csv")["synthetic"].all()

    assert "core-hours" in tuning and "Running" in tuning and "Cancelled" in cancel and not queue()
    assert [study["complete"] >= 1 for study in status(work)["studies"]] == [True] * 10
