"""After each round of workers: reclaim what they left, and judge whether another round is needed and worth it."""

from functools import partial

from galpipe.campaign.built import is_built
from galpipe.campaign.plan import StudyPlan
from galpipe.cluster.campaign import FORMAT, Campaign
from galpipe.cluster.stages import plan_of, storage_of
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json
from galpipe.search.queue import Queue, Wave
from galpipe.search.storage import Storage

IDLE_ROUNDS = 5  # in a row with nothing finished; three of them may go to one trial and its retries


def shortfall(campaign: Campaign, number: int) -> int:
    """The trials and models still to make after round `number`. Raises where another round would not help."""
    plan, storage = plan_of(campaign), storage_of(campaign)
    shift = Wave(campaign.id, number + 1, campaign.trials)
    missing = sum(storage.patiently(partial(_missing, storage, study, shift)) for study in plan.studies)
    storage.patiently(lambda: storage.archive(study.key for study in plan.studies))

    history = [*_history(campaign)[:number], missing]
    write_json(campaign.logs / "shortfall.json", {"after_round": history}, FORMAT)
    idle_rounds = history.count(missing) - 1
    outcomes = [outcome for job, outcome in campaign.outcomes("workers").items() if job.startswith(f"{number}.")]
    failures = [outcome for outcome in outcomes if outcome.state == "failed"]
    if missing and failures and idle_rounds:
        raise GalpipeError(f"The workers failed. {failures[0]}")
    if missing and idle_rounds >= IDLE_ROUNDS:
        raise GalpipeError(
            f"{IDLE_ROUNDS} rounds of workers finished nothing. See {campaign.logs / 'workers'}; "
            "they may need more memory or time, or the site file's setup lines may fail."
        )
    return missing


def is_complete(campaign: Campaign) -> bool:
    return _history(campaign)[-1:] == [0]


def _history(campaign: Campaign) -> list[int]:
    path = campaign.logs / "shortfall.json"
    return read_json(path, FORMAT)["after_round"] if path.exists() else []


def _missing(storage: Storage, study: StudyPlan, shift: Wave) -> int:
    queue = Queue(storage, study, shift)
    if (trials := shift.trials - queue.review().finished) > 0:
        return trials + 1
    if not is_built(study, queue.best_point()):
        return 1
    study.publish()
    return 0
