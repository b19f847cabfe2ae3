"""The command itself, on real MPI ranks."""

import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import h5py
import numpy as np
import psutil
import pytest

from galpipe import load, paths
from galpipe.store import start
from galpipe.store.manifest import Manifest
from galpipe.store.request import Request
from tests.catalog.trees import catalog, omega_m, subhalos, write_catalog, write_tree
from tests.conftest import require, run

INGEST = (sys.executable, "-m", "galpipe", "ingest")
pytestmark = pytest.mark.slow


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_any_number_of_ranks_gives_the_real_galaxies(real_data, tmp_path):
    raw = tmp_path / "raw"
    run(sys.executable, real_data / "make_tree.py", raw, "--subhalos", 700)
    for ranks in (1, 2, 4):
        said = run("mpiexec", "-n", ranks, *INGEST, raw, "--work", tmp_path / str(ranks))
        assert "586,822 galaxies" in said and "896 of 1,024" in said and f"on {ranks} rank" in said
    assert len({paths.manifest(tmp_path / ranks).read_bytes() for ranks in "124"}) == 1
    frame = load(tmp_path / "2", "Astrid", "SB7")
    with h5py.File(real_data / "astrid_sb7.h5") as real:
        for name, values in real.items():
            np.testing.assert_allclose(frame[name], values[:], rtol=3e-7)


def test_plain_ingest_starts_ranks_without_a_path_or_srun_and_passes_its_options_on(raw, work):
    catalog(raw, 1).write_text("<html>")
    job = {"SLURM_JOB_ID": "1", "SLURM_JOBID": "1", "SLURM_NODELIST": "localhost", "SLURM_NTASKS": "1"}
    environment = os.environ | job | {"PATH": "/usr/bin:/bin", "GALPIPE_RAW": str(raw), "GALPIPE_WORK": str(work)}
    options = ("--ranks", 3, "--mass-cut", "1e8", "--suite", "astrid", "--set", "LH", "--z", 0)
    assert run(*INGEST, *options, env=environment, status=1).count("is a web page") == 1
    catalog(raw, 0).touch()
    assert "on 3 ranks" in run(*INGEST, *options, "--skip-bad", env=environment)
    assert len(load(work, "Astrid")) == 48


def test_ranks_are_started_unasked_only_for_many_catalogs(raw, work, monkeypatch, capfd):
    monkeypatch.setattr(start, "cores", lambda: 2)
    monkeypatch.setattr(start, "FEW_CATALOGS", 5)
    for added, expected in (([], "Read 5 catalogs on 1 rank"), (range(3, 9), "Read 6 catalogs on 2 ranks")):
        write_tree(raw, added)
        assert start.start(Request(raw, work))
        assert expected in capfd.readouterr().out
    assert start.start(Request(raw, work / "afresh"))
    assert "Read 11 catalogs on 2 ranks" in capfd.readouterr().out


@pytest.mark.parametrize(("job", "ranks"), [({}, 8), ({"SLURM_JOB_ID": "1"}, 64)])
def test_a_login_node_gets_at_most_eight_ranks(monkeypatch, job, ranks):
    monkeypatch.setattr(os, "environ", job)
    monkeypatch.setattr(start, "cores", lambda: 64)
    assert start.default_ranks() == ranks


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_ranks_outside_one_world_are_refused_before_any_writing(raw, work, variable):
    assert "one MPI world" in run(*INGEST, raw, "--work", work, env=os.environ | {variable: "2"}, status=1)
    assert not work.exists()


def test_an_error_on_rank_0_ends_every_rank(tmp_path, work):
    assert run("mpiexec", "-n", 3, *INGEST, tmp_path / "absent", "--work", work, status=1).count("error:") == 1


def test_a_bug_on_one_rank_ends_every_rank():
    script = """
from galpipe.store.world import World
with World.join() as world:
    world.serve() if world.rank else list(world.share(int, ["1", "one"]))
"""
    done = subprocess.run(["mpiexec", "-n", "2", sys.executable, "-c", script], capture_output=True, timeout=60)
    assert done.returncode == 2


