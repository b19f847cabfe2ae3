"""A cluster's partitions, and the limits that it sets for this user."""

import getpass
import re
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from galpipe.cluster.slurm import Slurm, SlurmError, minutes

# sacctmgr's names for the limits of a QOS, and for those of a user's association with an account.
QOS_FIELDS = (
    "Name,Flags,MaxWall,MaxJobsPU,MaxJobsPA,GrpJobs,MaxSubmitPU,MaxSubmitPA,GrpSubmit,MaxTRES,MaxTRESPU,MinTRES"
)
ASSOCIATION_FIELDS = "Account,Partition,QOS,DefaultQOS,MaxWall,MaxJobs,GrpJobs,MaxSubmit,GrpSubmit,MaxTRES,GrpTRES"
MEGABYTES = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20, "P": 2**30}

Fields = dict[str, str]


class Limit(NamedTuple):
    value: int
    holder: str  # such as "the QOS debug". Jobs under the same limit count against it together


@dataclass
class Rules:
    """The limits on one kind of job."""

    minutes: Limit | None = None
    running: Limit | None = None  # jobs
    submitted: Limit | None = None  # jobs, and each task of an array is one
    most: dict[str, Limit] = field(default_factory=dict)  # of cpu, mem (in MB) and gres/gpu, in one job
    least: dict[str, Limit] = field(default_factory=dict)
    together: dict[str, Limit] = field(default_factory=dict)  # the most in all of the user's running jobs

    @classmethod
    def parse(cls, holder: str, fields: Fields) -> Self:
        def count(word: str) -> Limit | None:
            counts = [int(value) for name, value in fields.items() if word in name and value.isdigit()]
            return Limit(min(counts), holder) if counts else None

        def resources(*names: str) -> dict[str, Limit]:
            listed = [pair for name in names for pair in amounts(fields.get(name, "")).items()]
            return {name: Limit(amount, holder) for name, amount in sorted(listed, reverse=True)}  # the lowest stays

        wall = minutes(fields.get("MaxWall", ""))
        return cls(
            minutes=Limit(wall, holder) if wall else None,
            running=count("Jobs"),
            submitted=count("Submit"),
            most=resources("MaxTRES", "MaxTRESPU", "GrpTRES"),
            least=resources("MinTRES"),
            together=resources("MaxTRESPU", "GrpTRES"),
        )

    def over(self, other: "Rules") -> "Rules":
        """In Slurm's hierarchy, the first holder that sets a limit decides it."""
        return Rules(
            self.minutes or other.minutes,
            self.running or other.running,
            self.submitted or other.submitted,
            other.most | self.most,
            other.least | self.least,
            other.together | self.together,
        )


@dataclass(frozen=True)
class Limits:
    slurm: Slurm
    array_size: int
    partitions: dict[str, Fields]
    associations: list[Fields]  # the default account's come first. Without accounting there are none
    qos: dict[str, Fields]
    enforced: bool  # the limits of those two

    @classmethod
    def ask(cls, slurm: Slurm) -> Self:
        config = dict(re.findall(r"^(\w+) *= (.*)$", slurm.call("scontrol", "show", "config"), re.MULTILINE))
        tasks = re.findall(r"max_array_tasks=(\d+)", config.get("SchedulerParameters", ""))
        array_size = min(int(size) for size in [config["MaxArraySize"], *tasks])
        lines = slurm.call("scontrol", "--oneliner", "show", "partition").splitlines()
        partitions = [dict(re.findall(r"(\w+)=(\S*)", line)) for line in lines if line.startswith("PartitionName=")]

        mine = f"user={getpass.getuser()}", f"cluster={config['ClusterName']}"
        associations = _accounting(slurm, ASSOCIATION_FIELDS, "association", *mine)
        default = [user["DefaultAccount"] for user in _accounting(slurm, "DefaultAccount", "user", getpass.getuser())]
        associations.sort(key=lambda association: association["Account"] not in default)
        qos = {fields["Name"]: fields for fields in _accounting(slurm, QOS_FIELDS, "qos")}
        enforced = "limits" in config.get("AccountingStorageEnforce", "")
        return cls(
            slurm, array_size, {found["PartitionName"]: found for found in partitions}, associations, qos, enforced
        )

    @property
    def accounts(self) -> list[str]:
        return list(dict.fromkeys(association["Account"] for association in self.associations))

    def association(self, partition: str, account: str | None) -> Fields:
        account = account or next(iter(self.accounts), "")
        own = {found["Partition"]: found for found in self.associations if found["Account"] == account.lower()}
        return own.get(partition) or own.get("", {})

    def rules(self, partition: str, account: str | None = None, qos: str | None = None) -> Rules:
        """For a job in one partition: see https://slurm.schedmd.com/resource_limits.html"""
        settings, association = self.partitions.get(partition, {}), self.association(partition, account)
        allowed = association.get("QOS", "").split(",")
        job_qos = self.qos.get(
            qos or association.get("DefaultQOS") or (allowed[0] if len(allowed) == 1 else "normal"), {}
        )
        holders = [self.qos.get(settings.get("QoS", ""), {}), job_qos]
        if "OverPartQOS" in job_qos.get("Flags", ""):
            holders.reverse()

        rules = Rules()
        if self.enforced:
            for fields in filter(None, holders):
                rules = rules.over(Rules.parse(f"the QOS {fields['Name']}", fields))
            rules = rules.over(Rules.parse(f"the account {association.get('Account')}", association))
        longest = minutes(settings.get("MaxTime", ""))
        if longest and "PartitionTimeLimit" not in job_qos.get("Flags", ""):
            rules.minutes = min(filter(None, [rules.minutes, Limit(longest, f"the partition {partition}")]))
        if (memory := settings.get("MaxMemPerNode", "")).isdigit():
            limit = Limit(int(memory), f"the partition {partition}")
            rules.most["mem"] = min(limit, rules.most.get("mem", limit))
        return rules

    def takes_jobs_from(self, source: str, target: str) -> bool:
        """Whether the nodes of one partition may submit to another, as far as Slurm says."""
        allowed = self.partitions.get(target, {}).get("AllocNodes", "ALL")
        if allowed == "ALL" or source not in self.partitions:
            return True
        return self._hosts(self.partitions[source]["Nodes"]) <= self._hosts(allowed)

    def _hosts(self, expression: str) -> set[str]:
        return set(self.slurm.call("scontrol", "show", "hostnames", expression).split())


def amounts(text: str) -> dict[str, int]:
    """Slurm's list of resources, with memory in MB.

    >>> amounts("cpu=4,mem=1.50G,gres/gpu=2")
    {'cpu': 4, 'mem': 1536, 'gres/gpu': 2}
    """
    found = re.findall(r"([\w/:]+)=([\d.]+)([KMGTP]?)", text)
    return {name: int(float(number) * MEGABYTES.get(unit, 1)) for name, number, unit in found}


def _accounting(slurm: Slurm, fields: str, *query: str) -> list[Fields]:
    """Nothing, where there is no accounting or users may not ask it."""
    try:
        lines = slurm.call("sacctmgr", "--noheader", "--parsable2", "show", *query, f"format={fields}").splitlines()
    except SlurmError:
        return []
    names, rows = fields.split(","), [line.split("|") for line in lines]
    return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]
