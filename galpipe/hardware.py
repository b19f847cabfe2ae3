"""The cores that this process may use, and the GPUs that torch was built for."""

import os
import re
from importlib import metadata
from typing import Literal, NamedTuple


class TorchBuild(NamedTuple):
    kind: Literal["CPU", "CUDA", "ROCm"]
    version: tuple[int, ...] = ()  # of CUDA or ROCm

    def __str__(self) -> str:
        return f"{self.kind} {'.'.join(map(str, self.version))}".strip()


def torch_build() -> TorchBuild:
    """From the wheel's name or requirements where they tell, since importing torch takes seconds."""
    label = metadata.version("torch").partition("+")[2]
    if label == "cpu":
        return TorchBuild("CPU")
    if cuda := re.fullmatch(r"cu(\d+)(\d)", label):
        return TorchBuild("CUDA", _numbers(".".join(cuda.groups())))
    requirements = " ".join(metadata.requires("torch") or ())
    if cuda := re.search(r"(?:cuda-toolkit|nvidia-cuda-runtime)[^ =]* ?==(\d+\.\d+)", requirements):
        return TorchBuild("CUDA", _numbers(cuda[1]))

    import torch

    if torch.version.hip:
        return TorchBuild("ROCm", _numbers(torch.version.hip))
    return TorchBuild("CUDA", _numbers(torch.version.cuda)) if torch.version.cuda else TorchBuild("CPU")


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", version)[:2])


def cores() -> int:
    """The fewest that the CPU affinity, Slurm's allocation and OMP_NUM_THREADS allow."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limits = (os.environ.get(name, "") for name in ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS"))
    return max(1, min([usable, *(int(limit) for limit in limits if limit.isdigit())]))
