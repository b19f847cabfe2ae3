"""Checks of all that a campaign needs. Each gives what it found, or raises with the remedy."""

import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from galpipe import paths
from galpipe.cluster import ingest, ingest_queue, requirements, scripts
from galpipe.cluster.admission import Admission
from galpipe.cluster.context import Launch, Launcher
from galpipe.cluster.findings import Finding, attempt, describe_device
from galpipe.cluster.limits import Limits
from galpipe.cluster.preflight import SLURM_WORKERS, other_jobs
from galpipe.cluster.probe import run_probe
from galpipe.cluster.site import Site
from galpipe.cluster.slurm import SlurmError
from galpipe.cluster.stages import run
from galpipe.cluster.submit import Submitter
from galpipe.errors import GalpipeError, explain
from galpipe.files import writable_folder
from galpipe.hardware import torch_build
from galpipe.search import server
from galpipe.store.manifest import Manifest, NotIngested
from galpipe.store.start import find_mpiexec
from galpipe.templates import locate

LEAST_FREE_GB = 2
PROBE_MINUTES = 10


def examine(raw: Path, work: Path, site: Site) -> Iterator[Finding]:
    """What can be told from this machine."""
    admission = cache(lambda: Admission(site, Limits.ask(site.controller)))
    on_slurm: dict[str, Callable[[], str]] = {
        "MPI": lambda: _srun(site),
        "Slurm": lambda: _slurm(work, admission()),
        "Ingest job": lambda: _ingest_job(work, admission()),
    }
    here = {"MPI": _mpiexec, "Slurm": lambda: "not used: campaigns run on this machine"}
    checks = {
        **(on_slurm if site.executor == "slurm" else here),
        "GPU": lambda: _gpu(site),
        "Database": lambda: _database(work, site),
        "Work folder": lambda: _work(work),
        "Galaxies": lambda: _galaxies(raw, work),
    }
    for name, check in checks.items():
        yield attempt(name, check)


def examine_nodes(work: Path, site: Site) -> Iterator[Finding]:
    """What only a job can tell."""
    short = {
        name: table.model_copy(update={"minutes": min(table.minutes, PROBE_MINUTES)})
        for name, table in {"workers": site.workers, "database": site.database}.items()
    }
    scratch = paths.probe(work.resolve(), secrets.token_hex(3))
    launch = Launch(
        work=scratch,
        origin=scratch,
        id="doctor",
        site=site.model_copy(update=short),
        trials=0,
        workers=1,
        external=server.own_server_named(),
        launcher=Launcher.this(),
    )
    try:
        yield from run_probe(Submitter(launch, run))
    except (GalpipeError, OSError) as error:
        yield Finding("Test job", False, explain(error))


def _srun(site: Site) -> str:
    mode = requirements.as_in_a_job(site, ingest.mode_command(site))
    try:
        with site.controller.submitting():  # within a job, srun would start a step
            site.controller.call("srun", f"--mpi={mode}", "--test-only", "true")
    except SlurmError as error:
        if "Invalid MPI type" in str(error):  # srun lists a mode even if its library is missing
            raise GalpipeError(
                f"srun cannot load --mpi={mode}. Have its library installed (for pmix, Debian's libpmix-dev), use "
                "another MPI, or name another mode in $SLURM_MPI_TYPE."
            ) from error
    return f"ranks start with srun --mpi={mode}"


def _mpiexec() -> str:
    library = ingest.mpi_library()
    if not (mpiexec := find_mpiexec()):
        raise GalpipeError(f"{library} has no mpiexec on the PATH. Load its module, or `pip install mpich`.")
    probe = "from mpi4py import MPI; raise SystemExit(MPI.COMM_WORLD.size != 2)"
    if subprocess.run([mpiexec, "-n", "2", sys.executable, "-c", probe], capture_output=True, timeout=60).returncode:
        raise GalpipeError(f"Two ranks of {mpiexec} do not meet in {library}. Use the mpiexec of that library.")
    return f"{library}; two ranks met"


def _slurm(work: Path, admission: Admission) -> str:
    site = admission.site
    own_database = site.storage == "postgresql" and not server.own_server_named()
    workers = admission.workers(site.workers.count, SLURM_WORKERS, other_jobs(work, admission.limits), own_database)
    return f"it accepts the campaign, {'as a single job' if site.single_job else f'with up to {workers} workers'}"


def _ingest_job(work: Path, admission: Admission) -> str:
    awaited = ingest_queue.awaited(admission.limits.slurm, work.resolve())
    for queued in awaited:
        ingest_queue.check_awaited(queued.job, admission.limits)
    if paths.manifest(work).exists():
        ingest_queue.check_ended(admission.limits.slurm, work.resolve(), awaited)
    scripts.check_ingest_script(script := locate(scripts.SCRIPTS["ingest"]), admission)
    return f"Slurm accepts {script}"


def _gpu(site: Site) -> str:
    requirements.check_torch(site)
    in_a_gpu_job = {"SLURM_JOB_GPUS", "SLURM_STEP_GPUS"} & os.environ.keys()
    if site.executor == "slurm" and site.workers.gpus and (site.python or not in_a_gpu_job):
        build = "the site's python brings its own torch" if site.python else f"torch is built for {torch_build()}"
        return f"{build}; `galpipe doctor --submit` tries it on a worker's GPU"
    return describe_device(site.workers.needs_gpu)


def _database(work: Path, site: Site) -> str:
    if server.own_server_named():
        server.check(work, external=True)
        return "the server in $GALPIPE_STORAGE answers"
    if site.storage == "journal":
        return "not needed: trials go to a journal file"
    return f"a launch will start its own, from {requirements.find_postgres(site)}"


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
