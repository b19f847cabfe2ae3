"""Launches that need no Slurm."""

import os
import re
import shlex
import signal
import subprocess

import psutil
import pytest

from galpipe import locks, paths
from galpipe.cluster.context import Launch
from galpipe.cluster.postgres import Postgres
from galpipe.errors import GalpipeError
from tests.cluster.campaigns import LAUNCH, LOCAL, ROOT, arguments, assert_full, launch, until, until_running, write_job
from tests.conftest import run

pytestmark = pytest.mark.slow


@pytest.fixture
def sbatch_without_controller(tmp_path):
    """Slurm's commands, answering as they do when no controller is there."""
    (tmp_path / "bin").mkdir()
    for name in ("sbatch", "srun", "squeue", "scontrol"):
        answer = "echo 'Unable to contact slurm controller' >&2"
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\ntouch "$0.called"\n{answer}\nexit 1\n')
        (tmp_path / "bin" / name).chmod(0o755)
    return os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}


@pytest.mark.parametrize("how", ["ctrl-c", "cancel", "kill"])
def test_a_local_run_stops_cleanly_and_resumes(work, how):
    command = [*LAUNCH, *map(str, arguments(work, 10, LOCAL))]
    with psutil.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as process:
        until_running(work)
        children = process.children(recursive=True)
        if how == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif how == "cancel":
            assert "Cancelled" in run("galpipe", "cancel", "--work", work)
        else:
            process.kill()
        assert "Traceback" not in process.communicate()[0] and process.returncode
    until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert ("Stopped" if how == "kill" else "Cancelled") in run("galpipe", "status", "--work", work)
    launch(work, 10, site=LOCAL)
    assert_full(work, 10, "journal")


def test_a_local_run_calls_no_slurm_and_is_seen_from_another_host(work, tmp_path, sbatch_without_controller, faults):
    env = faults.environment | {"PATH": sbatch_without_controller["PATH"]}
    faults.switch_on("stall")
    with subprocess.Popen([*LAUNCH, *map(str, arguments(work, 1, LOCAL))], env=env) as process:
        try:
            until_running(work, finished=0)
            here = Launch.last(work)
            here.model_copy(update={"launcher": here.launcher._replace(host="another host")}).save()
            assert "Running" in run("galpipe", "status", "--work", work, env=env)
            assert "running already" in launch(work, 1, site=LOCAL, env=env)
            assert "Cancelled" in run("galpipe", "cancel", "--work", work, env=env)
            assert process.wait(120) == 1 and not paths.heartbeat(work, here.id).exists()
        finally:
            process.kill()
    assert not list(tmp_path.glob("bin/*.called"))


def test_a_local_run_on_postgresql_is_extended_on_the_journal(work, tmp_path, postgres):
    (site := tmp_path / "site.toml").write_text(
        LOCAL.read_text().replace('storage = "journal"', 'storage = "postgresql"')
    )
    launch(work, 3, site=site)
    assert_full(work, 3)
    model = next((work / "studies").glob("*/model-0.safetensors")).stat()
    launch(work, 3, site=LOCAL)
    assert_full(work, 3, "journal")
    assert next((work / "studies").glob("*/model-0.safetensors")).stat().st_mtime_ns == model.st_mtime_ns


def test_two_servers_never_open_one_folder(tmp_path, postgres, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    with Postgres(tmp_path), pytest.raises(GalpipeError, match="Another server has"):
        Postgres(tmp_path).__enter__()


def test_a_silent_slurm_never_means_training_on_the_login_node(work, sbatch_without_controller):
    output = run(*LAUNCH, "--work", work, "--job", write_job(work), env=sbatch_without_controller, status=1)
    assert "Unable to contact" in output and "--site hpc/local.toml" in output and not (work / "studies").exists()


def test_a_dry_run_prints_scripts_in_which_text_stays_text(work, tmp_path, sbatch_without_controller):
    (tmp_path / "bin/squeue").write_text("#!/bin/sh\n")
    (site := tmp_path / "site.toml").write_text(
        'account = "a; rm $(b)"\nsetup = ["module load cuda"]\n[workers]\npartition = "gpu"\nthrottle = 3\n'
    )
    before = sorted(work.rglob("*"))
    output = launch(work, 200, "--dry-run", site=site, workers=8, env=sbatch_without_controller)
    workers = output.partition("---- workers ----")[2].partition("# ----")[0]
    for line in (
        "--array=0-7%3",
        "--gres=gpu:1",
        "--partition=gpu",
        "--account='a; rm $(b)'",
        "after:DATABASE",
        "module load cuda",
    ):
        assert line in workers
    assert shlex.split(workers.strip().splitlines()[-1])[-1].startswith(str(work))
    assert "Studies: 1, of 200 trials" in output and "wckey" not in output and "afterok" not in output
    assert sorted(work.rglob("*")) == before and not (tmp_path / "bin/sbatch.called").exists()


def test_a_small_campaign_asks_for_few_workers_by_default(work, tmp_path, sbatch_without_controller):
    def workers(epochs, trials):
        job = write_job(tmp_path, f"epochs = {epochs}")
        said = run(
            *LAUNCH, "--work", work, "--job", job, "--trials", trials, "--dry-run", env=sbatch_without_controller
        )
        return int(re.search(r"Workers: (\d+) on Slurm", said)[1])

    (tmp_path / "bin/squeue").write_text("#!/bin/sh\n")
    assert workers(4, 200) == 1 < workers(2000, 1000) < workers(10_000, 10_000) == 16


def test_a_job_with_nothing_to_run_names_one_that_fits(work):
    output = launch(work, 2, site=LOCAL, job=ROOT / "jobs/astrid-sb7.toml", status=1)
    assert "Astrid SB7 is not ingested" in output and "--job jobs/paper.toml" in output


@pytest.mark.parametrize(
    "address", ["postgresql://me:hunter2@127.0.0.1:1/db", "postgresql://me:a@hunter2@127.0.0.1:1/db", "hunter2"]
)
def test_a_bad_server_address_is_refused_without_its_password(work, address):
    output = launch(work, 2, site=LOCAL, env=os.environ | {"GALPIPE_STORAGE": address}, status=1)
    assert "GALPIPE_STORAGE" in output and "hunter2" not in output
