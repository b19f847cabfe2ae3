"""Launching: choosing the site, checking what can be checked, and starting the campaign once."""

import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from galpipe import paths
from galpipe.campaign import cost
from galpipe.campaign.job import RANKING_FIGURE, JobFile
from galpipe.campaign.plan import Plan
from galpipe.campaign.records import last_job, save_job
from galpipe.cluster import local, postgres, slurm, submit
from galpipe.cluster.context import STAGES, Launch, Launcher, Outcome, job_name
from galpipe.cluster.site import Site
from galpipe.cluster.stages import RUN
from galpipe.errors import GalpipeError, explain
from galpipe.hardware import torch_build
from galpipe.search import server
from galpipe.templates import locate

SLURM_WORKERS = 16


@dataclass(frozen=True)
class Proposal:
    """A launch that has not started."""

    launch: Launch
    job: JobFile
    plan: Plan | None  # not known while an ingest is on its way

    @classmethod
    def prepare(cls, work: Path, job_file: Path, site_file: Path | None, trials: int, workers: int | None) -> Self:
        job = JobFile.read(locate(job_file))
        site = Site.read(site_file)
        on_slurm, work = site.executor == "slurm", work.resolve()
        if re.search(r"[%\\\x00-\x1f]", str(work)):
            raise GalpipeError(
                f"Job logs cannot be kept in {str(work)!r}. Choose a --work with no % or \\ in its path."
            )
        launch = Launch(
            work=work,
            id=f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}",
            site=site,
            trials=trials,
            workers=workers or site.workers.count or (SLURM_WORKERS if on_slurm else local.default_workers()),
            external=server.own_server_named(),
            launcher=Launcher.this(),
            after_ingest=_pending_ingests() if on_slurm else (),
        )
        plan = None if launch.after_ingest else Plan.make(work, job)
        if plan:
            plan.require_studies()
        return cls(launch, job, plan)

    @property
    def with_ranking(self) -> bool:
        specs = [study.spec for study in self.plan.studies] if self.plan else self.job.studies
        return any(RANKING_FIGURE in spec.figures for spec in specs)

    def describe(self) -> Iterator[str]:
        launch, where = self.launch, "Slurm" if self.launch.on_slurm else "this machine"
        yield f"Workers: {launch.workers} on {where}. Storage: {launch.storage_kind}. Results: {launch.work}"
        if launch.site.workers.needs_gpu and torch_build().kind == "CPU":
            yield "Warning: the workers will fail, as torch is a CPU build. Install a CUDA build, or set gpus = 0."
        if not self.plan:
            jobs = ", ".join(map(str, launch.after_ingest))
            yield f"Studies: up to {len(self.job.studies)}, of {launch.trials} trials, after ingest job {jobs}."
            return
        hours = sum(cost.core_hours(study, launch.trials) for study in self.plan.studies)
        yield f"Studies: {len(self.plan.studies)}, of {launch.trials} trials. Estimate: {hours:,.2f} CPU core-hours."
        for study in self.plan.studies:
            kind = "synthetic galaxies" if study.datasets[0].synthetic else "galaxies"
            datasets = " + ".join(dataset.label for dataset in study.datasets)
            yield f"  {study.name}: {study.spec.recipe} recipe, {cost.training_galaxies(study):,} {kind} of {datasets}"
        yield from self.plan.left_out

    def scripts(self) -> list[str]:
        rehearsal = submit.Rehearsal(self.launch)
        if self.launch.on_slurm:
            rehearsal.submit_all(self.with_ranking)
        return rehearsal.scripts

    def start(self, tick: Callable[[], None]) -> Launch:
        """Submit the campaign, or run it here to its end. If the same one is live, return that instead."""
        launch = self.launch
        if launch.external:
            server.check(launch.work, external=True)
        elif launch.runs_database:
            postgres.find_programs()
        launch.work.mkdir(parents=True, exist_ok=True)
        if live := self._live():
            return live
        try:
            with FileLock(paths.launch_lock(launch.work), timeout=30):
                if live := self._live():
                    return live
                self._clear_the_way()
                save_job(launch.work, self.job, launch.id)
                launch.save()
                if launch.on_slurm:
                    self._submit()
                else:
                    local.run_campaign(launch, self.with_ranking, tick)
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

    def _clear_the_way(self) -> None:
        """The last campaign's jobs may still be ending, and no job's server may share a folder with a local one."""
        stages = STAGES[1:] if self.launch.on_slurm else STAGES
        with suppress(slurm.SlurmError):  # a local launch needs no Slurm, and another fails at its first job
            while jobs := slurm.queue(job_name(self.launch.work, stage) for stage in stages):
                slurm.cancel(jobs)
                time.sleep(1)

    def _submit(self) -> None:
        launch = self.launch
        try:
            serving = [job.id for job in launch.jobs("database") if job.state != "COMPLETING"]
            submit.Submitter(launch, RUN).submit_all(self.with_ranking, database=serving[0] if serving else "")
        except BaseException as error:
            submit.abandon(launch, Outcome("failed", explain(error)))
            raise


def _pending_ingests() -> tuple[int, ...]:
    try:
        return tuple(job.number for job in slurm.queue([slurm.INGEST]))
    except slurm.SlurmError as error:
        raise GalpipeError(
            f"{error} Nothing was started, as this may be a login node. Try again, or train on this machine with "
            "--site hpc/local.toml."
        ) from error
