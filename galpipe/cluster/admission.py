"""Whether Slurm will take a campaign's jobs and start them, asked before any is submitted.

`sbatch --test-only` alone does not tell. It passes a job that is over a time limit, which then pends for ever, and it
knows nothing of the campaign's other jobs.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from galpipe.cluster.limits import Limit, Limits, Rules, amounts
from galpipe.cluster.site import PLACEMENT, Options, Site, flags, section
from galpipe.cluster.slurm import SlurmError, minutes
from galpipe.errors import GalpipeError

POST_JOBS = 4  # the ranking, the report, a review, and the review that it may submit
NOT_NOW = r"not available \(down|nodes are busy|temporarily"  # sbatch takes these jobs, and they start later
SBATCH_FAILED = "Slurm's sbatch failed: "
QUEUE_IS_FULL = r"Submit\w*Limit"
NO_ANSWER = r"Unable to contact|timed out|does not answer"
# For each option, the site file's key and the least that can be asked for; None leaves the option out.
MODEST: dict[str, tuple[str, str | int | None]] = {
    "gres": ("gpus", None),
    "mem": ("memory_gb", None),
    "cpus-per-task": ("cpus", 1),
    "ntasks-per-node": ("cpus", 1),
    "time": ("minutes", 2),
    "array": ("count", None),
    "qos": ("qos", None),
}
RESOURCE_KEYS = {"cpu": "cpus", "mem": "memory_gb", "gres/gpu": "gpus"}
ONE_JOB = "Set single_job = true in the site file."


class Misfit(GalpipeError):
    """The site file's `key` asks for what the cluster does not give. `most` is what it would give, if that is known."""

    def __init__(self, key: str, reason: str, remedy: str, most: int | None = None) -> None:
        super().__init__(f"{reason} {remedy}".strip())
        self.key, self.reason, self.most = key, reason, most


class Admitted(NamedTuple):
    partition: str
    rules: Rules


