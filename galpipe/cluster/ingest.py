"""What the job of slurm/ingest.sh runs."""

import os
import re

from galpipe.cluster.site import Site
from galpipe.errors import GalpipeError
from galpipe.store.world import load_mpi

# A job that was submitted from inside another still has that one's values of these, and srun would obey them.
INHERITED = re.compile(
    r"SLURM_(NTASKS|NPROCS|MEM_|CPUS_PER_|CPU_BIND|TRES_|GPUS|DISTRIBUTION|STEP|PTY_|SRUN_)|SRUN_CPUS_|PMIX?_(?!MCA)"
)


def commands(site: Site) -> str:
    """The job's shell lines. They pass the script's arguments to every rank."""
    tasks = sum(int(count) * int(nodes or 1) for count, nodes in _tasks_per_node())
    inherited = [name for name in os.environ if INHERITED.match(name) and name.isidentifier()]
    if "SLURM_STEP_ID" in os.environ:
        inherited.append("SLURM_MPI_TYPE")  # which srun had set, and not the user
    lines = [
        f"unset {' '.join(inherited)}",
        *site.setup,
        f"mode=$({mode_command(site)}) || exit",
        f'exec srun --mpi="$mode" --ntasks={tasks} --export=ALL --kill-on-bad-exit=1 \\',
        f'    {site.python_command} -m galpipe ingest "$@"',
    ]
    return "\n".join(lines)


def mode_command(site: Site) -> str:
    """The shell command that prints `launch_mode`. srun is asked outside Python, which may run in a container."""
    return f'{site.python_command} -m galpipe mpi-mode "$(srun --mpi=list 2>&1)"'


def mpi_library() -> str:
    return " ".join(load_mpi().Get_library_version().splitlines()[0].split()).rstrip("\0")


def launch_mode(offered: str) -> str:
    """The value of `srun --mpi` that suits mpi4py's library. Under another, ranks abort or do not meet."""
    if chosen := os.environ.get("SLURM_MPI_TYPE"):
        return chosen
    library = mpi_library()
    mode = "pmix" if "Open MPI" in library else "cray_shasta" if "CRAY" in library else "pmi2"
    if mode not in offered.split():
        raise GalpipeError(
            f"{library} needs `srun --mpi={mode}`, which this Slurm lacks. Load your site's MPI module, "
            "or name the mode in $SLURM_MPI_TYPE."
        )
    return mode


def _tasks_per_node() -> list[tuple[str, str]]:
    """Each count, and how many nodes have it, from Slurm's "4(x2),3"."""
    if not (counts := os.environ.get("SLURM_TASKS_PER_NODE")):
        raise GalpipeError("Submit this with `sbatch slurm/ingest.sh`, or run `galpipe ingest`.")
    return re.findall(r"(\d+)(?:\(x(\d+)\))?", counts)
