"""A launch's studies: their plan, and where their trials are kept. Optuna loads only when they are needed."""

import logging
from typing import TYPE_CHECKING

from galpipe.campaign.plan import Plan
from galpipe.campaign.progress import Tally
from galpipe.cluster.context import Launch
from galpipe.cluster.ingest import check_ingest
from galpipe.errors import GalpipeError, explain

if TYPE_CHECKING:
    from galpipe.search.storage import Storage


def plan_of(launch: Launch) -> Plan:
    """Made when a job starts, since the ingest may still have been queued at the launch."""
    check_ingest(launch.work, launch.after_ingest)
    plan = Plan.of_last_launch(launch.work)
    plan.require_studies()
    return plan


def storage_of(launch: Launch, patience: float | None = None) -> "Storage":
    from galpipe.search.storage import Database, Journal

    if launch.storage_kind == "journal":
        return Journal(launch.work)
    return Database(launch.work, launch.external, launch.site.database_wait_seconds if patience is None else patience)


def archive(launch: Launch) -> None:
    """Copy finished trials to the journal. If that fails, they wait in the server for the next launch."""

    storage, keys = storage_of(launch, patience=0), [tally.name for tally in Tally.read_all(launch.work).values()]
    try:
        storage.patiently(lambda: storage.archive(keys))
    except (GalpipeError, OSError) as error:
        logging.getLogger(__name__).info("Nothing was archived. %s", explain(error))
