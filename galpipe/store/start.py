"""How `galpipe ingest` runs: as one rank of a launcher's, by starting its own ranks, or alone."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from galpipe import paths
from galpipe.errors import GalpipeError
from galpipe.hardware import cores
from galpipe.store.request import Request
from galpipe.store.world import World, launched_ranks

MAX_RANKS_OUTSIDE_JOB = 8  # a login node is shared
EXPLAINED = 1  # the exit status of a rank that has printed its error

say = partial(print, flush=True)


def start(request: Request, ranks: int | None = None) -> bool:
    """Whether it succeeded; if not, one of the ranks has said why."""
    ranks = ranks or default_ranks()
    if ranks > 1 and not launched_ranks():
        if mpiexec := find_mpiexec():
            return _refreshed(request) or _run_ranks(mpiexec, ranks, request)
        say("There is no mpiexec, so one process reads every catalog. `pip install mpich` brings one.")

    from galpipe.store.ingest import ingest  # with NumPy and HDF5, which a process that only starts ranks does without

    ingest(request, World.join() if launched_ranks() else World(), say)
    return True


def default_ranks() -> int:
    return cores() if "SLURM_JOB_ID" in os.environ else min(cores(), MAX_RANKS_OUTSIDE_JOB)


def find_mpiexec() -> str | None:
    """The one installed with this Python, whose environment need not be active, or else the PATH's."""
    return shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")


def _refreshed(request: Request) -> bool:
    if not paths.manifest(request.work).exists():
        return False
    from galpipe.store.ingest import ingest_if_quick

    return ingest_if_quick(request, say)


def _run_ranks(mpiexec: str, ranks: int, request: Request) -> bool:
    # Without Slurm's variables mpiexec forks here, rather than asking srun for tasks that the job may not have.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "PMI"))}
    environment |= {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "galpipe", "ingest", *request.arguments()]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as process:
        try:
            status = process.wait()
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
    if status not in (0, EXPLAINED):
        raise GalpipeError(
            f"A rank ended early (mpiexec's status was {status}). The earlier store is intact, and the same command "
            "goes on from here; with --ranks 1 it needs no MPI."
        )
    return status == 0
