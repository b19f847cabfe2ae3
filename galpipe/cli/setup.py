"""Commands that prepare a machine, and the hidden ones behind the sbatch scripts."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from galpipe.cli.common import RAW, WORK, Raw, SiteFile, Work


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write out the job, site and sbatch files, to edit. Files that are there already are kept."""
    from galpipe.templates import FOLDERS, TEMPLATES

    for source in sorted(path for name in FOLDERS for path in (TEMPLATES / name).iterdir() if path.is_file()):
        target = folder / source.relative_to(TEMPLATES)
        if target.exists():
            print(f"Kept  {target}")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            print(f"Wrote {shutil.copy(source, target)}")


def doctor(raw: Raw = RAW, work: Work = WORK, site: SiteFile = None) -> None:
    """Check MPI, Slurm, the GPU, the database and the paths, and say how to fix each."""
    from galpipe.cluster.doctor import examine
    from galpipe.cluster.site import Site

    healthy = True
    for name, passed, finding in examine(raw, work, Site.read(site)):
        print(f"{'ok  ' if passed else 'Fix '} {name}: {finding}", flush=True)
        healthy &= passed
    raise typer.Exit(0 if healthy else 1)


def ingest_job(context: typer.Context, work: Work = WORK) -> None:
    from galpipe.cluster.ingest import ingest_in_job

    raise typer.Exit(ingest_in_job(work, context.args))


def database_job(work: Work = WORK) -> None:
    from galpipe.cluster.database import serve_by_hand

    serve_by_hand(work.resolve())
