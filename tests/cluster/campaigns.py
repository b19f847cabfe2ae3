"""Driving campaigns as a user would, and checking what they leave."""

import json
import os
import re
import shutil
import sys
import time
import tomllib
from pathlib import Path

from galpipe import paths
from galpipe.cluster.context import Launch
from galpipe.cluster.fit import site_lines
from galpipe.cluster.status import status
from galpipe.search.storage import Journal
from tests.conftest import run

ROOT = Path(__file__).parents[2]
SITE = ROOT / "hpc/test-cluster.toml"
LOCAL = ROOT / "hpc/local.toml"
LAUNCH = (sys.executable, "-m", "galpipe.launch")
TINY = 'properties = ["Mstar", "Vmax"]\nepochs = 0.5\nwidth = 16\nmembers = 2'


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


def assert_clean_shutdowns(work, count):
    log = (paths.database(work) / "server.log").read_text()
    assert log.count("database system is shut down") == count, log
    assert not re.search("PANIC|not properly shut down|terminated by signal", log), log


def job_of(work, stage):
    return next(job.id for job in Launch.last(work).jobs(stage) if job.state == "RUNNING")


def restarts(job):
    return int(queue(f"--jobs={job}", "--Format=RestartCnt")[0])


class Faults:
    """Switches for injected/sitecustomize.py, in the jobs that are launched with `environment`."""

    def __init__(self, folder):
        self.folder = folder
        injected = str(Path(__file__).with_name("injected"))
        self.environment = os.environ | {"PYTHONPATH": injected, "GALPIPE_TEST_FAULTS": str(folder)}

    def switch_on(self, name):
        (self.folder / name).touch()

    def switch_off(self, name):
        (self.folder / name).unlink()

    def is_on(self, name):
        return (self.folder / name).exists()


class Project:
    """A user's folder after `galpipe init`, with catalogs and a tiny job in place of the paper's."""

    TRIALS = 2

    def __init__(self, home, catalogs):
        self.home, self.work = home, home / "work"
        run("galpipe", "init", home, "--allow-cpu")
        (home / "data").symlink_to(catalogs)
        shutil.copy(write_job(home, TINY), home / "jobs/paper.toml")

    def run(self, *command, **options):
        return run(*command, cwd=self.home, **options)

    def start(self, env=None):
        self.run("sbatch", "slurm/ingest.sh", env=env)
        self.run(*LAUNCH, "--trials", self.TRIALS, env=env)

    def logs(self, stage):
        return "".join(log.read_text() for log in self.work.glob(f"logs/*/{stage}/*.out"))

    def changed_site(self, **changes):
        """A copy of the fitted site file. A dict changes keys of that table."""
        settings = tomllib.loads((self.home / "hpc/slurm.toml").read_text())
        for key, value in changes.items():
            settings[key] = settings.get(key, {}) | value if isinstance(value, dict) else value
        (self.home / "changed.toml").write_text("\n".join(site_lines(settings)))
        return self.home / "changed.toml"

    def assert_refused(self, key, ingest=None, env=None, **changes):
        """By doctor, and by a launch that follows an ingest as in the two commands."""
        site = self.changed_site(**changes)
        others = [job for job in queue("--format=%i") if job != ingest]
        ingest = ingest or self.run("sbatch", "--parsable", "--hold", "slurm/ingest.sh").strip()
        doctor = self.run("galpipe", "doctor", "--site", site, status=1, env=env)
        assert any(line.startswith("Fix ") and key in line for line in doctor.splitlines()), doctor
        said = self.run(*LAUNCH, "--trials", 200, "--site", site, status=1, env=env)
        assert key in said.partition("error: ")[2], said
        assert sorted(queue("--format=%i")) == sorted([*others, ingest])
        run("scancel", ingest)

    def assert_report(self):
        until_over(self.work)
        return assert_full(self.work, self.TRIALS)
