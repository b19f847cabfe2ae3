"""After each wave of workers: reclaim what they left, and judge whether another wave is needed and worth it."""

from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from galpipe import paths
from galpipe.campaign.study import StudyPlan
from galpipe.cluster.context import Launch
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.slurm import SlurmError, installed
from galpipe.cluster.studies import plan_of, storage_of
from galpipe.cluster.submit import Submitter, after_any
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json

if TYPE_CHECKING:
    from galpipe.search.queue import Wave
    from galpipe.search.storage import Storage

FORMAT = 1
MAX_DATABASE_RESTARTS = 5
IDLE_WAVES = 5  # in a row with no progress; three of them may go to one trial and its retries


class Progress(NamedTuple):
    missing: int  # trials and models
    checkpointed: float  # the time of the newest checkpoint, since one trial may outlast several jobs


def follow_workers(submitter: Submitter, number: int) -> None:
    """The review job, after wave `number`."""
    launch = submitter.launch
    if launch.ending:
        return
    # A container may lack Slurm's commands, which a campaign needs only if something is missing.
    if launch.runs_database and installed() and (database := _database_to_wait_for(submitter)):
        missing, dependency = launch.workers, f"after:{database}"
    else:
        missing, dependency = shortfall(launch, number), ""
    if not missing:
        return
    faults = gpu_faults(launch)
    try:
        workers = submitter.submit("workers", dependency, number + 1, min(missing, launch.workers), list(faults))
        review = submitter.submit("review", after_any([workers]), number + 1)
    except SlurmError as error:
        trouble = next(iter([*faults.values(), *_failures(launch, number)]), "Launch again to go on.")
        raise GalpipeError(
            f"More workers are needed. {error} If compute nodes may not submit jobs, set single_job = true in the "
            f"site file. {trouble}"
        ) from error
    followed = after_any([review, *(job.number for job in launch.jobs("rank"))])
    for report in launch.jobs("report"):
        launch.site.controller.call("scontrol", "update", f"JobId={report.id}", f"Dependency={followed}")


def shortfall(launch: Launch, number: int) -> int:
    """The trials and models still to make after wave `number`. Raises where another wave would not help."""
    plan, storage, following = plan_of(launch), storage_of(launch), wave_of(launch, number + 1)
    missing = sum(storage.patiently(partial(_missing, storage, study, following)) for study in plan.studies)
    storage.patiently(lambda: storage.archive(study.key for study in plan.studies))

    checkpoints = [path.stat().st_mtime for study in plan.studies for path in study.folder.glob("*.checkpoint")]
    progress = Progress(missing, max(checkpoints, default=0))
    earlier = history(launch)[:number]
    _save(launch, [*earlier, progress])
    idle_waves = sum(missing == before.missing and progress.checkpointed <= before.checkpointed for before in earlier)
    if missing and idle_waves and (failures := _failures(launch, number)):
        raise GalpipeError(f"The workers failed. {failures[0]}")
    if missing and idle_waves >= IDLE_WAVES:
        stopped = [*launch.outcomes("workers", number).values(), *launch.unrecorded("workers").values()]
        raise GalpipeError(f"{IDLE_WAVES} waves of workers made no progress. {stopped[-1] if stopped else ''}")
    return missing


def wave_of(launch: Launch, number: int) -> "Wave":
    from galpipe.search.queue import Wave

    paused = [job for job, outcome in launch.outcomes("workers").items() if outcome.state == "stopped"]
    return Wave(launch.id, number, launch.trials, frozenset(paused))


def gpu_faults(launch: Launch) -> dict[str, Outcome]:
    """The nodes or devices that later workers keep off, each with its failure."""
    return {outcome.faulty_gpu: outcome for outcome in launch.outcomes("workers").values() if outcome.faulty_gpu}


def is_complete(launch: Launch) -> bool:
    reviews = history(launch)
    return bool(reviews) and reviews[-1].missing == 0


def history(launch: Launch) -> list[Progress]:
    """One entry for each review so far."""
    if not (path := paths.shortfall(launch.work, launch.id)).exists():
        return []
    stored = read_json(path, FORMAT)
    missing, checkpointed = stored["after_round"], stored.get("checkpointed", [])  # 0.1.0 wrote only the first
    return [Progress(*pair) for pair in zip_longest(missing, checkpointed, fillvalue=0)]


def _save(launch: Launch, reviews: list[Progress]) -> None:
    missing, checkpointed = zip(*reviews, strict=True)
    write_json(paths.shortfall(launch.work, launch.id), {"after_round": missing, "checkpointed": checkpointed}, FORMAT)


def _failures(launch: Launch, number: int) -> list[Outcome]:
    """Those of a wave's workers that would recur. The first faults of GPUs need not, as the next wave avoids them."""
    if outcomes := launch.outcomes("workers", number):
        earlier_faults = any(
            job not in outcomes and found.faulty_gpu for job, found in launch.outcomes("workers").items()
        )
        failures = [outcome for outcome in outcomes.values() if outcome.state == "failed"]
        return [failure for failure in failures if earlier_faults or not failure.faulty_gpu]
    return list(launch.unrecorded("workers").values())[::-1]  # every job died before galpipe started


def _database_to_wait_for(submitter: Submitter) -> str:
    """Nothing if the database job runs. Else its number, submitting a new one if it has died."""
    launch = submitter.launch
    if jobs := [job for job in launch.jobs("database") if job.state != "COMPLETING"]:
        return "" if jobs[0].state == "RUNNING" else jobs[0].id
    recorded, killed = launch.outcomes("database"), launch.unrecorded("database")
    if killed and not recorded:
        raise GalpipeError(f"The database did not start. {next(iter(killed.values()))}")
    failures = [outcome for outcome in recorded.values() if outcome.state == "failed"]
    if len(failures) > 1:
        raise GalpipeError(f"The database failed. {failures[-1]}")
    submitted = len(list((launch.logs / "database").glob("*_submission.sh")))
    paused = sum(outcome.state == "stopped" for outcome in recorded.values())
    if submitted - paused > MAX_DATABASE_RESTARTS:
        raise GalpipeError(f"The database job keeps dying. {next(reversed(killed.values()), '')}")
    return submitter.submit("database", "singleton")


def _missing(storage: "Storage", study: StudyPlan, wave: "Wave") -> int:
    from galpipe.search.queue import Queue

    queue = Queue(storage, study, wave)
    if (trials := wave.trials - queue.review().finished) > 0:
        return trials + 1  # and the final model
    if not study.is_built(queue.best_point()):
        return 1
    study.publish()
    return 0
