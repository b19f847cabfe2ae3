"""The job, site, sbatch and survey files that come with galpipe."""

from pathlib import Path

TEMPLATES = Path(__file__).parent
FOLDERS = ("jobs", "hpc", "slurm", "surveys")


def locate(path: Path) -> Path:
    """The user's file, or else galpipe's own of that name, so that `--job jobs/demo.toml` works in any folder."""
    return (
        TEMPLATES / path if not path.exists() and path.parent.name in FOLDERS and (TEMPLATES / path).is_file() else path
    )
