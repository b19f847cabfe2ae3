"""Site files: where a campaign runs, and with what resources."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from galpipe.cluster import slurm
from galpipe.schema import Schema, read_toml
from galpipe.templates import locate

Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")]  # a line break would end its #SBATCH line
Flag = Annotated[str, Field(pattern=r"^[a-z][a-z-]*$")]
Options = dict[str, str | int]  # of sbatch; True stands for a flag without a value

MAX_WORKERS = 1000
PLACEMENT = ("partition", "account", "qos")
# Of the site file, for each stage. The other stages take [post].
SECTIONS = {"workers": "workers", "campaign": "workers", "probe": "workers", "database": "database", "ingest": "ingest"}
# What Slurm's users set in their shells, for a site file that leaves the key out.
VARIABLES = {
    "partition": ("SBATCH_PARTITION",),
    "account": ("SBATCH_ACCOUNT",),
    "qos": ("SBATCH_QOS",),
    "cluster": ("SBATCH_CLUSTERS", "SLURM_CLUSTERS"),
}


class Resources(Schema):
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    cpus: PositiveInt = 2
    memory_gb: float = Field(default=8, ge=0)  # 0 leaves it to Slurm
    minutes: int = Field(default=240, ge=2)
    sbatch: dict[Flag, Line | int | Literal[True]] = Field(default_factory=dict)  # any other option


class Workers(Resources):
    count: int | None = Field(default=None, ge=1, le=MAX_WORKERS)  # by default, as many as the work can keep busy
    throttle: PositiveInt | None = None
    gpus: NonNegativeInt = 1
    gres: bool = True  # False where a node comes with its GPUs, and Slurm refuses --gres
    allow_cpu: bool = False

    @property
    def needs_gpu(self) -> bool:
        return self.gpus > 0 and not self.allow_cpu


class DatabaseResources(Resources):
    address: Annotated[str, Field(pattern=r"^([\w.:-]|\{node\})+$")] | None = None  # an interface, or a host's name


class IngestResources(Resources):
    nodes: PositiveInt = 2  # at most
    cpus: PositiveInt = 4  # ranks on each node
    memory_gb: float = Field(default=4, ge=0)
    minutes: int = Field(default=120, ge=2)


class Site(Schema):
    executor: Literal["slurm", "local"] = "slurm"
    storage: Literal["postgresql", "journal"] = "postgresql"
    partition: Line | None = None  # these three serve each stage that names none
    account: Line | None = None
    qos: Line | None = None
    cluster: Line | None = None
    setup: tuple[str, ...] = ()  # shell lines, such as `module load`, that start every job
    python: Line | None = None  # a shell command that starts Python in a job, as in a container
    single_job: bool = False  # one job, with the resources of [workers], runs every stage
    spare_jobs: int = Field(default=0, ge=0, le=100)  # queued behind it, to go on after its time limit
    database_wait_seconds: PositiveFloat = 900
    workers: Workers = Workers()
    database: DatabaseResources = DatabaseResources()
    post: Resources = Resources()
    ingest: IngestResources = IngestResources()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.executor == "slurm" and self.storage == "journal" and not self.single_job:
            raise ValueError('a journal is not safe across nodes; use storage = "postgresql"')
        if self.executor == "slurm" and self.cluster and ("," in self.cluster or self.cluster == "all"):
            raise ValueError(f"a campaign runs on one cluster, not on {self.cluster!r}; name it with the key cluster")
        return self

    @classmethod
    def read(cls, path: Path | None) -> Self:
        """By default, hpc/slurm.toml wherever sbatch is installed, and hpc/local.toml elsewhere."""
        path = locate(path or Path("hpc", "slurm.toml" if slurm.installed() else "local.toml"))
        return cls.parse(from_environment() | read_toml(path), path)

    @property
    def controller(self) -> slurm.Slurm:
        return slurm.Slurm(self.cluster)

    @property
    def python_command(self) -> str:
        return self.python or shlex.quote(sys.executable)

    def resources(self, stage: str) -> Resources:
        return getattr(self, section(stage))

    def options(self, stage: str) -> Options:
        """What a stage's jobs ask of Slurm."""
        wanted = self.resources(stage)
        options: Options = {key: value for key in PLACEMENT if (value := getattr(wanted, key) or getattr(self, key))}
        options["time"] = wanted.minutes
        if isinstance(wanted, IngestResources):
            options |= {"nodes": f"1-{wanted.nodes}", "ntasks-per-node": wanted.cpus}
        else:
            options |= {"nodes": 1, "ntasks-per-node": 1, "cpus-per-task": wanted.cpus}
        overridden = {option.partition("-per-")[0] for option in wanted.sbatch}  # as mem-per-cpu does mem
        if wanted.memory_gb and "mem" not in overridden:
            options["mem"] = f"{round(1024 * wanted.memory_gb)}M"
        if isinstance(wanted, Workers) and wanted.gpus and wanted.gres and "gpus" not in overridden:
            options["gres"] = f"gpu:{wanted.gpus}"
        return options | wanted.sbatch


def section(stage: str) -> str:
    """The table of the site file that holds a stage's resources."""
    return SECTIONS.get(stage, "post")


def from_environment() -> dict[str, str]:
    """The site file's keys that Slurm's variables set. Of two variables for one key, the first counts."""
    settings: dict[str, str] = {}
    for key, names in VARIABLES.items():
        for name in names:
            if os.environ.get(name):
                settings.setdefault(key, os.environ[name])
    return settings


def flags(options: Options) -> list[str]:
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
