"""What a launch needs apart from Slurm. doctor makes the same checks."""

import subprocess

from galpipe.cluster import postgres
from galpipe.cluster.site import Site
from galpipe.errors import GalpipeError
from galpipe.hardware import torch_build

SHELL_SECONDS = 120  # modules and containers can be slow to load


def check_torch(site: Site) -> None:
    """With a python of the site's own, only a job can tell."""
    if site.workers.needs_gpu and not site.python and torch_build().kind == "CPU":
        raise GalpipeError(
            "The workers ask for a GPU, and this torch is a CPU build. Install a CUDA or ROCm build, or set gpus = 0 "
            "or allow_cpu = true under [workers] in the site file."
        )


def find_postgres(site: Site) -> str:
    """Where a job will find the server's programs."""
    if site.executor == "slurm" and (site.setup or site.python):
        return as_in_a_job(site, f"{site.python_command} -m galpipe find-postgres")
    return str(postgres.find_programs())


def as_in_a_job(site: Site, command: str) -> str:
    """The last line that a shell command prints after the site's setup lines."""
    script = "\n".join([*site.setup, command])
    keys = " Check setup and python in the site file." if site.setup or site.python else ""
    try:
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=SHELL_SECONDS, input="")
    except subprocess.TimeoutExpired as error:
        raise GalpipeError(f"Python did not start within {SHELL_SECONDS} s, as a job would start it.{keys}") from error
    if done.returncode:
        said = " ".join(done.stderr.splitlines()[-2:]).replace("error: ", "") or f"The status was {done.returncode}."
        raise GalpipeError(f"{said}{keys}")
    return "".join(done.stdout.splitlines()[-1:])
