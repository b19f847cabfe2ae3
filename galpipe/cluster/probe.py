"""`galpipe doctor --submit`: short jobs that try, on the workers' nodes, what a campaign will need there.

They are a launch of their own, in a scratch folder within the work folder.
"""

import importlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from filelock import Timeout

import galpipe
from galpipe import paths
from galpipe.cluster.context import Launch
from galpipe.cluster.findings import Finding, attempt, describe_device
from galpipe.cluster.postgres import Postgres
from galpipe.cluster.site import flags
from galpipe.cluster.slurm import SlurmError, this_node
from galpipe.cluster.submit import Submitter
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json
from galpipe.locks import file_lock
from galpipe.search import server

FORMAT = 1
LIBRARIES = ("torch", "optuna", "psycopg2", "h5py", "pandas", "xgboost", "matplotlib")
POLL_SECONDS, QUEUE_SECONDS = 0.5, 5.0


def run_probe(submitter: Submitter) -> Iterator[Finding]:
    """Submit the jobs and wait for their findings. No job is left, and the folder only if a check failed."""
    launch, findings = submitter.launch, []
    launch.save()
    try:
        with file_lock(paths.launch_lock(launch.work)):  # the job tests whether it sees this lock
            _submit(submitter)
            _wait(launch, "probe", paths.probe_findings(launch.work).exists)
        findings = [Finding(*found) for found in read_json(paths.probe_findings(launch.work), FORMAT)["findings"]]
    finally:
        launch.site.controller.cancel_all(launch.jobs)
    if all(finding.passed for finding in findings):
        shutil.rmtree(launch.work)
    yield from findings


def probe_node(launch: Launch) -> None:
    """The job itself."""
    checks: dict[str, Callable[[], str]] = {
        "environment": _environment,
        "GPU": lambda: describe_device(launch.site.workers.needs_gpu),
        "work folder": lambda: _work_folder(launch),
        "database": lambda: _database(launch),
        "Slurm": lambda: _slurm(launch),
    }
    findings = [attempt(f"On {this_node()}, {name}", check) for name, check in checks.items()]
    write_json(paths.probe_findings(launch.work), {"findings": findings}, FORMAT)


def _submit(submitter: Submitter) -> None:
    launch = submitter.launch
    if launch.is_spread and launch.runs_database:
        submitter.submit("database")
        _wait(launch, "database", paths.database_address(launch.work).exists)
        with suppress(SlurmError):  # the partition may have no other node
            submitter.submit("probe", avoid=[job.node for job in launch.jobs("database")])
            return
    submitter.submit("probe")


def _wait(launch: Launch, stage: str, arrived: Callable[[], bool]) -> None:
    asked = time.monotonic()
    while not arrived():
        if time.monotonic() > asked + QUEUE_SECONDS:
            asked, jobs = time.monotonic(), launch.jobs(stage)
            if launch.ending or any(job.blocking_key for job in jobs):
                raise GalpipeError(str(launch.outcome()))
            if not jobs and not arrived():
                said = [*launch.unrecorded(stage).values(), *launch.outcomes(stage).values()]
                cause = said[0] if said else f"It left no log. Do the nodes see {launch.work}?"
                raise GalpipeError(f"The {stage} job ended early. {cause}")
        time.sleep(POLL_SECONDS)


def _environment() -> str:
    for name in LIBRARIES:
        try:
            importlib.import_module(name)
        except Exception as error:  # a broken library raises anything
            raise GalpipeError(
                f"{sys.executable} cannot import {name}: {error}. Check setup and python in the site file."
            ) from error
    return f"galpipe {galpipe.__version__} and its libraries load in {sys.executable}"


def _work_folder(launch: Launch) -> str:
    """The launch's record came here by a rename, and the findings go back by one."""
    try:
        with file_lock(paths.launch_lock(launch.work)).acquire(blocking=False):
            return "renames work; locks hold only within a node, so run one ingest at a time"
    except Timeout:
        return "renames work, and locks hold across nodes"


def _database(launch: Launch) -> str:
    if launch.storage_kind == "journal":
        return "not needed"
    if launch.runs_database and not launch.is_spread:
        with Postgres(launch.work):
            server.check(launch.work, external=False)
        return "a server starts here"
    try:
        server.check(launch.work, launch.external)
    except GalpipeError as error:
        remedy = "" if launch.external else " Set address under [database] in the site file, or single_job = true."
        raise GalpipeError(f"{error}{remedy}") from error
    if launch.external:
        return "the server in $GALPIPE_STORAGE answers"
    address = read_json(paths.database_address(launch.work), server.FORMAT)
    return f"the server on {address['host'].partition(',')[0]} answers"


def _slurm(launch: Launch) -> str:
    if not launch.is_spread:
        return "not needed: a single job submits no workers"
    slurm = launch.site.controller
    try:
        launch.jobs()
        slurm.test_only(flags(launch.site.options("workers")))
    except SlurmError as error:
        raise GalpipeError(
            f"A job cannot submit more workers. {error} Set single_job = true in the site file."
        ) from error
    return "a job can submit more workers"