def test_ingest_imports_neither_torch_nor_pandas(raw, work):
    imported = run(sys.executable, "-X", "importtime", *INGEST[1:], raw, "--work", work, "--ranks", 1).split()
    assert "h5py" in imported and not {"torch", "pandas"} & set(imported)


@contextmanager
def stalled_ingest(raw, work):
    """Two ranks, of which rank 1 has written block 1 and hangs in block 3, on a catalog that is a pipe."""
    write_tree(raw, range(42, 96))
    pipe = catalog(raw, 99)
    pipe.parent.mkdir()
    os.mkfifo(pipe)
    command = [*INGEST, raw, "--work", work, "--ranks", "2"]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    family = [process]
    try:
        wait_for(lambda: len(list(work.rglob("*.h5"))) == 4)
        family += process.children(recursive=True)
        yield process, next(member for member in family if member.environ().get("PMI_RANK") == "1")
        wait_for(lambda: not any(member.is_running() and member.status() != "zombie" for member in family))
    finally:
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def repair(raw):
    catalog(raw, 99).unlink()
    write_catalog(catalog(raw, 99), subhalos(99), omega_m(99))


@pytest.mark.parametrize("end", ["a rank is killed", "SIGINT", "SIGTERM"])
def test_an_ingest_cut_short_leaves_the_earlier_store_and_is_resumed(raw, work, ingested, end):
    ingested()
    with stalled_ingest(raw, work) as (process, rank):
        process.send_signal(signal.Signals[end]) if end.startswith("SIG") else rank.kill()
        said = process.communicate(timeout=60)[0]
    assert process.returncode and "Traceback" not in said
    assert end.startswith("SIG") or "A rank ended early" in said
    assert len(load(work, "Astrid")) == 40

    repair(raw)
    assert "Read 1 catalog " in run(*INGEST, raw, "--work", work, "--ranks", 2)
    assert len(load(work, "Astrid")) == 8 * 60
    assert len(list(work.rglob("*.h5"))) == 4


def test_a_second_ingest_waits_for_the_first(raw, work, ingested):
    ingested()
    with stalled_ingest(raw, work) as (_, rank):
        second = subprocess.Popen([*INGEST, raw, "--work", work, "--ranks", "1"], stdout=subprocess.PIPE, text=True)
        assert "Another ingest" in second.stdout.readline()
        rank.suspend()
        repair(raw)
        assert second.poll() is None
        rank.kill()
    assert "from 60 of 200" in second.communicate(timeout=60)[0]


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True)
    require(mounted.returncode == 0, "the right to mount a tmpfs")
    yield disk
    run("umount", disk)


def test_a_full_disk_leaves_the_earlier_store_and_is_resumed(raw, small_disk):
    command = ("mpiexec", "-n", 2, *INGEST, raw, "--work", small_disk)
    run(*command)
    (small_disk / "ballast").write_bytes(bytes(800_000))
    write_catalog(catalog(raw, 40), subhalos(0, 9000), omega_m(40))
    assert "No space left on device" in run(*command, status=1)
    assert len(load(small_disk, "Astrid")) == 40
    (small_disk / "ballast").unlink()
    run(*command)
    assert len(load(small_disk, "Astrid")) == 6032
    assert not list(small_disk.rglob("*.part"))


def test_a_manifest_that_cannot_be_written_leaves_the_earlier_one(raw, work, ingested):
    ingested()
    earlier = Manifest.read(work)
    table = next(raw.rglob("Cosmo*"))
    table.write_text(table.read_text().replace(" 2.5 ", " 3.5 "))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))

    assert "manifest.json: File too large" in run(*INGEST, raw, "--work", work, status=1, preexec_fn=limit)
    assert Manifest.read(work) == earlier
