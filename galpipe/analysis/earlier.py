"""The results and the report of a work folder's earlier jobs, which a new job sets aside rather than replaces."""

import re
import shutil
from pathlib import Path

from galpipe import paths
from galpipe.analysis.results import Results
from galpipe.campaign.plan import Plan
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint


def set_aside_other_job(plan: Plan) -> None:
    """Copy what the last job left to WORK/earlier, unless `plan` has every one of its studies unchanged."""
    try:
        last = Results(plan.work)
    except (GalpipeError, FileNotFoundError):  # there are none, or they were being rewritten when a run was killed
        return
    present = [study.spec for study in plan.studies]
    if all(study.spec in present for study in last.studies):
        return

    folder = paths.earlier(plan.work) / _name(last)
    scratch = folder.with_name(f".{folder.name}.part")
    shutil.rmtree(scratch, ignore_errors=True)
    for part in (paths.rankings(plan.work), paths.report(plan.work), *(study.folder for study in last.studies)):
        if part.exists():
            shutil.copytree(part, scratch / part.relative_to(plan.work))
    shutil.copyfile(paths.results_record(plan.work), paths.results_record(scratch))
    shutil.rmtree(folder, ignore_errors=True)
    scratch.rename(folder)
    # The new job may rewrite studies of the same names, for which the old record must not vouch.
    paths.results_record(plan.work).unlink()


def earlier_jobs(work: Path) -> list[Path]:
    """Each is laid out as a work folder that has only results and a report."""
    return sorted(path for path in paths.earlier(work).glob("[!.]*") if paths.results_record(path).exists())


def _name(results: Results) -> str:
    """The title, and a digest that is the same only for the same results."""
    words = "-".join(re.findall(r"[a-z0-9]+", results.title.lower()))[:60]
    return f"{words or 'job'}-{fingerprint([study.made_from for study in results.studies])[:6]}"
