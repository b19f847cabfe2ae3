"""After each wave of workers: reclaim what they left, and judge whether another wave is needed and worth it."""

from functools import partial
from typing import TYPE_CHECKING

from galpipe.campaign.study import StudyPlan
from galpipe.cluster import slurm
from galpipe.cluster.context import FORMAT, Launch
from galpipe.cluster.studies import plan_of, storage_of
from galpipe.cluster.submit import Submitter, after_any
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json

if TYPE_CHECKING:
    from galpipe.search.queue import Wave
    from galpipe.search.storage import Storage

MAX_DATABASE_RESTARTS = 5
IDLE_WAVES = 5  # in a row with nothing finished; three of them may go to one trial and its retries


def follow_workers(submitter: Submitter, number: int) -> None:
    """The review job."""
    launch = submitter.launch
    if launch.ending:
        return
    if launch.runs_database and (database := _database_to_wait_for(submitter)):
        missing, dependency = launch.workers, f"after:{database}"
    else:
        missing, dependency = shortfall(launch, number), ""
    if missing:
        review = submitter.submit_wave(number + 1, min(missing, launch.workers), dependency)
        followed = after_any([review, *(job.number for job in launch.jobs("rank"))])
        for report in launch.jobs("report"):
            slurm.call("scontrol", "update", f"JobId={report.id}", f"Dependency={followed}")


def _database_to_wait_for(submitter: Submitter) -> str:
    """Nothing if the database job runs. Else its number, submitting a new one if it has died."""
    launch = submitter.launch
    jobs = [job for job in launch.jobs("database") if job.state != "COMPLETING"]
    if jobs:
        return "" if jobs[0].state == "RUNNING" else jobs[0].id
    outcomes = launch.outcomes("database").values()
    if failures := [outcome for outcome in outcomes if outcome.state == "failed"][1:]:
        raise GalpipeError(f"The database failed. {failures[-1]}")
    if len(list((launch.logs / "database").glob("*_submission.sh"))) > MAX_DATABASE_RESTARTS:
        raise GalpipeError(f"The database job keeps dying. See {launch.logs / 'database'}.")
    return submitter.submit("database", "singleton")


def shortfall(launch: Launch, number: int) -> int:
    """The trials and models still to make after wave `number`. Raises where another wave would not help."""
    from galpipe.search.queue import Wave

    plan, storage = plan_of(launch), storage_of(launch)
    wave = Wave(launch.id, number + 1, launch.trials)
    missing = sum(storage.patiently(partial(_missing, storage, study, wave)) for study in plan.studies)
    storage.patiently(lambda: storage.archive(study.key for study in plan.studies))

    history = [*_history(launch)[:number], missing]
    write_json(launch.logs / "shortfall.json", {"after_round": history}, FORMAT)
    idle_waves = history.count(missing) - 1
    outcomes = [outcome for job, outcome in launch.outcomes("workers").items() if job.startswith(f"{number}.")]
    failures = [outcome for outcome in outcomes if outcome.state == "failed"]
    if missing and failures and idle_waves:
        raise GalpipeError(f"The workers failed. {failures[0]}")
    if missing and idle_waves >= IDLE_WAVES:
        raise GalpipeError(
            f"{IDLE_WAVES} waves of workers finished nothing. See {launch.logs / 'workers'}; "
            "they may need more memory or time, or the site file's setup lines may fail."
        )
    return missing


def is_complete(launch: Launch) -> bool:
    return _history(launch)[-1:] == [0]


def _history(launch: Launch) -> list[int]:
    path = launch.logs / "shortfall.json"
    return read_json(path, FORMAT)["after_round"] if path.exists() else []


def _missing(storage: "Storage", study: StudyPlan, wave: "Wave") -> int:
    from galpipe.search.queue import Queue

    queue = Queue(storage, study, wave)
    if (trials := wave.trials - queue.review().finished) > 0:
        return trials + 1
    if not study.is_built(queue.best_point()):
        return 1
    study.publish()
    return 0
