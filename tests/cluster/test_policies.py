"""The two commands under each policy of real sites, with the files that `galpipe init` writes there."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from galpipe import paths
from galpipe.cluster.context import Launch
from galpipe.cluster.site import Site
from tests.cluster.campaigns import (
    LAUNCH,
    ROOT,
    assert_clean_shutdowns,
    assert_full,
    job_of,
    queue,
    restarts,
    until,
    until_over,
    until_running,
    write_job,
)
from tests.cluster.own_cluster import under
from tests.conftest import require, run

pytestmark = pytest.mark.slow


@under("one-job")
def test_limits_that_slurm_does_not_publish_leave_no_job_pending(project, work, tmp_path):
    (tmp_path / "sacctmgr").symlink_to(shutil.which("false"))
    hidden = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", "MaxWall=30")
    for minutes, key in {60: "minutes under [database]", 30: "single_job"}.items():
        tables = {name: {"minutes": 30} for name in ("workers", "post")} | {"database": {"minutes": minutes}}
        site = project.changed_site(single_job=False, **tables)
        assert key in project.run(*LAUNCH, "--work", work, "--site", site, "--wait", env=hidden, status=1)
        until(lambda: not queue())


@under("short-time")
def test_short_time_limits(project, faults):
    project.assert_refused("minutes under [database]", database={"minutes": 720})
    project.assert_refused("minutes under [workers]", workers={"minutes": 11})
    unfitted = project.run("sbatch", "--parsable", ROOT / "slurm/ingest.sh").strip()
    project.assert_refused("minutes under [ingest]", ingest=unfitted)

    faults.switch_on("stall")
    project.start(env=faults.environment)
    until_running(project.work, finished=0)
    # Slurm itself then sends the signal, to the processes that it would at a real time limit.
    run("scontrol", "update", f"JobId={(database := job_of(project.work, 'database'))}", "TimeLimit=2")
    until(lambda: restarts(database))
    run("scontrol", "update", f"JobId={database}", "TimeLimit=10")
    faults.switch_off("stall")
    project.assert_report()
    assert_clean_shutdowns(project.work, 2)


@under("no-requeue")
def test_no_requeue(project):
    project.start()
    project.assert_report()

    shutil.copy(write_job(project.home, "epochs = 400"), project.home / "jobs/paper.toml")
    project.run(*LAUNCH, "--trials", 1)
    until(lambda: list(project.work.glob("studies/*/trial-*.checkpoint")))
    run("scancel", "--batch", "--signal=USR2", database := job_of(project.work, "database"))
    until(lambda: [job.id for job in Launch.last(project.work).jobs("database")] not in ([], [database]))
    run("scancel", "--signal=USR2", job_of(project.work, "workers"))
    until(lambda: "Resuming from the checkpoint" in project.logs("workers"))
    assert "cannot be requeued" in project.logs("workers") and "cannot be requeued" in project.logs("database")
    project.run("galpipe", "cancel")
    assert not queue()


@under("one-job")
def test_one_running_job(project, faults):
    project.assert_refused("single_job", single_job=False)
    faults.switch_on("stall")
    project.start(env=faults.environment)
    until(lambda: faults.is_on("stalled-on-gpu-0") and faults.is_on("stalled-on-gpu-1"))
    run("scancel", "--batch", "--signal=USR2", job := job_of(project.work, "campaign"))
    until(lambda: restarts(job))
    faults.switch_off("stall")
    project.assert_report()
    assert_clean_shutdowns(project.work, 2)


@under("no-node-sbatch", "no-requeue")
def test_no_sbatch_on_nodes(project, faults):
    """Nothing can be submitted or requeued from a node, so a spare job goes on after the time limit."""
    project.assert_refused("single_job", single_job=False)
    faults.switch_on("stall")
    project.start(env=faults.environment)
    until(lambda: faults.is_on("stalled-on-gpu-0"))
    run("scancel", "--batch", "--signal=USR2", first := job_of(project.work, "campaign"))
    until(lambda: first not in queue("--format=%i"))
    faults.switch_off("stalled-on-gpu-0")
    until(lambda: faults.is_on("stalled-on-gpu-0"))  # in the spare job, whose first GPU then fails
    faults.switch_on("cublas-on-0")
    faults.switch_off("stall")
    trials = project.assert_report()
    assert not any("error" in trial.user_attrs for trial in trials) and "CUBLAS" in project.logs("workers")


@under("no-export")
def test_no_export(project, tmp_path):
    elsewhere = os.environ | {"GALPIPE_WORK": str(tmp_path / "scratch")}
    held = project.run("sbatch", "--parsable", "--hold", "slurm/ingest.sh", env=elsewhere).strip()
    project.assert_refused("$GALPIPE_WORK", ingest=held, env=elsewhere)
    project.run("galpipe", "init", env=elsewhere)
    project.work = tmp_path / "scratch"
    project.start(env=elsewhere)
    project.assert_report()


@under("few-jobs")
def test_small_arrays_and_submit_limits(project):
    project.assert_refused("count under [workers]", workers={"count": 4})
    others = [run("sbatch", "--parsable", "--hold", "--wrap=true").strip() for _ in range(2)]
    project.assert_refused("single_job")
    run("scancel", *others)

    held = project.run("sbatch", "--parsable", "--hold", "slurm/ingest.sh").strip()
    assert "Workers: 2 on Slurm" in project.run(*LAUNCH, "--trials", 100_000, "--dry-run")  # beside six other jobs
    project.run(*LAUNCH, "--trials", 2)
    run("scontrol", "release", held)
    project.assert_report()


@under("account")
def test_an_account_is_required(project):
    project.assert_refused("account", account="root")
    assert "Invalid account" in project.run("sbatch", ROOT / "slurm/ingest.sh", status=1)
    project.start()
    project.assert_report()


@under("private-nodes")
def test_private_nodes(project):
    assert "denied" in run("scontrol", "show", "node", "n1", status=1)
    project.start()
    project.assert_report()


@under("no-gres")
def test_no_gres(project):
    project.assert_refused("gres = false", workers={"gres": True})
    project.start()
    project.assert_report()
    assert "--partition=gpu" in next(project.work.glob("logs/*/workers/*_submission.sh")).read_text()

    blind = project.changed_site(python=f"env CUDA_VISIBLE_DEVICES= {sys.executable}", workers={"allow_cpu": False})
    said = project.run("galpipe", "doctor", "--submit", "--site", blind, status=1)
    [fault] = [line for line in said.splitlines() if line.startswith("Fix ")]
    assert "was given a GPU and cannot use it" in fault and not queue()


@under("no-flock")
def test_no_flock(project):
    assert "524" in run("flock", project.home / "hpc/slurm.toml", "true", status=65)
    project.start()
    project.assert_report()


@under("two-clusters")
def test_jobs_on_another_cluster_are_seen_from_any_shell(project, faults):
    there = faults.environment | {"SLURM_CLUSTERS": "other"}
    (project.home / "hpc/slurm.toml").unlink()
    project.run("galpipe", "init", env=there)
    faults.switch_on("stall")
    project.start(env=there)
    until_running(project.work, finished=0)
    assert not queue() and "Running" in project.run("galpipe", "status")
    assert "Cancelled" in project.run("galpipe", "cancel")
    assert "galpipe" not in run("squeue", "--format=%j", env=there)


@under("account")
def test_limits_on_cpus_memory_and_queued_jobs(project):
    def refit(*limits):
        run("sacctmgr", "--immediate", "modify", "qos", "normal", "set", *limits)
        (project.home / "hpc/slurm.toml").unlink()
        project.run("galpipe", "init", "--allow-cpu")
        assert "Fix " not in project.run("galpipe", "doctor")
        return Site.read(project.home / "hpc/slurm.toml")

    site = refit("MaxTRESPerJob=cpu=3,mem=6G", "MaxWall=30")
    assert (site.post.cpus, site.post.memory_gb, site.post.minutes, site.single_job) == (3, 6, 30, False)
    assert (site.ingest.nodes, site.ingest.cpus) == (1, 3)
    project.assert_refused("memory_gb under [workers]", workers={"memory_gb": 7})

    assert refit("MaxTRESPerJob=cpu=-1,mem=-1", "MaxTRESPerUser=cpu=4").single_job
    project.assert_refused("single_job", single_job=False, post={"minutes": 30})
    too_wide = project.run("sbatch", "--parsable", "--nodes=1-2", "slurm/ingest.sh").strip()
    until(lambda: queue("--format=%r") == ["QOSMaxCpuPerUserLimit"])
    project.assert_refused("nodes, cpus or memory_gb under [ingest]", ingest=too_wide)

    assert refit("MaxTRESPerUser=cpu=-1", "MaxSubmitJobsPerUser=1").spare_jobs == 0
    project.assert_refused("when some have ended")


@under("no-arrays")
def test_no_arrays(project):
    project.assert_refused("single_job", single_job=False, workers={"count": 2})
    assert "as a single job" in project.run("galpipe", "doctor")


@under("one-node")
def test_one_node_that_a_job_takes_whole(project):
    project.assert_refused("single_job", single_job=False)
    assert "a server starts here" in project.run("galpipe", "doctor", "--submit")


@under()
def test_a_campaign_on_conda_forges_postgresql(project):
    require(programs := os.environ.get("GALPIPE_TEST_POSTGRES"), "GALPIPE_TEST_POSTGRES, conda-forge's PostgreSQL")
    project.start(env=os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"})
    project.assert_report()
    version = run(Path(programs, "postgres"), "--version").split()[-1]
    assert f"starting PostgreSQL {version}" in (paths.database(project.work) / "server.log").read_text()


@under()
def test_python_in_a_container_without_slurm_on_a_file_system_with_stale_handles(project, faults):
    container = f"env PATH=/nowhere {sys.executable}"
    shutil.copy(project.changed_site(python=container, database={"address": "{node}"}), project.home / "hpc/slurm.toml")
    project.run("galpipe", "init")
    faults.switch_on("stall")
    project.start(env=faults.environment)
    until_running(project.work, finished=0)
    faults.switch_on("stale")
    until(lambda: "Stale file handle" in project.logs("database"))
    faults.switch_off("stale")
    faults.switch_off("stall")
    project.assert_report()
    assert_clean_shutdowns(project.work, 1)
    said = project.run("galpipe", "doctor", "--submit", status=1)
    assert "A job cannot submit more workers" in said and "Set single_job = true" in said


@under()
def test_workers_keep_off_a_node_whose_gpu_has_a_cublas_fault(project, faults):
    faults.switch_on("cublas-on-n1")
    run("scontrol", "update", "NodeName=n2", "Weight=100")  # so that Slurm prefers the faulty node
    project.start(env=faults.environment)
    trials = project.assert_report()
    assert not any("error" in trial.user_attrs for trial in trials)
    assert "GPU failed: CUDA error: CUBLAS" in project.run("galpipe", "status")


@under()
def test_a_live_folder_that_is_copied_and_moved(project, faults, tmp_path):
    faults.switch_on("stall")
    project.start(env=faults.environment)
    until_running(project.work, finished=0)
    jobs = queue()
    copy = shutil.copytree(project.work, tmp_path / "copy", ignore=shutil.ignore_patterns("data"))
    assert "Nothing is running" in run("galpipe", "cancel", "--work", copy)
    assert "was copied" in run("galpipe", "status", "--work", copy) and queue() == jobs

    moved = project.work.rename(tmp_path / "moved")
    assert "was moved" in until_over(moved)["cause"]
    project.run(*LAUNCH, "--trials", 2, "--work", moved, "--wait")
    assert_full(moved, 2)
    assert_clean_shutdowns(moved, 2)
