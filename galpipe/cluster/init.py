"""`galpipe init`: the job, site and sbatch files, fitted to this cluster."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from galpipe.cluster import scripts, slurm
from galpipe.cluster.fit import UNFITTED, Fitting
from galpipe.cluster.site import Site
from galpipe.files import atomic
from galpipe.schema import read_toml
from galpipe.templates import FOLDERS, TEMPLATES


def write_files(folder: Path, site_file: Path | None, allow_cpu: bool) -> Iterator[str]:
    """Says what it does. Whatever the user has edited is kept, but for the marked lines of the scripts."""
    default_site = folder / "hpc/slurm.toml"
    is_unfitted = not default_site.exists() or read_toml(default_site) == UNFITTED
    for source in sorted(path for name in FOLDERS for path in (TEMPLATES / name).iterdir() if path.is_file()):
        target = folder / source.relative_to(TEMPLATES)
        if target.exists():
            yield f"Kept   {target}"
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            yield f"Wrote  {shutil.copy(source, target)}"
    if not slurm.installed():
        return

    if is_unfitted:
        try:
            fitting = Fitting.of_this_cluster(allow_cpu)
        except slurm.SlurmError as error:
            yield f"Nothing was fitted to a cluster. {error} Run this again where Slurm answers."
            return
        with atomic(default_site) as scratch:
            scratch.write_text(fitting.text())
        yield f"Fitted {default_site}"
        yield from (f"       {note}" for note in fitting.notes)
    site = Site.read(site_file or default_site)
    for stage, name in scripts.SCRIPTS.items():
        if scripts.renew(folder / name, stage, site):
            yield f"Fitted {folder / name}"
        else:
            yield f"{folder / name} has no lines for the site file's settings. Delete it, and run this again."
