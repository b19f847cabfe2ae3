"""What clusters do to jobs. Each must end in a full study, with nothing lost and no job left."""

import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from galpipe import paths
from galpipe.cluster.context import Launch
from galpipe.files import read_json
from galpipe.search import server
from galpipe.search.storage import Database
from tests.cluster.campaigns import (
    assert_full,
    job_of,
    launch,
    queue,
    restarts,
    until,
    until_over,
    until_running,
    write_job,
    write_site,
)
from tests.cluster.own_cluster import under
from tests.conftest import run

TRIALS = 16
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def process_of(work, stage):
    """The Python process of this test's own job."""
    folder = str(Launch.last(work).logs / stage)
    return next(
        p
        for p in psutil.process_iter(["cmdline", "name"])
        if folder in p.info["cmdline"] and "python" in p.info["name"]
    )


def finished_trials(work):
    database = Database(work, external=False, patience=0)
    name = next(iter(database.backend.get_all_studies())).study_name
    trials = database.open(name).trials
    return {trial.user_attrs["origin"]: trial.value for trial in trials if trial.state.name == "COMPLETE"}


def signal_time_limit(work):
    for stage, flags in {"workers": [], "database": ["--batch"]}.items():
        run("scancel", "--signal=USR2", *flags, job := job_of(work, stage))
        until(lambda job=job: restarts(job))


def preempt(work):
    job = job_of(work, "workers")
    run("sbatch", "--partition=urgent", "--nodes=2", "--gres=gpu:2", "--output=/dev/null", "--wrap=sleep 2")
    until(lambda: restarts(job))


def stop_database_for_30_seconds(work):
    run("scontrol", "requeuehold", job := job_of(work, "database"))
    until(lambda: not paths.database_address(work).exists())
    time.sleep(30)
    run("scontrol", "release", job)


def move_database(work):
    def host():
        address = paths.database_address(work)
        return address.exists() and read_json(address, server.FORMAT)["host"].partition(",")[0]

    before, job = host(), job_of(work, "database")
    [node] = queue(f"--jobs={job}", "--format=%N")
    run("scontrol", "requeuehold", job)
    until(lambda: "PD" in queue(f"--jobs={job}", "--format=%t"))
    run("scontrol", "update", f"JobId={job}", f"ExcNodeList={node}")
    run("scontrol", "release", job)
    assert {before, until(host)} == {"n1", "n2"}


def cancel_and_launch_again(work):
    bystander = run("sbatch", "--parsable", "--hold", "--job-name=galpipe-workers", "--wrap=true").strip()
    assert "Cancelled" in run("galpipe", "cancel", "--work", work)
    assert queue("--format=%i") == [bystander]
    run("scancel", bystander)
    assert "Cancelled" in run("galpipe", "status", "--work", work)
    launch(work, TRIALS)


@pytest.mark.parametrize(
    "fault", [signal_time_limit, preempt, stop_database_for_30_seconds, move_database, cancel_and_launch_again]
)
def test_a_campaign_survives(work, fault):
    launch(work, TRIALS)
    until_running(work, finished=2)
    before = finished_trials(work)
    fault(work)
    until_over(work)
    after = {trial.user_attrs["origin"]: trial.value for trial in assert_full(work, TRIALS)}
    assert before and before.items() <= after.items()


@under()
def test_a_killed_workers_trial_is_retried_and_a_failed_task_blocks_nothing(work, tmp_path):
    """Without accounting, submitit cannot tell that a job was killed."""
    site = write_site(tmp_path, """setup = ['[ "$SLURM_ARRAY_TASK_ID" != 1 ] || exit 3']""")
    launch(work, 4, site=site, job=write_job(tmp_path, "epochs = 6"))
    until_running(work, finished=0)
    process_of(work, "workers").kill()
    report = until_over(work)
    trials = assert_full(work, 4)
    [killed] = [trial for trial in trials if trial.state.name == "FAIL"]
    [retry] = [trial for trial in trials if trial.user_attrs["attempt"]]
    assert retry.user_attrs["origin"] == killed.user_attrs["origin"] and killed.params.items() <= retry.params.items()
    workers = next(stage["jobs"] for stage in report["stages"] if stage["name"] == "workers")
    assert [Path(job["log"]).exists() for job in workers if "Killed" in job["cause"]] == [True]


def test_a_database_job_that_dies_is_replaced(work, tmp_path):
    launch(work, TRIALS, site=write_site(tmp_path, database_wait_seconds=20))
    until_running(work, finished=2)
    process_of(work, "database").send_signal(signal.SIGKILL)
    until_over(work)
    assert_full(work, TRIALS)


def test_a_long_trial_resumes_from_its_checkpoint(work, tmp_path):
    launch(work, 1, workers=1, job=write_job(tmp_path, "epochs = 600"))
    until(lambda: list(work.glob("studies/*/trial-*.checkpoint")))
    run("scancel", "--signal=USR2", job_of(work, "workers"))
    until(lambda: any("Resuming from the checkpoint" in log.read_text() for log in work.glob("logs/*/workers/*.out")))
    assert "(0 complete, 0 pruned, 0 failed, 1 running)" in run("galpipe", "status", "--work", work)
    run("galpipe", "cancel", "--work", work)
    assert not queue()


def test_a_gpu_that_cannot_be_used_fails_the_campaign_with_the_cause(work, tmp_path):
    site = write_site(tmp_path, f'python = "env CUDA_VISIBLE_DEVICES= {sys.executable}"', allow_cpu="false")
    output = launch(work, 2, "--wait", site=site, workers=1, status=1)
    assert "was given a GPU and cannot use it" in output and not queue()
    assert "allow_cpu" in run("galpipe", "status", "--work", work)


def test_the_cause_of_a_job_that_never_reaches_galpipe_comes_from_its_log(work, tmp_path):
    site = write_site(tmp_path, """setup = ['[ -z "$SLURM_ARRAY_TASK_ID" ] || { echo no module cuda; exit 1; }']""")
    output = launch(work, 2, "--wait", site=site, status=1)
    assert "The workers failed" in output and "no module cuda" in output and "memory" not in output and not queue()


@pytest.mark.parametrize("fault", ["damaged data", "unknown address", "broken environment"])
def test_no_worker_waits_for_a_database_that_cannot_start(work, tmp_path, fault):
    site = write_site(tmp_path, database_wait_seconds=900)
    if fault == "damaged data":
        (paths.database(work) / "data").mkdir(parents=True)
        cause = "move it away"
    elif fault == "unknown address":
        site.write_text(site.read_text().replace("[database]", '[database]\naddress = "ib9"'))
        cause = "Change address under [database]"
    else:
        broken = "case $SLURM_JOB_NAME in galpipe-database*) echo no module postgres; exit 1; esac"
        site.write_text(f"setup = ['{broken}']\n{site.read_text()}")
        cause = "no module postgres"
    launch(work, 2, site=site, workers=1)
    report = until_over(work)  # which gives up long before a worker would
    assert report["state"] == "failed" and cause in report["cause"]
