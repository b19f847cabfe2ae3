"""Site files: where a campaign runs, and with what resources."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from galpipe.cluster import slurm
from galpipe.schema import Schema, read_toml
from galpipe.templates import locate

Line = Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")]  # a line break would end its #SBATCH line
Flag = Annotated[str, Field(pattern=r"^[a-z][a-z-]*$")]
MAX_WORKERS = 1000


class Resources(Schema):
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    cpus: PositiveInt = 2
    memory_gb: float = Field(default=8, ge=0)  # 0 leaves it to Slurm
    minutes: int = Field(default=240, ge=5)
    sbatch: dict[Flag, Line | int | Literal[True]] = Field(default_factory=dict)  # any other option


class Workers(Resources):
    count: int | None = Field(default=None, ge=1, le=MAX_WORKERS)  # 16 on Slurm; on this machine, one for each core
    throttle: PositiveInt | None = None
    gpus: NonNegativeInt = 1
    allow_cpu: bool = False

    @property
    def needs_gpu(self) -> bool:
        return self.gpus > 0 and not self.allow_cpu


class Site(Schema):
    executor: Literal["slurm", "local"] = "slurm"
    storage: Literal["postgresql", "journal"] = "postgresql"
    partition: Line | None = None  # these three serve each stage that names none
    account: Line | None = None
    qos: Line | None = None
    setup: tuple[str, ...] = ()  # shell lines, such as `module load`, that start every job
    database_wait_seconds: PositiveFloat = 900
    workers: Workers = Workers()
    database: Resources = Resources()
    post: Resources = Resources()

    @model_validator(mode="after")
    def _journal_is_local(self) -> Self:
        if self.executor == "slurm" and self.storage == "journal":
            raise ValueError('a journal is not safe across nodes; use storage = "postgresql"')
        return self

    @classmethod
    def read(cls, path: Path | None) -> Self:
        """By default, hpc/slurm.toml wherever sbatch is installed, and hpc/local.toml elsewhere."""
        path = locate(path or Path("hpc", "slurm.toml" if slurm.installed() else "local.toml"))
        return cls.parse(read_toml(path), path)
