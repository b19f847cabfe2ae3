import os
import re
import shutil
import stat
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager

import psutil
import pytest

from galpipe import paths
from galpipe.cluster.context import Launch
from tests.cluster.campaigns import (
    LAUNCH,
    LOCAL,
    ROOT,
    SITE,
    assert_full,
    launch,
    queue,
    until,
    until_over,
    until_running,
    write_job,
    write_site,
)
from tests.conftest import require, run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


@contextmanager
def dashboard(work):
    with subprocess.Popen(["galpipe", "dashboard", "--work", work], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "ssh -N -L" in process.stdout.readline()
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def page_text(url, folder):
    """The dashboard's list of a study's trials, as a browser shows it."""
    require(browser := shutil.which("chromium"), "Chromium")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --dump-dom"
    options = [*flags.split(), "--disable-component-update", "--disable-sync", "--virtual-time-budget=8000"]
    options += ["--no-sandbox"] * (os.geteuid() == 0) + [f"--user-data-dir={folder / 'browser'}"]
    return re.sub("<[^>]*>", " ", run(browser, *options, url))


def files_and_processes_holding(secret, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    holders = [path for path in files if path.exists() and secret.encode() in path.read_bytes()]
    return holders + [p for p in psutil.process_iter(["cmdline"]) if secret in " ".join(p.info["cmdline"] or ())]


def test_the_two_commands_as_written(small_raw, tmp_path):
    """From catalogs to a report, with the launch made while the ingest is still queued."""
    home = tmp_path / "my project"
    run("galpipe", "init", home)
    (home / "data").symlink_to(small_raw)
    shutil.copy(SITE, home / "hpc/slurm.toml")
    shutil.copy(write_job(tmp_path), home / "jobs/paper.toml")
    work = home / "work"

    ingest = run("sbatch", "--parsable", "--hold", "slurm/ingest.sh", "--suite", "Astrid", "--z", 0, cwd=home).strip()
    assert f"after ingest job {ingest}" in run(*LAUNCH, "--trials", 20, cwd=home)
    submitted = queue()
    assert len(submitted) == 8 and all("PENDING" in job for job in submitted)
    assert "running already" in run(*LAUNCH, "--trials", 20, cwd=home) and queue() == submitted
    assert "galpipe cancel" in run(*LAUNCH, "--trials", 21, cwd=home, status=1)
    run("scontrol", "release", ingest)

    with dashboard(work) as url:
        until_running(work)
        password = paths.database_password(work)
        spool = ROOT / os.environ["GALPIPE_TEST_CLUSTER"] / "state"
        assert files_and_processes_holding(password.read_text(), work, spool) == [password]
        assert stat.S_IMODE(password.stat().st_mode) == 0o600
        assert (work / "database/data").owner() == "nobody"
        opener = urllib.request.build_opener(urllib.request.HTTPCookieProcessor)
        opener.open(url)
        studies = url.partition("/?")[0] + "/api/studies"
        assert b"small-" in opener.open(studies).read()
        for stranger in (studies, f"{url}x"):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                urllib.request.urlopen(stranger)

        until_over(work)
        assert "on 8 ranks" in (home / f"galpipe-ingest-{ingest}.out").read_text()
        assert len({trial.user_attrs["worker"] for trial in assert_full(work, 20)}) > 1
        assert not paths.database_address(work).exists()
        shown = page_text(url.replace("/?", "/dashboard/studies/0/trials?"), tmp_path)
        assert re.search(r"20\s+Trials", shown) and "jitter" in shown, shown[-3000:]

    run("galpipe", "report", cwd=home)
    assert "The report is" in run(*LAUNCH, "--trials", 22, "--wait", cwd=home)
    assert_full(work, 22)


def test_sixteen_workers_on_an_empty_server_run_exactly_the_trials_asked_for(work, tmp_path, own_server):
    launch(work, 40, "--wait", site=write_site(tmp_path, gpus=0, memory_gb=1), workers=16, env=own_server)
    trials = assert_full(work, 40)
    assert len(trials) == 40 and len({trial.user_attrs["worker"] for trial in trials}) > 4
    assert not files_and_processes_holding(re.search(r"galpipe:(.*)@", own_server["GALPIPE_STORAGE"])[1], work)


def test_a_server_started_by_hand_is_the_only_one_and_extends_a_laptops_study(work, tmp_path):
    launch(work, 2, site=LOCAL)
    earlier = assert_full(work, 2, "journal")
    submit = ["sbatch", "--parsable", ROOT / "slurm/postgres.sh", "--work", work]
    first = run(*submit, cwd=tmp_path).strip()
    until(paths.database_address(work).exists)
    run(*submit, cwd=tmp_path)
    until(lambda: queue("--format=%i") == [first])
    launch(work, 4)
    assert [job.state for job in Launch.last(work).jobs("database")] == ["RUNNING", "PENDING"]
    until_over(work)
    assert [trial.value for trial in assert_full(work, 4)[:2]] == [trial.value for trial in earlier]


def test_workers_that_are_still_queued_do_not_hold_up_the_report(work, tmp_path):
    launch(work, 2, workers=3, site=write_site(tmp_path, gpus="1\nsbatch = { hold = true, mem-per-cpu = 900 }"))
    run("scontrol", "release", Launch.last(work).jobs("workers")[0].id)
    until_over(work)
    assert_full(work, 2)
    assert "Done" in run(shutil.which("galpipe"), "status", "--work", work, env={"PATH": "/nowhere"})


def test_ranks_in_separate_worlds_are_refused(small_raw, tmp_path):
    output = run("srun", "--mpi=none", "--ntasks=2", "galpipe", "ingest", small_raw, "--work", tmp_path / "w", status=1)
    assert "do not share one MPI world" in output and not (tmp_path / "w").exists()


def test_a_job_that_slurm_would_refuse_is_never_submitted(work, tmp_path):
    output = launch(work, 2, site=write_site(tmp_path, gpus=9), status=1)
    assert "Slurm refuses the workers job" in output and "gpus under [workers]" in output and not queue()


def test_a_job_that_slurm_refuses_late_leaves_none_behind(work, tmp_path):
    refusal = "[[ $1 != */report/* ]] || { echo no more jobs >&2; exit 1; }"
    (sbatch := tmp_path / "sbatch").write_text(f'#!/bin/bash\n{refusal}\nexec {shutil.which("sbatch")} "$@"\n')
    sbatch.chmod(0o755)
    output = launch(work, 2, status=1, env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert "Slurm refused the report job: no more jobs" in output
    assert until_over(work)["state"] == "failed"


@pytest.mark.parametrize("build", ["cpu", "cu130"])
def test_doctor_names_what_to_fix_with_either_build_of_torch(work, tmp_path, build):
    (metadata := tmp_path / "torch-2.13.0.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: torch\nVersion: 2.13.0+{build}\n")
    site = write_site(tmp_path, 'partition = "absent"', allow_cpu="false")
    env = os.environ | {"PYTHONPATH": str(tmp_path), "SLURM_MPI_TYPE": "absent"}
    said = run("galpipe", "doctor", "--work", work, "--site", site, status=1, env=env)
    faults = dict(re.findall(r"^Fix +([\w ]+): (.*)$", said, re.MULTILINE))
    assert "cannot load --mpi=absent" in faults["MPI"]
    assert "Change partition" in faults["Slurm"] and "The partitions: main, urgent" in faults["Slurm"]
    assert re.search("Fix +GPU: .* a CPU build" if build == "cpu" else "ok +GPU: torch is built for CUDA 13.0", said)