@dataclass(frozen=True)
class Admission:
    site: Site
    limits: Limits

    def workers(self, asked: int | None, useful: int, queued: list[Rules], own_database: bool) -> int:
        """The workers to start: those asked for, or else as many of the useful ones as the limits allow.

        `queued` has the rules of the user's other jobs. Raises a Misfit if the campaign could not run to its end.
        """
        if self.site.single_job:
            self._check_single_job(queued)
            return asked or useful
        workers, post = self.job("workers"), self.job("report")
        others = [post] * POST_JOBS
        if own_database:
            others.append(database := self.job("database"))
            self._check_beside_database(database, workers, "workers")
            self._check_beside_database(database, post, "report")
        for partition in (workers.partition, post.partition):
            if not self.limits.takes_jobs_from(post.partition, partition):
                reason = f"The partition {partition} takes no jobs from compute nodes, which submit more workers."
                raise Misfit("single_job", reason, ONE_JOB)

        most = self._most_workers(workers, others, queued)
        if asked and asked > most.value:
            remedy = f"Set {_key('workers', 'count')}, or --workers, to at most {most.value}; or leave both out."
            if most.value == 1:
                remedy += " With single_job = true, one job uses every GPU of its node."
            raise Misfit("count", f"{asked} workers do not fit {most.holder}.", remedy)
        count = asked or min(useful, most.value)
        if count > 1:
            self.job("workers", self.site.options("workers") | {"array": f"0-{count - 1}"})
        return count

    def job(self, stage: str, options: Options | None = None) -> Admitted:
        """Check one job: by default, the stage's as the site file has it."""
        options = options or self.site.options(stage)
        if {"clusters", "cluster"} & options.keys():
            raise Misfit("cluster", f"{_key(stage, 'sbatch')} names a cluster.", "Use the site file's key cluster.")
        if stage != "ingest" and str(options.get("nodes")) != "1":
            raise Misfit("sbatch", f"A {stage} job runs on one node.", f"Take nodes out of {_key(stage, 'sbatch')}.")
        try:
            partition = self.dry_run(options)
        except SlurmError as error:
            if re.search(NO_ANSWER, str(error)):
                raise
            raise self._refusal(stage, options, error) from error
        account, qos = (str(options.get(name, "")) for name in ("account", "qos"))
        rules = self.limits.rules(partition, account, qos)
        check_time(stage, str(options.get("time", "")), rules)
        _check_amounts(stage, options, rules)
        return Admitted(partition, rules)

    def dry_run(self, options: Options) -> str:
        """The partition in which Slurm would run such a job."""
        try:
            answer = self.limits.slurm.test_only(flags(options))
        except SlurmError as error:
            if not re.search(NOT_NOW, str(error)):
                raise
            answer = ""
        default = next((name for name, found in self.limits.partitions.items() if found["Default"] == "YES"), "")
        named = re.search(r"in partition (\S+)", answer)
        return named[1] if named else str(options.get("partition", default))

    def accepts(self, options: Options) -> bool:
        try:
            self.dry_run(options)
        except SlurmError:
            return False
        return True

    def _refusal(self, stage: str, options: Options, error: SlurmError) -> Misfit:
        reason = f"Slurm refuses the {stage} job: {str(error).removeprefix(SBATCH_FAILED)}"
        if re.search(QUEUE_IS_FULL, reason) and "array" not in options:
            return Misfit("", reason, "You may queue no more jobs. Launch again when some have ended.")
        key = self._refused_key(stage, options, str(error))
        where = _key(stage, key)
        if key in PLACEMENT and not getattr(self.site.resources(stage), key):
            where = key
        hints = {
            "gpus": " Where nodes come with their GPUs and take no --gres, set gres = false there.",
            "account": f" Your accounts: {', '.join(self.limits.accounts) or 'Slurm does not say'}.",
            "partition": f" The partitions: {', '.join(self.limits.partitions)}.",
        }
        return Misfit(key, reason, f"Change {where} in the site file.{hints.get(key, '')}")

    def _refused_key(self, stage: str, options: Options, message: str) -> str:
        """Slurm seldom says which option it refuses, so ask for less and less until it accepts the job."""
        steps = dict.fromkeys(self.site.resources(stage).sbatch, ("sbatch", None))
        smaller = dict(options)
        for name, (key, modest) in (*steps.items(), *MODEST.items()):
            if name in smaller and smaller[name] != modest:
                del smaller[name]
                smaller |= {} if modest is None else {name: modest}
                if self.accepts(smaller):
                    return key
        return next((key for key in ("account", "qos") if key in message.lower()), "partition")

    def _most_workers(self, worker: Admitted, others: list[Admitted], queued: list[Rules]) -> Limit:
        """The largest array that fits in the queue beside the campaign's other jobs, and what limits it."""
        ceilings = [Limit(max(1, self.limits.array_size), "MaxArraySize")]
        for limit, room in self._room([worker, *others], queued).items():
            if room < 0:
                reason = f"The limit of {limit.value} on queued jobs under {limit.holder} leaves too little room."
                raise Misfit("single_job", reason, f"{ONE_JOB} Or wait for your other jobs, if you have any.")
            if limit == worker.rules.submitted:
                ceilings.append(Limit(room + 1, f"the limit of {limit.value} on queued jobs under {limit.holder}"))
        return min(ceilings)

    def _check_single_job(self, queued: list[Rules]) -> None:
        jobs = [self.job("campaign")] * (1 + self.site.spare_jobs)
        for limit, room in self._room(jobs, queued).items():
            if room < 0:
                remedy = "Lower spare_jobs in the site file, or wait" if self.site.spare_jobs else "Wait"
                reason = f"At most {limit.value} jobs may be queued under {limit.holder}."
                raise Misfit("spare_jobs", reason, f"{remedy} for your other jobs to end.")

    def _check_beside_database(self, database: Admitted, other: Admitted, stage: str) -> None:
        """The database's job waits for the other one, so the two must be able to run together."""
        both = Counter(_asked(self.site.options("database"))) + Counter(_asked(self.site.options(stage)))
        running = database.rules.running
        if running and running.value < 2 and other.rules.running == running:
            reason = f"One job may run at a time under {running.holder}, so none could run beside the database's."
            raise Misfit("single_job", reason, ONE_JOB)
        for resource, limit in database.rules.together.items():
            needed = 2 if resource == "node" else both[resource]
            if needed > limit.value and other.rules.together.get(resource) == limit:
                reason = f"Your jobs may use {resource}={limit.value} under {limit.holder}, too little for two at once."
                raise Misfit("single_job", reason, ONE_JOB)

        first, second = (self.limits.partitions.get(job.partition, {}) for job in (database, other))
        if first.get("TotalNodes") == "1" and first["Nodes"] == second.get("Nodes"):  # as on a workstation
            node = amounts(first.get("TRES", ""))
            is_exclusive = "EXCLUSIVE" in (first.get("OverSubscribe"), second.get("OverSubscribe"))
            if is_exclusive or any(amount > node.get(resource, amount) for resource, amount in both.items()):
                reason = f"The only node, {first['Nodes']}, cannot hold the {stage} job beside the database's."
                raise Misfit("single_job", reason, ONE_JOB)

    def _room(self, jobs: list[Admitted], queued: list[Rules]) -> dict[Limit, int]:
        """How many more jobs each limit on these would take, once they are in the queue."""
        wanted = Counter(job.rules.submitted for job in jobs)
        taken = Counter(rules.submitted for rules in queued)
        return {limit: limit.value - count - taken[limit] for limit, count in wanted.items() if limit}


