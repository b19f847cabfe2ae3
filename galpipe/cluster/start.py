"""Launching: choosing the site, checking what can be checked, and starting the campaign once."""

import re
import runpy
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from galpipe import paths
from galpipe.campaign import cost
from galpipe.campaign.job import RANKING_FIGURE, JobFile
from galpipe.campaign.plan import Plan, last_job, save_job
from galpipe.cluster import local, postgres, slurm, submit
from galpipe.cluster.campaign import STAGES, Campaign, Launcher, Outcome, job_name
from galpipe.cluster.site import Site
from galpipe.cluster.stages import Stage
from galpipe.errors import GalpipeError, explain
from galpipe.search import server
from galpipe.templates import locate

SLURM_WORKERS = 16


@dataclass(frozen=True)
class Launch:
    campaign: Campaign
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
        campaign = Campaign(
            work=work,
            id=f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}",
            site=site,
            trials=trials,
            workers=workers or site.workers.count or (SLURM_WORKERS if on_slurm else local.default_workers()),
            external=server.own_server_named(),
            launcher=Launcher.this(),
            after_ingest=_pending_ingests() if on_slurm else (),
        )
        plan = None if campaign.after_ingest else Plan.make(work, job)
        if plan:
            plan.require_studies()
        return cls(campaign, job, plan)

    @property
    def ranks(self) -> bool:
        specs = [study.spec for study in self.plan.studies] if self.plan else self.job.studies
        return any(RANKING_FIGURE in spec.figures for spec in specs)

    def describe(self) -> Iterator[str]:
        campaign, where = self.campaign, "Slurm" if self.campaign.on_slurm else "this machine"
        yield f"Workers: {campaign.workers} on {where}. Storage: {campaign.storage_kind}. Results: {campaign.work}"
        if campaign.site.workers.needs_gpu and not _torch_has_gpu_support():
            yield "Warning: the workers will fail, as torch is a CPU build. Install a CUDA build, or set gpus = 0."
        if not self.plan:
            jobs = ", ".join(map(str, campaign.after_ingest))
            yield f"Studies: up to {len(self.job.studies)}, of {campaign.trials} trials, after ingest job {jobs}."
            return
        hours = sum(cost.core_hours(study, campaign.trials) for study in self.plan.studies)
        yield f"Studies: {len(self.plan.studies)}, of {campaign.trials} trials. Estimate: {hours:,.2f} CPU core-hours."
        for study in self.plan.studies:
            kind = "synthetic galaxies" if study.datasets[0].synthetic else "galaxies"
            datasets = " + ".join(dataset.label for dataset in study.datasets)
            yield f"  {study.name}: {study.spec.recipe} recipe, {cost.training_galaxies(study):,} {kind} of {datasets}"
        yield from self.plan.left_out

    def scripts(self) -> list[str]:
        scripts = []

        def collect(campaign: Campaign, stages: Sequence[Stage], dependency: str) -> str:
            scripts.append(f"# ---- {stages[0].name} ----\n{submit.script(campaign, stages, dependency)}")
            return stages[0].name.upper()

        if self.campaign.on_slurm:
            submit.submit_campaign(self.campaign, self.ranks, collect)
        return scripts

    def start(self, tick: Callable[[], None]) -> Campaign:
        """Submit the campaign, or run it here to its end. If the same one is live, return that instead."""
        campaign = self.campaign
        if campaign.external:
            server.check(campaign.work, external=True)
        elif campaign.runs_database:
            postgres.find_programs()
        campaign.work.mkdir(parents=True, exist_ok=True)
        if live := self._live():
            return live
        try:
            with FileLock(paths.launch_lock(campaign.work), timeout=30):
                if live := self._live():
                    return live
                self._clear_the_way()
                save_job(campaign.work, self.job, owner=campaign.id)
                campaign.save()
                if campaign.on_slurm:
                    self._submit()
                else:
                    local.run_campaign(campaign, self.ranks, tick)
        except Timeout as error:
            raise GalpipeError(f"Another launch is at work in {campaign.work}. Wait for it, or end it.") from error
        return campaign

    def _live(self) -> Campaign | None:
        last = Campaign.last(self.campaign.work)
        if not last or (last.on_slurm and not slurm.installed()) or last.outcome().state != "running":
            return None
        if last.trials < self.campaign.trials or last_job(last.work) != self.job:
            raise GalpipeError(
                f"Another campaign, of {last.trials} trials, is running in {last.work}. Wait for it, or end it with "
                "`galpipe cancel`: its finished trials are kept."
            )
        return last

    def _clear_the_way(self) -> None:
        """The last campaign's jobs may still be ending, and no job's server may share a folder with a local one."""
        stages = STAGES[1:] if self.campaign.on_slurm else STAGES
        with suppress(slurm.SlurmError):  # a local launch needs no Slurm, and another fails at its first job
            while jobs := slurm.queue(job_name(self.campaign.work, stage) for stage in stages):
                slurm.cancel(jobs)
                time.sleep(1)

    def _submit(self) -> None:
        campaign = self.campaign
        try:
            serving = [job.id for job in campaign.jobs("database") if job.state != "COMPLETING"]
            submit.submit_campaign(campaign, self.ranks, database=serving[0] if serving else "")
        except BaseException as error:
            submit.abandon(campaign, Outcome("failed", explain(error)))
            raise


def _torch_has_gpu_support() -> bool:
    """Without importing torch, which takes seconds."""
    spec = find_spec("torch")
    version = runpy.run_path(str(Path(spec.origin).with_name("version.py"))) if spec and spec.origin else {}
    return bool(version.get("cuda") or version.get("hip"))


def _pending_ingests() -> tuple[int, ...]:
    try:
        return tuple(job.number for job in slurm.queue([slurm.INGEST]))
    except slurm.SlurmError as error:
        raise GalpipeError(
            f"{error} Nothing was started, as this may be a login node. Try again, or train on this machine with "
            "--site hpc/local.toml."
        ) from error
