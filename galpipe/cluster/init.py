"""`galpipe init`: the job, site and sbatch files, fitted to this cluster."""

import shutil
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from galpipe.cluster import scripts, slurm
from galpipe.cluster.fit import UNFITTED, Fitting
from galpipe.cluster.site import Site
from galpipe.files import atomic
from galpipe.schema import read_toml
from galpipe.templates import TEMPLATES, template_files

SITE_FILE = Path("hpc/slurm.toml")


def write_files(folder: Path, site_file: Path | None, allow_cpu: bool) -> Iterator[str]:
    """Says what it does. Nothing is lost: a file that was there is either left alone, or saved before it is fitted."""
    new = [name for name in template_files() if not (folder / name).exists()]
    for name in template_files():
        if name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(TEMPLATES / name, folder / name)
        yield f"{'Wrote ' if name in new else 'Found '} {folder / name}"
    if not slurm.installed():
        return

    default_site = folder / SITE_FILE
    if SITE_FILE in new or read_toml(default_site) == UNFITTED:
        try:
            fitting = Fitting.of_this_cluster(allow_cpu)
        except slurm.SlurmError as error:
            yield f"Nothing was fitted to a cluster. {error} Run this again where Slurm answers."
            return
        yield from _rewrite(default_site, fitting.text(), keep_earlier=SITE_FILE not in new)
        yield from (f"       {note}" for note in fitting.notes)
    else:
        ignored = ", and --allow-cpu does not change it" if allow_cpu else ""
        yield f"{default_site} keeps its settings{ignored}. To fit it anew, move it away and run this again."

    site = Site.read(site_file or default_site)
    for stage, name in scripts.SCRIPTS.items():
        if text := scripts.fitted((folder / name).read_text(), stage, site):
            yield from _rewrite(folder / name, text, keep_earlier=name not in new)
        else:
            yield f"{folder / name} has no lines for the site file's settings. Move it away, and run this again."
    if default_site.samefile(TEMPLATES / SITE_FILE):
        yield "This folder is galpipe's clone, so git will show the fitted files as changed. Any other folder would do."


def _rewrite(path: Path, text: str, keep_earlier: bool) -> Iterator[str]:
    if path.read_text() == text:
        return
    backup = _save_copy(path) if keep_earlier else None
    with atomic(path) as scratch:
        scratch.write_text(text)
        shutil.copymode(path, scratch)
    yield f"Fitted {path}" + (f", and saved the earlier one as {backup.name}" if backup else "")


def _save_copy(path: Path) -> Path:
    """Under the first free name of those that `cp --backup=numbered` would give."""
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    backup = next(name for name in names if not name.exists())
    shutil.copy2(path, backup)
    return backup