def check_time(stage: str, time: str, rules: Rules) -> None:
    if rules.minutes and (asked := minutes(time) or 0) > rules.minutes.value:
        reason = f"The {stage} job asks for {asked} minutes, and {rules.minutes.holder} gives {rules.minutes.value}."
        remedy = f"It would never start. Lower {_key(stage, 'minutes')} in the site file."
        raise Misfit("minutes", reason, remedy, rules.minutes.value)


def _asked(options: Options) -> dict[str, int]:
    """What a job asks for on one node."""
    cpus = int(options.get("cpus-per-task", 1)) * int(options.get("ntasks-per-node", 1))
    gpus = re.search(r"gpu.*?(\d+)$", str(options.get("gres", "")))
    return amounts(f"cpu={cpus},mem={options.get('mem', 0)},gres/gpu={gpus[1] if gpus else 0}")


def _check_amounts(stage: str, options: Options, rules: Rules) -> None:
    nodes = re.fullmatch(r"(?:\d+-)?(\d+)", str(options.get("nodes", 1)))
    most_nodes = int(nodes[1]) if nodes else 1  # of a range, Slurm takes as many as are free, whatever the limits
    for resource, amount in _asked(options).items():
        key, most = RESOURCE_KEYS[resource], rules.most.get(resource)
        if most and amount > most.value:
            reason = f"The {stage} job asks for {resource}={amount}, and {most.holder} gives {most.value}."
            raise Misfit(key, reason, f"Lower {_key(stage, key)} in the site file.")
        if most and amount * most_nodes > most.value:
            reason = f"On {most_nodes} nodes, the {stage} job would pass {resource}={most.value} under {most.holder}."
            raise Misfit("nodes", reason, f"Lower {_key(stage, 'nodes')} in the site file.")
    least = rules.least.get("gres/gpu")
    if least and not any(name.startswith(("gres", "gpus")) for name in options):
        remedy = f"Change {_key(stage, 'partition')} in the site file, or set single_job = true."
        raise Misfit("partition", f"The {stage} job asks for no GPU, and {least.holder} requires one.", remedy)


def _key(stage: str, key: str) -> str:
    return f"{key} under [{section(stage)}]"
