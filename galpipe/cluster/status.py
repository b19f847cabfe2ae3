"""How a work folder's campaign stands, from its own files and squeue."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from galpipe.campaign.progress import Tally
from galpipe.campaign.records import last_job
from galpipe.cluster.context import STAGES, Launch
from galpipe.cluster.outcome import Outcome
from galpipe.cluster.slurm import Queued, SlurmError


def status(work: Path) -> dict[str, Any]:
    if not (launch := Launch.last(work)):
        return {"state": "not launched", "cause": f"Nothing has been launched in {work}.", "stages": [], "studies": []}
    try:
        queued = launch.jobs()
    except SlurmError:
        if not (launch.ending or launch.was_moved):  # those need no Slurm, as when the folder is taken to a laptop
            raise
        queued = []
    outcome = launch.outcome(queued)
    live = outcome.state == "running"
    stages = [{"name": name, "jobs": _jobs(launch, name, queued, live)} for name in STAGES]
    # A trial that was running when its campaign ended is not running now.
    studies = [asdict(tally if live else replace(tally, running=0)) for tally in tallies(launch).values()]
    stages = [stage for stage in stages if stage["jobs"]]
    return _fields(outcome) | {"launch": launch.id, "trials": launch.trials, "stages": stages, "studies": studies}


def tallies(launch: Launch) -> dict[str, Tally]:
    """Of the job's studies that have begun."""
    known = Tally.read_all(launch.work)
    return {spec.name: known[spec.name] for spec in last_job(launch.work).studies if spec.name in known}


def describe(report: dict[str, Any]) -> Iterator[str]:
    yield f"{report['state'].capitalize()}. {Outcome(report['state'], report['cause'], report.get('log', ''))}".strip()
    for stage in report["stages"]:
        states = Counter(job["state"] for job in stage["jobs"])
        yield f"  {stage['name']:<9} {', '.join(f'{count} {state}' for state, count in states.items())}"
        troubled = {job["cause"]: job for job in stage["jobs"] if job["cause"]}
        for cause, job in troubled.items():
            yield f"    job {job['id']}: {Outcome(job['state'], cause, job['log'])}"
    for study in report["studies"]:
        counts = ", ".join(f"{study[state]} {state}" for state in ("complete", "pruned", "failed", "running"))
        if study["interrupted"]:
            counts += f"; {study['interrupted']} interrupted"
        best = "" if study["best_value"] is None else f"; best loss {study['best_value']:.4f}"
        yield f"  {study['name']}: {study['complete'] + study['pruned']} of {report['trials']} ({counts}){best}"


def _fields(outcome: Outcome) -> dict[str, str]:
    return {"state": outcome.state, "cause": outcome.cause, "log": outcome.log}


def _jobs(launch: Launch, stage: str, queued: list[Queued], live: bool) -> list[dict[str, str]]:
    waiting = {job.id: job for job in queued if job.name == launch.job_name(stage)}
    outcomes = launch.outcomes(stage)
    is_slurm_job = launch.is_spread or stage == "campaign"
    for number, lost in launch.unrecorded(stage).items():
        if number not in waiting and (is_slurm_job or not live):
            cancelled = launch.ending and launch.ending.state == "cancelled"
            outcomes[number] = Outcome("cancelled", log=lost.log) if cancelled else lost
    jobs = {number: {"id": number} | _fields(outcome) for number, outcome in outcomes.items()}
    for number, job in waiting.items():
        if job.state == "PENDING" or number not in jobs:
            state = f"pending ({job.reason})" if job.state == "PENDING" else job.state.lower()
            jobs[number] = {"id": number, "state": state, "cause": "", "log": ""}
    return list(jobs.values())
