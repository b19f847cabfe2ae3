"""The Slurm job behind slurm/ingest.sh."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from galpipe import paths
from galpipe.cluster import slurm
from galpipe.cluster.context import Outcome
from galpipe.errors import GalpipeError


def mpi_library() -> str:
    import mpi4py

    mpi4py.rc.initialize = False
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise GalpipeError(
            "mpi4py finds no MPI library. Load your site's MPI module, or `pip install mpich`."
        ) from error
    return " ".join(MPI.Get_library_version().splitlines()[0].split())


def launch_mode() -> str:
    """The value of `srun --mpi` that suits mpi4py's library. Under another, ranks abort or do not meet."""
    if chosen := os.environ.get("SLURM_MPI_TYPE"):
        return chosen
    library, offered = mpi_library(), slurm.call("srun", "--mpi=list").split()
    mode = "pmix" if "Open MPI" in library else "cray_shasta" if "CRAY" in library else "pmi2"
    if mode not in offered:
        raise GalpipeError(
            f"{library} needs `srun --mpi={mode}`, which this Slurm lacks. Load your site's MPI module, "
            "or name the mode in $SLURM_MPI_TYPE."
        )
    return mode


def ingest_in_job(work: Path, arguments: Sequence[str]) -> int:
    """Run the ranks, and leave word of how they ended for a launch that waits on this job."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        raise GalpipeError("Submit this with `sbatch slurm/ingest.sh`, or run `galpipe ingest`.")
    log = slurm.call("scontrol", "show", "job", job).partition("StdOut=")[2].partition("\n")[0]
    Outcome("running", log=log).write(_record(work, int(job)))
    ranks = [sys.executable, "-m", "galpipe", "ingest", "--work", str(work), *arguments]
    status = subprocess.call(["srun", f"--mpi={launch_mode()}", "--kill-on-bad-exit=1", *ranks])
    Outcome("failed" if status else "done", log=log).write(_record(work, int(job)))
    return status


def check_ingest(work: Path, jobs: Sequence[int]) -> None:
    """Refuse to train on an older store because the ingest that was to replace it failed."""
    outcomes = [outcome for job in jobs if (outcome := Outcome.read(_record(work, job)))]
    if outcomes and outcomes[-1].state != "done":
        raise GalpipeError(
            f"The ingest that this launch waited for did not finish. See {outcomes[-1].log}, and run both again."
        )


def _record(work: Path, job: int) -> Path:
    return paths.logs(work) / "ingest" / f"{job}.json"
