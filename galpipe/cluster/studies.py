"""A launch's studies: their plan, and where their trials are kept. Optuna loads only when they are needed."""

import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from galpipe.campaign.job import RANKING_FIGURE, StudySpec
from galpipe.campaign.plan import Plan
from galpipe.campaign.progress import Tally
from galpipe.cluster.context import Launch
from galpipe.cluster.slurm import SlurmError
from galpipe.errors import GalpipeError, explain

if TYPE_CHECKING:
    from galpipe.search.storage import Storage

QUEUE_SECONDS = 15.0  # between one waiting worker's calls of squeue


def plan_of(launch: Launch) -> Plan:
    """Made when a job starts, since the ingest may still have been queued at the launch."""
    plan = Plan.of_last_launch(launch.work)
    plan.require_studies()
    return plan


def has_ranking(specs: Iterable[StudySpec]) -> bool:
    return any(RANKING_FIGURE in spec.figures for spec in specs)


def storage_of(launch: Launch, patience: float | None = None) -> "Storage":
    from galpipe.search.storage import Database, Journal

    if launch.storage_kind == "journal":
        return Journal(launch.work)
    patience = launch.site.database_wait_seconds if patience is None else patience
    return Database(launch.work, launch.external, patience, _DatabaseMonitor(launch).why_hopeless)


def archive(launch: Launch) -> None:
    """Copy finished trials to the journal. If that fails, they wait in the server for the next launch."""
    if not (keys := [tally.name for tally in Tally.read_all(launch.work).values()]):
        return
    storage = storage_of(launch, patience=0)
    try:
        storage.patiently(lambda: storage.archive(keys))
    except (GalpipeError, OSError) as error:
        logging.getLogger(__name__).info("Nothing was archived. %s", explain(error))


class _DatabaseMonitor:
    """Whether a database that does not answer may yet do so."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.asked = launch, -QUEUE_SECONDS

    def why_hopeless(self) -> str:
        launch = self.launch
        if ending := launch.ending:
            return f"The campaign has ended. {ending}"
        if launch.is_spread and launch.runs_database and time.monotonic() > self.asked + QUEUE_SECONDS:
            self.asked = time.monotonic()
            with suppress(SlurmError):
                if not launch.jobs("database"):
                    return f"Its job has ended: see {launch.logs / 'database'}."
        return ""
