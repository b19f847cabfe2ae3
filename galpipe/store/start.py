"""How `galpipe ingest` runs: as one rank of a launcher's, by starting its own ranks, or alone."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from galpipe import paths
from galpipe.catalog.tree import holds_more_than
from galpipe.errors import GalpipeError
from galpipe.hardware import cores
from galpipe.store.request import Request
from galpipe.store.world import World, launched_ranks

MAX_RANKS_OUTSIDE_JOB = 8  # a login node is shared
FEW_CATALOGS = 128  # one process reads so many in less time than ranks take to start
EXPLAINED = 1  # the exit status of a rank that has printed its error

notify = partial(print, flush=True)


def start(request: Request, ranks: int | None = None) -> bool:
    """Whether it succeeded; if not, one of the ranks has said why."""
    most_alone = 0 if ranks else FEW_CATALOGS  # ranks that the user asks for are started if there is anything to read
    ranks = ranks or default_ranks()
    if ranks > 1 and not launched_ranks():
        if mpiexec := find_mpiexec():
            return _ingested_alone(request, most_alone) or _run_ranks(mpiexec, ranks, request)
        notify("There is no mpiexec, so one process reads every catalog. `pip install mpich` brings one.")
    ingest_here(request)
    return True


def ingest_here(request: Request) -> None:
    """In this process, together with any others that mpiexec or srun started along with it."""
    from galpipe.store.ingest import ingest  # with NumPy and HDF5, which a process that only starts ranks does without

    ingest(request, World.join() if launched_ranks() else World(), notify)


def default_ranks() -> int:
    return cores() if "SLURM_JOB_ID" in os.environ else min(cores(), MAX_RANKS_OUTSIDE_JOB)


def find_mpiexec() -> str | None:
    """The one installed with this Python, whose environment need not be active, or else the PATH's."""
    return shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")


def _ingested_alone(request: Request, most_catalogs: int) -> bool:
    if not paths.manifest(request.work).exists() and holds_more_than(request.raw, most_catalogs):
        return False  # known without a plan, which would need NumPy and HDF5
    from galpipe.store.ingest import ingest_if_few

    return ingest_if_few(request, most_catalogs, notify)


def _run_ranks(mpiexec: str, ranks: int, request: Request) -> bool:
    # Without Slurm's variables mpiexec forks here, rather than asking srun for tasks that the job may not have.
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "PMI"))}
    environment |= {"OMP_NUM_THREADS": "1", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    command = [mpiexec, "-n", str(ranks), sys.executable, "-m", "galpipe.store.rank", request.to_json()]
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
