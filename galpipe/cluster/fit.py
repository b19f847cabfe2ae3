"""A site file that fits the cluster: ask Slurm what there is, and then for less until it admits the campaign."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from galpipe.cluster.admission import Admission, Misfit
from galpipe.cluster.limits import Limits, amounts
from galpipe.cluster.site import Options, Site, from_environment, section
from galpipe.cluster.slurm import Slurm
from galpipe.errors import GalpipeError
from galpipe.hardware import torch_build

Keys = dict[str, Any]  # of a site file, or of one of its sections

# What hpc/slurm.toml holds until it is fitted or edited, and what a cluster is asked for first.
UNFITTED: dict[str, Keys] = {
    "workers": {"gpus": 1, "cpus": 2, "memory_gb": 8, "minutes": 240},
    "database": {"cpus": 2, "memory_gb": 4, "minutes": 720},
    "post": {"cpus": 4, "memory_gb": 12, "minutes": 120},
    "ingest": {"nodes": 2, "cpus": 4, "memory_gb": 4, "minutes": 120},
}
LONG_ENOUGH = 240  # minutes, beyond which one partition is as good as another
MOST_GPUS = 8  # on one node
SPARE_JOBS = 2
LEAST = {"memory_gb": 0, "minutes": 2}  # that can be asked for; of any other amount, 1
PLACEHOLDERS = [
    '# setup = ["module load cuda"]                   # shell lines that start every job',
    '# python = "apptainer exec --nv my.sif python"   # where Python lives in a container',
]


@dataclass
class Fitting:
    limits: Limits
    settings: Keys = field(default_factory=dict)  # as the site file will have them
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_this_cluster(cls, allow_cpu: bool) -> "Fitting":
        chosen = from_environment()
        Site.parse(chosen, "Slurm's variables")
        fitting = cls(Limits.ask(Slurm(chosen.get("cluster"))))
        fitting.settings = {"cluster": chosen["cluster"]} if "cluster" in chosen else {}
        fitting._place(chosen, allow_cpu)
        fitting._choose_layout()
        return fitting

    @property
    def admission(self) -> Admission:
        return Admission(Site.parse(self.settings, "The fitted site"), self.limits)

    def text(self) -> str:
        lines = ["# Written by `galpipe init`. docs/cluster.md explains the keys, and `galpipe doctor` checks them."]
        lines += ["# After a change, run `galpipe init` again: it copies the settings into the scripts in slurm/."]
        lines += [f"# {note}" for note in self.notes]
        return "\n".join([*lines, *PLACEHOLDERS, *site_lines(self.settings), ""])

    def _place(self, chosen: dict[str, str], allow_cpu: bool) -> None:
        """Choose partitions, accounts and a QOS for the jobs without a GPU, and for the workers."""
        with_gpu = self._gpu_placement(chosen)
        without_gpu = next(self._placements(chosen, {}), None)
        if not (common := without_gpu or with_gpu):
            raise GalpipeError(
                f"Slurm takes no job of yours in {', '.join(self.limits.partitions)}. See what `sbatch --test-only "
                "--wrap=true` says, and set $SBATCH_ACCOUNT to your account."
            )
        self.settings |= common | {name: dict(keys) for name, keys in UNFITTED.items()}
        if len(self.limits.accounts) > 1:
            self.notes.append(f"Your accounts: {', '.join(self.limits.accounts)}.")
        self.notes.append(f"The partitions: {', '.join(map(self._described, self.limits.partitions))}.")

        if not with_gpu:
            self._use_cpus("No partition gives you a GPU, so the workers use CPUs.")
        elif without_gpu and torch_build().kind == "CPU" and not allow_cpu:
            keys = f'gpus = 1 and partition = "{with_gpu["partition"]}"'
            keys += "" if with_gpu.get("gres", True) else " and gres = false"
            self._use_cpus(f"This torch is a CPU build, so the workers use CPUs. With another, set {keys}.")
        else:
            self._use_gpus(with_gpu, common, allow_cpu)
        if not without_gpu:
            self.settings["ingest"]["sbatch"] = {"gres": "gpu:1"}
            self._use_one_job("Every partition requires a GPU.")

    def _gpu_placement(self, chosen: dict[str, str]) -> Keys | None:
        """Where Slurm gives a GPU through --gres; or else a partition whose name says that its nodes have them."""
        if through_gres := next(self._placements(chosen, {"gres": "gpu:1"}), None):
            return through_gres
        for placement in self._placements(chosen, {}):
            if "gpu" in placement["partition"].lower():
                return placement | {"gres": False}
        return None

    def _use_cpus(self, note: str) -> None:
        self.settings["workers"]["gpus"] = 0
        self.notes.append(note)

    def _use_gpus(self, placement: Keys, common: Keys, allow_cpu: bool) -> None:
        if common.keys() - placement.keys():  # such as a QOS that the workers must not inherit
            self.settings |= {name: common | UNFITTED[name] for name in ("database", "post", "ingest")}
            self.settings = {key: value for key, value in self.settings.items() if key not in common}
        workers = self.settings["workers"]
        workers |= {key: value for key, value in placement.items() if self.settings.get(key) != value}
        if allow_cpu:
            workers["allow_cpu"] = True

    def _placements(self, chosen: dict[str, str], needs: Options) -> Iterator[Keys]:
        """Where Slurm would take a small job with these needs, the most promising first."""
        admission = Admission(Site(), self.limits)
        accounts = [chosen["account"]] if "account" in chosen else self.limits.accounts or [""]
        partitions = [name for name, found in self.limits.partitions.items() if found.get("State") == "UP"]
        partitions.sort(key=lambda name: self._drawbacks(name, chosen, wants_gpu=bool(needs)))
        for partition, account in product(partitions, accounts):
            others = self.limits.association(partition, account).get("QOS", "").split(",")
            for qos in dict.fromkeys([chosen.get("qos", ""), "", *others]):
                named = {"partition": partition, "account": account, "qos": qos}
                placement = {key: value for key, value in named.items() if value}
                needs_gpu = "gres/gpu" in self.limits.rules(partition, account, qos).least
                if (needs or not needs_gpu) and admission.accepts({**placement, **needs, "time": 2, "nodes": 1}):
                    yield placement
                    break

    def _drawbacks(self, partition: str, chosen: dict[str, str], wants_gpu: bool) -> tuple[bool, bool, int, bool]:
        """What speaks against a partition, the weightiest first, to sort by."""
        found = self.limits.partitions[partition]
        is_default = found["Default"] == "YES"
        has_gpus = "gres/gpu" in amounts(found.get("TRES", "")) or "gpu" in partition.lower()
        longest = self.limits.rules(partition).minutes
        is_not_chosen = partition != chosen.get("partition")
        has_other_hardware = has_gpus != wants_gpu and not is_default
        minutes_lacking = max(0, LONG_ENOUGH - longest.value) if longest else 0
        return is_not_chosen, has_other_hardware, minutes_lacking, not is_default

    def _described(self, partition: str) -> str:
        longest = self.limits.rules(partition).minutes
        return f"{partition} (up to {longest.value} minutes)" if longest else partition

    def _choose_layout(self) -> None:
        """A job for each stage where the limits allow that, and otherwise one for them all."""
        self._shrink("ingest")
        if self.settings.get("single_job"):
            return
        for stage in ("workers", "database", "report"):
            self._shrink(stage)
        if self.limits.array_size < 2:
            self._use_one_job("This cluster has no job arrays.")
            return
        try:
            self.admission.workers(None, 1, [self.admission.job("ingest").rules], own_database=True)
        except Misfit as error:
            self._use_one_job(error.reason)

    def _use_one_job(self, reason: str) -> None:
        """That job takes the GPUs of a whole node, and must also hold the report."""
        self.notes.append(f"{reason} So one job runs the whole campaign, with the resources of [workers].")
        del self.settings["post"]
        self.settings |= {"single_job": True, "spare_jobs": SPARE_JOBS}
        workers = self.settings["workers"]
        workers |= UNFITTED["post"] | {"minutes": UNFITTED["database"]["minutes"]}
        if workers["gpus"] and workers.get("gres", True):
            workers["gpus"] = MOST_GPUS
            self._shrink("campaign")
        for key in ("cpus", "memory_gb"):
            workers[key] = max(UNFITTED["post"][key], UNFITTED["workers"][key] * workers["gpus"])
        self._shrink("campaign")
        limit = self.admission.job("campaign").rules.submitted
        if limit:  # beside the campaign's first job, and the ingest
            self.settings["spare_jobs"] = max(0, min(SPARE_JOBS, limit.value - 2))

    def _shrink(self, stage: str) -> None:
        """Lower whichever amount Slurm objects to, until it admits the stage's job."""
        table = self.settings[section(stage)]
        while True:
            try:
                self.admission.job(stage)
                return
            except Misfit as error:
                amount = table.get(error.key)
                if not isinstance(amount, int) or amount <= LEAST.get(error.key, 1):
                    raise
                lower = amount // 2 if error.key in ("memory_gb", "minutes") else amount - 1
                table[error.key] = error.most if error.key == "minutes" and error.most else lower


def site_lines(settings: Keys) -> Iterator[str]:
    """As TOML, whose plain values are written as JSON's are."""
    tables = {name: table for name, table in settings.items() if isinstance(table, dict)}
    yield from (f"{key} = {json.dumps(value)}" for key, value in settings.items() if key not in tables)
    for name, table in tables.items():
        yield from ("", f"[{name}]")
        for key, value in table.items():
            if isinstance(value, dict):
                yield from (f"{key}.{option} = {json.dumps(setting)}" for option, setting in value.items())
            else:
                yield f"{key} = {json.dumps(value)}"
