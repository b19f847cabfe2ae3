"""The ingest jobs that Slurm knows of. A launch waits for those in its queue, and stops at one that has just failed."""

import os
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, Self

from galpipe import paths
from galpipe.cluster.admission import Misfit, check_time
from galpipe.cluster.context import Launch
from galpipe.cluster.limits import Limits
from galpipe.cluster.outcome import explain_log
from galpipe.cluster.slurm import Queued, Slurm, SlurmError
from galpipe.errors import GalpipeError

NAME = "galpipe-ingest"  # as in slurm/ingest.sh
ENDED = "CD,F,CA,TO,OOM,NF,BF,DL"  # Slurm remembers such jobs for MinJobAge, by default five minutes
OWN_AMOUNTS = r"QOSMax(Cpu|Memory|Node)PerUser(Limit)?"  # reasons for pending


class IngestJob(NamedTuple):
    job: Queued
    log: Path
    command: str  # the script and its arguments
    folder: Path  # where it runs
    submit_time: str
    end_time: str

    @classmethod
    def describe(cls, slurm: Slurm, job: Queued) -> Self:
        text = slurm.call("scontrol", "show", "job", job.id)
        lines = dict(re.findall(r"^ +(Command|WorkDir|StdOut)=(.*)$", text, re.MULTILINE))
        times = dict(re.findall(r" (SubmitTime|EndTime)=(\S+)", text))
        log, folder = Path(lines.get("StdOut", "")), Path(lines.get("WorkDir", ""))
        return cls(job, log, lines.get("Command", ""), folder, times["SubmitTime"], times["EndTime"])

    @property
    def script(self) -> Path:
        return Path("".join(self.command.partition(".sh")[:2]))

    @property
    def named_work_folders(self) -> list[Path]:
        """What --work may name. Slurm joins the arguments with spaces, so the path may end at any of them."""
        named = re.search(r".* --work[ =](.+)", self.command)
        words = named[1].split(" ") if named else []
        return [(self.folder / " ".join(words[:count])).resolve() for count in range(1, len(words) + 1)]

    def may_write_to(self, work: Path) -> bool:
        """Without --work it may, since Slurm does not show the job's $GALPIPE_WORK."""
        return not self.named_work_folders or work in self.named_work_folders

    def was_meant_for(self, work: Path) -> bool:
        """Without --work, the job is taken to have had this shell's $GALPIPE_WORK if it ran in this folder."""
        variable = os.environ.get("GALPIPE_WORK") if self.folder == Path.cwd() else None
        return work in (self.named_work_folders or [(self.folder / (variable or "work")).resolve()])


class FailedIngest(GalpipeError):
    def __init__(self, ingest: IngestJob, work: Path) -> None:
        remedy = "Fix that, and run both commands again."
        if paths.manifest(work).exists():
            remedy += " To train on the older store instead, repeat the launch."
        super().__init__(
            f"The ingest job {ingest.job.id} ended as {ingest.job.state.lower()}. {explain_log(ingest.log)} {remedy}"
        )
        self._marker = paths.reported_ingest(work, ingest.job.number)

    def mark_reported(self) -> None:
        self._marker.parent.mkdir(parents=True, exist_ok=True)
        self._marker.touch()


def awaited(slurm: Slurm, work: Path) -> list[IngestJob]:
    described = (IngestJob.describe(slurm, job) for job in slurm.queue([NAME]))
    return [ingest for ingest in described if ingest.may_write_to(work)]


def check_awaited(ingest: Queued, limits: Limits) -> None:
    """Refuse to queue behind a job that will never start."""
    remedy = f"Then `scancel {ingest.id}`, run `galpipe init` to renew slurm/ingest.sh, and submit it again."
    try:
        if ingest.state == "PENDING":
            check_time("ingest", ingest.time_limit, limits.rules(ingest.partition, ingest.account, ingest.qos))
    except Misfit as error:
        raise Misfit(error.key, str(error), remedy) from error
    is_over_own_limit = re.fullmatch(OWN_AMOUNTS, ingest.reason) and all(
        job.state == "PENDING" for job in limits.slurm.queue()
    )
    if key := "nodes, cpus or memory_gb" if is_over_own_limit else ingest.blocking_key:
        cause = f"Slurm will never start the ingest job ({ingest.reason})."
        raise Misfit(key, cause, f"Change {key} under [ingest] in the site file. {remedy}")


def check_ended(slurm: Slurm, work: Path, queued: list[IngestJob]) -> None:
    """An ingest can fail in the second before the launch starts, which would then train on the older store."""
    ended = []
    for job in slurm.queue([NAME], ENDED):
        with suppress(SlurmError):  # Slurm has just forgotten it
            if (ingest := IngestJob.describe(slurm, job)).was_meant_for(work):
                ended.append(ingest)
    for ingest in ended:
        later = [other for other in (*ended, *queued) if other.job.number > ingest.job.number]
        was_repeated = any(other.submit_time >= ingest.end_time for other in later)
        if ingest.job.state != "COMPLETED" and not was_repeated and not _is_settled(ingest, work):
            raise FailedIngest(ingest, work)


def _is_settled(ingest: IngestJob, work: Path) -> bool:
    """Whether a launch has told the user of this failure, or the store has been written since."""
    last, manifest = Launch.last(work), paths.manifest(work)
    if paths.reported_ingest(work, ingest.job.number).exists() or (last and ingest.job.number in last.after_ingest):
        return True
    # Slurm's times are rounded down to a second.
    return manifest.exists() and manifest.stat().st_mtime > datetime.fromisoformat(ingest.end_time).timestamp() + 1
