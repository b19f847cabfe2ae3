"""What a launch leaves for the commands that follow it: its job, and a name for the work folder."""

from pathlib import Path

from galpipe import paths
from galpipe.campaign.job import JobFile
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json

JOB_FORMAT = 2
OWNER_FORMAT = 1


def save_job(work: Path, job: JobFile, name: str) -> None:
    """Record the job of a launch. The first launch also names the folder, among any that share a database."""
    write_json(paths.job_record(work), {"job": job.model_dump(mode="json")}, JOB_FORMAT)
    if not owner(work):
        write_json(paths.owner(work), {"owner": name}, OWNER_FORMAT)


def last_job(work: Path) -> JobFile:
    if not (path := paths.job_record(work)).exists():
        raise GalpipeError(
            f"Nothing has been launched in {work}. Run `python -m galpipe.launch`, or name another --work."
        )
    return JobFile.parse(read_json(path, JOB_FORMAT)["job"], path)


def owner(work: Path) -> str:
    return read_json(path, OWNER_FORMAT)["owner"] if (path := paths.owner(work)).exists() else ""
