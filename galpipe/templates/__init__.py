"""The job, site, sbatch and survey files that come with galpipe."""

from pathlib import Path

TEMPLATES = Path(__file__).parent
FOLDERS = ("jobs", "hpc", "slurm", "surveys")


def template_files() -> list[Path]:
    """Each one's name, such as jobs/paper.toml. In a clone, other files may lie beside them."""
    paths = (path for folder in FOLDERS for path in (TEMPLATES / folder).iterdir())
    return sorted(path.relative_to(TEMPLATES) for path in paths if path.suffix in (".toml", ".sh"))


def locate(path: Path) -> Path:
    """The user's file, or else galpipe's own of that name, so that `--job jobs/demo.toml` works in any folder."""
    is_template = path.parent.name in FOLDERS and (TEMPLATES / path).is_file()
    return TEMPLATES / path if is_template and not path.exists() else path
