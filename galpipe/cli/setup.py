"""Commands that prepare a machine, and the hidden ones behind the sbatch scripts."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from galpipe.cli.common import RAW, WORK, Raw, SiteFile, Work

if TYPE_CHECKING:
    from galpipe.cluster.findings import Finding


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path(),
    site: SiteFile = None,
    allow_cpu: Annotated[
        bool, typer.Option("--allow-cpu", help="Ask for GPUs, but let a worker that cannot use one train on its CPUs.")
    ] = False,
) -> None:
    """Write out the job, site and sbatch files, fitted to this cluster. A file is saved before it is changed."""
    from galpipe.cluster.init import write_files

    for line in write_files(folder, site, allow_cpu):
        print(line, flush=True)


def doctor(
    raw: Raw = RAW,
    work: Work = WORK,
    site: SiteFile = None,
    submit: Annotated[bool, typer.Option("--submit", help="Also run short jobs that try the compute nodes.")] = False,
) -> None:
    """Check MPI, Slurm, the GPU, the database and the paths, and say how to fix each."""
    from galpipe.cluster.doctor import examine, examine_nodes
    from galpipe.cluster.site import Site

    chosen = Site.read(site)
    findings = _printed(examine(raw, work, chosen))
    if submit and chosen.executor == "slurm" and all(found.passed for found in findings if found.name == "Slurm"):
        print("Waiting for the test jobs. Ctrl-C cancels them.", flush=True)
        findings += _printed(examine_nodes(work, chosen))
    raise typer.Exit(0 if all(finding.passed for finding in findings) else 1)


def job_commands(stage: str, site: SiteFile = None) -> None:
    """Print the shell lines that slurm/ingest.sh or slurm/postgres.sh runs."""
    from galpipe.cluster.scripts import commands
    from galpipe.cluster.site import Site

    print(commands(stage, Site.read(site)))


def ingest_job(context: typer.Context, site: SiteFile = None) -> None:
    """For the slurm/ingest.sh of release 0.1.0."""
    from galpipe.cluster.scripts import commands
    from galpipe.cluster.site import Site

    os.execvp("bash", ["bash", "-c", commands("ingest", Site.read(site)), "galpipe-ingest", *context.args])


def database_job(work: Work = WORK, site: SiteFile = None) -> None:
    """Serve the work folder's database, in the job of slurm/postgres.sh."""
    from galpipe.cluster.database import serve_by_hand
    from galpipe.cluster.site import Site

    serve_by_hand(work.resolve(), Site.read(site))


def mpi_mode(offered: str) -> None:
    """Print the mode of `srun --mpi` that suits this Python's MPI, given the output of `srun --mpi=list`."""
    from galpipe.cluster.ingest import launch_mode

    print(launch_mode(offered))


def find_postgres() -> None:
    """Print the folder of PostgreSQL's programs, as a job would find it after the site file's setup lines."""
    from galpipe.cluster.postgres import find_programs

    print(find_programs())


def _printed(findings: Iterable["Finding"]) -> list["Finding"]:
    printed = []
    for finding in findings:
        print(f"{'ok  ' if finding.passed else 'Fix '} {finding.name}: {finding.text}", flush=True)
        printed.append(finding)
    return printed
