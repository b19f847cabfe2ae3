import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest

import galpipe
from galpipe.analysis import ranking
from galpipe.analysis.elimination import Elimination
from galpipe.dataset.sources import scope_of
from galpipe.dataset.task import Task
from tests.analysis.planted import NOISE, STUDY, WIDTH, add_suite, copy_of
from tests.conftest import run

pytestmark = pytest.mark.slow
TASK = Task.parse(STUDY, "task")


def ranked(work, notify=print, **changes):
    return ranking.rank_scope(scope_of(work, STUDY | changes, "test"), notify)


class Killed(BaseException):
    pass


def test_the_planted_order_and_losses_are_recovered(planted):
    table = ranked(planted)
    assert list(table["property"]) == [*NOISE, "V"]
    assert table["rmse"].iloc[-1] == pytest.approx(WIDTH, rel=0.12)
    assert table["loss_percent"].iloc[0] == pytest.approx(100 * (NOISE["Vmax"] / WIDTH - 1), abs=10)
    assert table["loss_percent_low"].iloc[0] > 0
    assert abs(table["loss_percent"].iloc[2]) < 2


def test_a_killed_ranking_resumes_to_the_same_answer(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    shutil.rmtree(work / "results" / "rankings")

    def kill(progress):
        if "2 of 4" in progress:
            raise Killed

    with pytest.raises(Killed):
        ranked(work, kill)
    fitted = []
    pd.testing.assert_frame_equal(ranked(work, fitted.append), ranked(planted))
    ranked(work, fitted.append, recipe="paper")
    assert fitted == ["Chose 3 of 4 sets", "Chose 4 of 4 sets"]


def test_test_simulations_score_the_sets_but_do_not_choose_them(planted, tmp_path):
    work = copy_of(planted, tmp_path)
    add_suite(work, "Astrid", [n for n in range(200) if TASK.splits.of(n) == "test"], offset=0.2)
    before, after = ranked(planted), ranked(work)
    assert after[["property", "valid_rmse"]].equals(before[["property", "valid_rmse"]])
    assert (after["rmse"] > 3 * before["rmse"]).all()


def test_a_given_parameter_is_in_every_set():
    frame = pd.DataFrame({"V": [1.0, 2.0] * 500, "known": [0.0] * 500 + [1.0] * 500, "weight": 1.0})
    frame["wanted"] = frame["known"]
    assert Elimination(frame, frame, "wanted", ("known",)).best([("V",)]).rmse < 0.01
    assert Elimination(frame, frame, "wanted").best([("V",)]).rmse == pytest.approx(0.5, abs=0.01)


def test_the_command_ranks_any_suite_without_a_launch_or_torch(planted, tmp_path):
    shutil.copytree(planted / "store", tmp_path / "store")
    options = (
        "--work",
        tmp_path,
        "--suite",
        "astrid",
        "--z",
        1,
        "--properties",
        "V, Vmax",
        "--out",
        tmp_path / "r.csv",
    )
    said = run(sys.executable, "-X", "importtime", "-m", "galpipe", "rank", *options)
    assert "Omega_m from Astrid LH z=1" in said
    assert said.index("1  Vmax") < said.index("2  V ")
    assert not re.search(r"\| +torch$", said, re.MULTILINE)
    assert list(pd.read_csv(tmp_path / "r.csv")["property"]) == ["Vmax", "V"]


def test_the_command_ranks_the_last_launch(planted):
    assert " 1  Vmax" in run("galpipe", "rank", "--work", planted)
    assert "is a folder" in run("galpipe", "rank", "--work", planted, "--out", planted, status=1)
    assert "--suite" in run("galpipe", "rank", "--work", planted, "--z", 1, status=1)
    assert "has no parameter 'h'" in run(
        "galpipe", "rank", "--work", planted, "--suite", "Astrid", "--given", "h", status=1
    )


def test_python_ranks_a_frame_as_it_ranks_the_store(planted):
    in_memory = galpipe.rank(galpipe.load(planted, "Astrid"), properties=STUDY["properties"])
    pd.testing.assert_frame_equal(in_memory, ranked(planted))


def test_a_given_parameter_that_names_each_simulation_does_no_harm():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform([0.1, 0.01], [0.5, 0.09], (100, 2)), columns=["Omega_m", "Omega_b"])
    frame = frame.loc[frame.index.repeat(200)].reset_index(names="simulation")
    frame["Mstar"] = 10 ** rng.uniform(9, 10, len(frame))
    frame["Vmax"] = 100 * frame["Omega_m"] * rng.lognormal(0, 0.3, len(frame))
    plain, told = (
        galpipe.rank(frame, given=given, split="0-39,40-49,50-99")["rmse"].min() for given in ((), "Omega_b")
    )
    assert told < 1.05 * plain
