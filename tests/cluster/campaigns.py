"""Driving campaigns as a user would, and checking what they leave."""

import json
import sys
import time
from pathlib import Path

from galpipe.cluster.status import status
from galpipe.search.storage import Journal
from tests.conftest import run

ROOT = Path(__file__).parents[2]
SITE = ROOT / "hpc/test-cluster.toml"
LOCAL = ROOT / "hpc/local.toml"
LAUNCH = (sys.executable, "-m", "galpipe.launch")


def write_job(folder, extra="epochs = 4"):
    path = folder / "job.toml"
    path.write_text(f'[[study]]\nname = "small"\nsuites = ["Astrid"]\n{extra}\n')
    return path


def write_site(folder, before="", **replacements):
    text = SITE.read_text()
    for key, value in replacements.items():
        text = text.replace(next(line for line in text.splitlines() if line.startswith(key)), f"{key} = {value}", 1)
    (folder / "site.toml").write_text(f"{before}\n{text}")
    return folder / "site.toml"


def arguments(work, trials, site=SITE, workers=2, job=None):
    return [
        "--work",
        work,
        "--job",
        job or write_job(work.parent),
        "--site",
        site,
        "--trials",
        trials,
        "--workers",
        workers,
    ]


def launch(work, trials, *flags, status=0, env=None, **options):
    return run(*LAUNCH, *arguments(work, trials, **options), *flags, status=status, env=env)


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def until_running(work, finished=1, running=1):
    def reached():
        report = status(work)
        assert report["state"] in ("running", "not launched"), report
        return any(s["complete"] + s["pruned"] >= finished and s["running"] >= running for s in report["studies"])

    until(reached)


def queue(*options):
    return run("squeue", "--noheader", "--array", *(options or ["--format=%i %j %T"])).split("\n")[:-1]


def until_over(work):
    until(lambda: not queue())
    return status(work)


def assert_full(work, trials, kind="postgresql"):
    """Exactly `trials` finished, none of them twice, with a model and a report. Returns all trials."""
    report = json.loads(run("galpipe", "status", "--json", "--work", work))
    assert report["state"] == "done", report
    [study] = report["studies"]
    assert (study["complete"] + study["pruned"], study["running"], study["storage_kind"]) == (trials, 0, kind)
    archived = Journal(work).trials(study["name"])
    finished = [trial for trial in archived if trial.state.name in ("COMPLETE", "PRUNED")]
    assert len(finished) == len({trial.user_attrs["origin"] for trial in finished}) == trials
    assert len({str(trial.params) for trial in finished}) == trials
    assert study["best_value"] == min(trial.value for trial in finished if trial.state.name == "COMPLETE")
    assert (work / "models/small.safetensors").exists() and (work / "report/index.html").exists()
    return archived
