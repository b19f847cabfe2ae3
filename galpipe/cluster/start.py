"""Launching: describing a campaign, and starting it once."""

import re
import secrets
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import Timeout

from galpipe import paths
from galpipe.campaign import cost
from galpipe.campaign.job import JobFile
from galpipe.campaign.plan import Plan
from galpipe.campaign.records import last_job, save_job
from galpipe.cluster import ingest_queue, local, preflight, slurm
from galpipe.cluster.cancel import end_server_by_hand
from galpipe.cluster.context import STAGES, WORKING_STAGES, Launch, Launcher
from galpipe.cluster.ingest_queue import FailedIngest
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.rehearsal import Rehearsal
from galpipe.cluster.site import Site
from galpipe.cluster.stages import run
from galpipe.cluster.studies import has_ranking
from galpipe.cluster.submit import Submitter, abandon
from galpipe.errors import GalpipeError, explain
from galpipe.hardware import why_unusable
from galpipe.locks import file_lock, longest_wait
from galpipe.search import server
from galpipe.templates import locate
from galpipe.wording import counted


@dataclass(frozen=True)
class Proposal:
    """A launch that has not started."""

    launch: Launch
    job: JobFile
    plan: Plan | None  # not known while an ingest is on its way
    objection: GalpipeError | None  # why it cannot start

    @classmethod
    def prepare(cls, work: Path, job_file: Path, site_file: Path | None, trials: int, workers: int | None) -> Self:
        job, site, work = JobFile.read(locate(job_file)), Site.read(site_file), work.resolve()
        if re.search(r"[%\\\x00-\x1f]", str(work)):
            raise GalpipeError(
                f"Job logs cannot be kept in {str(work)!r}. Choose a --work with no % or \\ in its path."
            )
        ingests = preflight.awaited_ingests(site, work)
        if site.executor == "slurm" and not ingests and not paths.manifest(work).exists():
            ingest_queue.check_ended(site.controller, work, ingests)  # which says why there is no store
        plan = None if ingests else Plan.make(work, job)
        if plan:
            plan.require_studies()
        asked = workers or site.workers.count
        launch = Launch(
            work=work,
            origin=work,
            id=f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}",
            site=site,
            trials=trials,
            workers=asked or preflight.useful_workers(site, job, plan, trials),
            external=server.own_server_named(),
            launcher=Launcher.this(),
            after_ingest=tuple(found.job.number for found in ingests),
            ingest_logs=tuple(found.log for found in ingests),
        )
        try:
            return cls(preflight.checked(launch, asked, ingests), job, plan, None)
        except GalpipeError as error:
            return cls(launch, job, plan, error)

    @property
    def with_ranking(self) -> bool:
        return has_ranking([study.spec for study in self.plan.studies] if self.plan else self.job.studies)

    def describe(self) -> Iterator[str]:
        launch, trials = self.launch, counted(self.launch.trials, "trial")
        where = "on Slurm" if launch.is_spread else "in one Slurm job" if launch.on_slurm else "on this machine"
        yield f"Workers: {launch.workers} {where}. Storage: {launch.storage_kind}. Results: {launch.work}"
        if not launch.on_slurm and launch.site.workers.gpus and (reason := why_unusable()):
            yield f"The GPU is not used. {reason}"
        if not self.plan:
            jobs = ", ".join(map(str, launch.after_ingest))
            yield f"Studies: up to {len(self.job.studies)}, of {trials}, after ingest job {jobs}."
            return
        hours = sum(cost.core_hours(study, launch.trials) for study in self.plan.studies)
        yield f"Studies: {len(self.plan.studies)}, of {trials}. Estimate: {hours:,.2f} CPU core-hours."
        for study in self.plan.studies:
            kind = "synthetic galaxies" if study.datasets[0].synthetic else "galaxies"
            datasets = " + ".join(dataset.label for dataset in study.datasets)
            yield f"  {study.name}: {study.spec.recipe} recipe, {cost.training_galaxies(study):,} {kind} of {datasets}"
        yield from self.plan.left_out

    def rehearse(self) -> Iterator[str]:
        """The sbatch scripts, and what would stop the launch."""
        if self.launch.on_slurm:
            yield from Rehearsal(self.launch, run).scripts(self.with_ranking)
        if self.objection:
            yield f"A launch would be refused. {self.objection}"

    def start(self, tick: Callable[[], None]) -> Launch:
        """Submit the campaign, or run it here to its end. If the same one is live, return that instead."""
        launch = self.launch
        if live := self._live():
            return live
        if isinstance(self.objection, FailedIngest):
            self.objection.mark_reported()
        if self.objection:
            raise self.objection
        launch.work.mkdir(parents=True, exist_ok=True)
        try:
            with file_lock(paths.launch_lock(launch.work)).acquire(timeout=longest_wait()):
                if live := self._live():
                    return live
                self._end_leftover_jobs()
                save_job(launch.work, self.job, launch.id)
                launch.save()
                if launch.on_slurm:
                    self._submit()
                else:
                    self._run_here(tick)
        except Timeout as error:
            raise GalpipeError(f"Another launch is at work in {launch.work}. Wait for it, or end it.") from error
        return launch

    def _live(self) -> Launch | None:
        last = Launch.last(self.launch.work)
        if not last or (last.on_slurm and not slurm.installed()) or last.outcome().state != "running":
            return None
        if last.trials < self.launch.trials or last_job(last.work) != self.job:
            raise GalpipeError(
                f"Another campaign, of {last.trials} trials, is running in {last.work}. Wait for it, or end it with "
                "`galpipe cancel`: its finished trials are kept."
            )
        return last

    def _end_leftover_jobs(self) -> None:
        """The last launch's jobs may still be ending. A database job stays if it can serve this launch too."""
        launch, last = self.launch, Launch.last(self.launch.work)
        has_server = paths.database_address(launch.work).exists()
        if last and last.on_slurm and slurm.installed() and (launch.on_slurm or has_server or not last.ending):
            reusable = launch.is_spread and not last.was_moved and last.site.cluster == launch.site.cluster
            last.site.controller.cancel_all(lambda: last.jobs(*(WORKING_STAGES if reusable else STAGES)))
        if not launch.is_spread:
            end_server_by_hand(launch.work, launch.site.controller)
        if not launch.jobs("database"):  # a copy of a folder would otherwise find the original's server
            paths.database_address(launch.work).unlink(missing_ok=True)

    def _submit(self) -> None:
        launch = self.launch
        try:
            serving = [job.id for job in launch.jobs("database") if job.state != "COMPLETING"]
            Submitter(launch, run).submit_all(self.with_ranking, database=serving[0] if serving else "")
            if (outcome := launch.outcome()).state == "failed":  # under a limit that Slurm does not publish
                raise GalpipeError(str(outcome))
        except BaseException as error:
            abandon(launch, Outcome("failed", explain(error)))
            raise

    def _run_here(self, tick: Callable[[], None]) -> None:
        """However it ends, the launch's outcome says so."""
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            local.Runner(self.launch, run, tick).run_all(self.with_ranking)
        except KeyboardInterrupt:
            self.launch.end(Outcome("cancelled", "The same command goes on from here."))
            raise
        except (GalpipeError, OSError) as error:
            self.launch.end(Outcome("failed", explain(error)))
            if not self.launch.ending:  # the folder is gone
                raise
