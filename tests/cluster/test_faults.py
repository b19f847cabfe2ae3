"""What clusters do to jobs. Each must end in a full study, with nothing lost and no job left."""

import signal
import time
from pathlib import Path

import psutil
import pytest

from galpipe import paths
from galpipe.cluster.context import Launch
from galpipe.files import read_json
from galpipe.search import server
from galpipe.search.storage import Database
from tests.cluster.campaigns import assert_full, launch, queue, until, until_over, until_running, write_job, write_site
from tests.conftest import run

TRIALS = 16
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def job_of(work, stage):
    return next(job.id for job in Launch.last(work).jobs(stage) if job.state == "RUNNING")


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


def restarts(job):
    return int(queue(f"--jobs={job}", "--Format=RestartCnt")[0])


def signal_time_limit(work):
    for job in (job_of(work, "workers"), job_of(work, "database")):
        run("scancel", "--signal=USR2", job)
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
        return paths.database_address(work).exists() and read_json(paths.database_address(work), server.FORMAT)["host"]

    before, job = host(), job_of(work, "database")
    [node] = queue(f"--jobs={job}", "--format=%N")
    run("scontrol", "requeuehold", job)
    until(lambda: "PD" in queue(f"--jobs={job}", "--format=%t"))
    run("scontrol", "update", f"JobId={job}", f"ExcNodeList={node}")
    run("scontrol", "release", job)
    assert {before, until(host)} == {"127.0.0.11", "127.0.0.12"}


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


def test_a_killed_workers_trial_is_retried_and_a_failed_task_blocks_nothing(work, tmp_path):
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
    assert [Path(job["log"]).exists() for job in workers if "killed" in job["cause"]] == [True]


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
    output = launch(work, 2, "--wait", site=write_site(tmp_path, allow_cpu="false"), workers=1, status=1)
    assert "was given a GPU and cannot use it" in output and not queue()
    assert "allow_cpu" in run("galpipe", "status", "--work", work)
