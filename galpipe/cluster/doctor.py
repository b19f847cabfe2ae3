"""Checks of all that a campaign needs. Each gives what it found, or raises with the remedy."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from galpipe.cluster import postgres, slurm, submit
from galpipe.cluster.context import Launch, Launcher
from galpipe.cluster.ingest import launch_mode, mpi_library
from galpipe.cluster.site import Site
from galpipe.errors import GalpipeError, explain
from galpipe.files import writable_folder
from galpipe.search import server
from galpipe.store.manifest import Manifest, NotIngested
from galpipe.store.start import find_mpiexec

LEAST_FREE_GB = 2


def examine(raw: Path, work: Path, site: Site) -> Iterator[tuple[str, bool, str]]:
    """Each check's name, whether it passed, and what it has to say."""
    checks = {
        "MPI": _mpi,
        "Slurm": lambda: _slurm(work, site),
        "GPU": lambda: _gpu(site),
        "Database": lambda: _database(work, site),
        "Work folder": lambda: _work(work),
        "Galaxies": lambda: _galaxies(raw, work),
    }
    for name, check in checks.items():
        try:
            yield name, True, check()
        except (GalpipeError, OSError, subprocess.TimeoutExpired) as error:
            yield name, False, explain(error)


def _mpi() -> str:
    library = mpi_library()
    if not (mpiexec := find_mpiexec()):
        raise GalpipeError(f"{library} has no mpiexec on the PATH. Load its module, or `pip install mpich`.")
    probe = "from mpi4py import MPI; raise SystemExit(MPI.COMM_WORLD.size != 2)"
    if subprocess.run([mpiexec, "-n", "2", sys.executable, "-c", probe], capture_output=True, timeout=60).returncode:
        raise GalpipeError(f"Two ranks of {mpiexec} do not meet in {library}. Use the mpiexec of that library.")
    return f"{library}; two ranks met"


def _slurm(work: Path, site: Site) -> str:
    if site.executor == "local":
        return "not used: campaigns run on this machine"
    launch = Launch(
        work=work.resolve(), id="doctor", site=site, trials=1, workers=1, external=False, launcher=Launcher.this()
    )
    for stage in ("database", "workers", "report"):
        try:
            slurm.call("sbatch", "--test-only", text=submit.script(launch, stage))
        except slurm.SlurmError as error:
            raise GalpipeError(f"{error} Check `sinfo`, and what the site file asks for the {stage} job.") from error
    return f"it accepts the site's jobs; ranks start with srun --mpi={launch_mode()}"


def _gpu(site: Site) -> str:
    import torch

    from galpipe.nn.device import choose_device, has_bfloat16

    needed = site.workers.needs_gpu
    if needed and site.executor == "slurm" and torch.version.cuda and "SLURM_JOB_GPUS" not in os.environ:
        return f"torch {torch.__version__} is built for CUDA {torch.version.cuda}; each worker checks its own GPU"
    device = choose_device(needed)
    name = torch.cuda.get_device_name() if device.type == "cuda" else f"none; {torch.get_num_threads()} CPU threads"
    return f"{name}, in {'bfloat16' if has_bfloat16(device) else 'float32'}"


def _database(work: Path, site: Site) -> str:
    if server.own_server_named():
        server.check(work, external=True)
        return "the server in $GALPIPE_STORAGE answers"
    if site.storage == "journal":
        return "not needed: trials go to a journal file"
    return f"a launch will start its own, from {postgres.find_programs()}"


def _work(work: Path) -> str:
    folder = writable_folder(work)
    free = shutil.disk_usage(folder).free / 1e9 if folder else 0
    if free < LEAST_FREE_GB:
        raise GalpipeError(f"{work} needs a writable folder with {LEAST_FREE_GB} GB free. Set --work or $GALPIPE_WORK.")
    return f"{work} is writable, with {free:,.0f} GB free"


def _galaxies(raw: Path, work: Path) -> str:
    try:
        return "ingested: " + ", ".join(dataset.label for dataset in Manifest.read(work).datasets)
    except NotIngested:
        if not raw.is_dir():
            raise GalpipeError(
                f"There is no store in {work} and no {raw}. Run `galpipe fetch`, or set $GALPIPE_RAW."
            ) from None
        return f"not ingested yet; `galpipe inspect` tells what {raw} holds"
