"""`galpipe status` and `--wait`, on a work folder as a launch leaves it."""

import os

import pytest

from galpipe.campaign.job import JobFile
from galpipe.campaign.progress import Tally
from galpipe.campaign.records import save_job
from galpipe.cluster.context import Launch, Launcher
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.site import Site
from galpipe.cluster.watch import Watch
from tests.cluster.campaigns import write_job
from tests.conftest import run


@pytest.fixture
def launch(tmp_path):
    save_job(tmp_path, JobFile.read(write_job(tmp_path)), "first")
    launch = Launch(
        work=tmp_path, id="first", site=Site(), trials=5, workers=1, external=False, launcher=Launcher.this()
    )
    launch.save()
    return launch


def status_with_squeue(launch, script, status=0):
    (squeue := launch.work / "squeue").write_text(f"#!/bin/sh\n{script}\n")
    squeue.chmod(0o755)
    env = os.environ | {"PATH": f"{launch.work}:{os.environ['PATH']}"}
    return run("galpipe", "status", "--work", launch.work, env=env, status=status)


def test_slurm_is_asked_once_and_interrupted_trials_are_not_called_failed(launch):
    Tally("small-digest", "postgresql", complete=2, running=1, interrupted=3).write(launch.work, "small")
    job = f"7|RUNNING|None|main|astro|normal|10:00|n1|{launch.job_name('workers')}"
    said = status_with_squeue(launch, f'echo asked >>"$0.calls"; echo "{job}"')
    assert "Running" in said and "2 of 5 (2 complete, 0 pruned, 0 failed, 1 running; 3 interrupted)" in said
    assert (launch.work / "squeue.calls").read_text() == "asked\n"


def test_only_a_campaign_that_has_ended_needs_no_slurm(launch):
    silent = "echo Unable to contact slurm controller >&2; exit 1"
    assert "Unable to contact" in status_with_squeue(launch, silent, status=1)
    launch.end(Outcome("done"))
    assert status_with_squeue(launch, silent).startswith("Done")


def test_progress_in_a_log_does_not_call_a_campaign_complete_before_every_study_has_begun(launch, capsys):
    job = write_job(launch.work, '[[study]]\nname = "later"\nsuites = ["SIMBA"]')
    save_job(launch.work, JobFile.read(job), "first")
    Tally("small-digest", "postgresql", complete=4, pruned=1).write(launch.work, "small")
    Watch(launch).tick()
    assert capsys.readouterr().out == "Trials finished: 5. Studies with all their trials: 1.\n"
