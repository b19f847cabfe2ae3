"""slurm/ingest.sh, and launches that depend on it."""

import os
import pty
import re
import shlex
import shutil
import signal
import socket
import subprocess
from ctypes.util import find_library

import pytest

from galpipe import paths
from tests.cluster.campaigns import LAUNCH, ROOT, SITE, arguments, launch, queue, until, until_over
from tests.conftest import require, run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]
SCRIPT = ROOT / "slurm/ingest.sh"


def submit(raw, work, *options, script=SCRIPT, env=None):
    return run("sbatch", "--parsable", *options, script, raw, "--work", work, cwd=work.parent, env=env).strip()


def log_of(job, work):
    until(lambda: job not in queue("--format=%i"))
    return (work.parent / f"galpipe-ingest-{job}.out").read_text()


@pytest.mark.parametrize("fate", ["cancelled while pending", "dies before galpipe starts", "fails, the first of two"])
def test_a_launch_does_not_train_on_the_old_store_when_its_ingest(fate, work, catalogs, tmp_path):
    (script := tmp_path / "ingest.sh").write_text(SCRIPT.read_text().replace("# <<<", "echo no such module; exit 1"))
    script = script if "dies" in fate else SCRIPT
    jobs = [submit(tmp_path / "no catalogs", work, "--hold", script=script)]
    if "two" in fate:
        jobs.append(submit(catalogs, work, "--hold"))
    launch(work, 2, workers=1)
    run(*(["scancel"] if "cancelled" in fate else ["scontrol", "release"]), *jobs)
    report = until_over(work)
    assert report["state"] == "failed" and f"galpipe-ingest-{jobs[0]}.out" in report["cause"]
    assert ("no such module" in report["cause"]) == ("dies" in fate)
    assert not paths.journal(work).exists() and not paths.database(work).exists()


def test_an_ingest_that_failed_just_before_the_launch_stops_it_once(work, tmp_path):
    log_of(job := submit(tmp_path / "no catalogs", work), work)
    doctor = run("galpipe", "doctor", "--work", work, "--site", SITE, status=1)
    for said in (doctor, launch(work, 2, status=1)):
        assert f"ingest job {job} ended as failed" in said and "is not a folder" in said
    assert not queue()
    assert "would be refused" not in launch(work, 2, "--dry-run")


def test_a_launch_does_not_wait_for_the_ingest_of_another_folder(work, tmp_path):
    submit(tmp_path, tmp_path / "another", "--hold")
    assert "after ingest" not in run(*LAUNCH, *arguments(work, 2), "--dry-run")


@pytest.mark.parametrize("library", ["MPICH", "Open MPI"])
def test_the_ranks_span_two_nodes_after_the_sites_setup_lines(library, catalogs, tmp_path):
    setup = ["echo nodes: $SLURM_JOB_NODELIST", "python -m mpi4py --mpi-lib-version"]
    if library == "Open MPI":
        require(find_library("open-rte"), "Debian's libopenmpi3 and libpmix-dev")
        # The nodes are one machine, whose only interface is the loopback.
        setup[:0] = ["export MPI4PY_LIBMPI=libmpi.so.40 OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo"]
    (site := tmp_path / "site.toml").write_text(f"setup = {setup}")
    work = tmp_path / "work"
    job = submit(catalogs, work, "--ntasks-per-node=2", env=os.environ | {"GALPIPE_SITE": str(site)})
    log = log_of(job, work)
    assert "nodes: n[1-2]" in log and library in log and "on 4 ranks" in log, log


def test_ranks_join_whatever_their_memory_held():
    """UCX's addresses carry uninitialised bytes, and are then too long for Slurm."""
    program = (
        "import os; from galpipe.store.world import World\n"
        "used = [os.urandom(size) for size in range(600, 9000, 3)]; del used[::2]\n"
        "print(World.join().size)"
    )
    assert run("srun", "--mpi=pmi2", "--kill-on-bad-exit", "-N2", "-n4", "python", "-c", program).split() == ["4"] * 4


def test_an_ingest_submitted_from_an_allocation_has_its_own_tasks_and_memory(catalogs, tmp_path):
    work = tmp_path / "work"
    command = ["sbatch", "--parsable", "--ntasks-per-node=2", SCRIPT, catalogs, "--work", work]
    job = run("srun", "--ntasks=1", "--cpus-per-task=3", "--mem=500M", "--mpi=pmi2", *command, cwd=tmp_path).strip()
    assert "on 4 ranks" in log_of(job, work)


def test_the_script_of_release_0_1_0_still_ingests(catalogs, tmp_path):
    (script := tmp_path / "ingest.sh").write_text('#!/bin/bash\nexec galpipe ingest-job "$@"\n')
    options = "--ntasks=2", "--output=galpipe-ingest-%j.out"
    assert "on 2 ranks" in log_of(submit(catalogs, tmp_path / "work", *options, script=script), tmp_path / "work")


def test_ingest_typed_in_the_shell_of_srun_pty_starts_its_own_ranks(catalogs, tmp_path):
    keyboard, terminal = pty.openpty()
    shell = ["srun", "--ntasks=2", "--mpi=pmi2", "--pty", "bash", "--norc"]
    with subprocess.Popen(shell, stdin=terminal, stdout=terminal, stderr=terminal, cwd=tmp_path) as process:
        os.write(keyboard, f"galpipe ingest {shlex.quote(str(catalogs))} --ranks 2 &>log; exit\n".encode())
        try:
            assert process.wait(120) == 0
        finally:
            process.kill()
    assert "on 2 ranks" in (tmp_path / "log").read_text()


def test_a_rank_that_waits_for_others_ends_at_ctrl_c(catalogs, tmp_path):
    launcher, rank = socket.socketpair()
    variables = {"PMI_FD": str(rank.fileno()), "PMI_RANK": "0", "PMI_SIZE": "2"}
    command = [shutil.which("galpipe"), "ingest", catalogs]
    with launcher, rank, subprocess.Popen(command, env=variables, pass_fds=[rank.fileno()], cwd=tmp_path) as process:
        launcher.settimeout(120)
        assert re.search(rb"cmd=init", launcher.recv(1000))
        process.send_signal(signal.SIGINT)
        try:
            assert process.wait(120) == -signal.SIGINT
        finally:
            process.kill()
