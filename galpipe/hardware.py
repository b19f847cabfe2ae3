"""The cores and GPUs that this process may use, and whether torch suits them. Nothing here needs torch loaded."""

import os
import re
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from galpipe.errors import GalpipeError

AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
# By CUDA's major version: https://docs.nvidia.com/deploy/cuda-compatibility/minor-version-compatibility.html
LEAST_DRIVER = {12: 525, 13: 580}
TURING, BLACKWELL = (7, 5), (10, 0)  # compute capabilities
WHEELS = "https://download.pytorch.org/whl"


class GpuFault(GalpipeError):
    """A GPU that cannot be used. Another may work."""


class Gpu(NamedTuple):
    name: str
    kind: Literal["CUDA", "ROCm"]
    driver: tuple[int, ...] = ()
    capability: tuple[int, ...] = ()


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


@cache
def gpus() -> list[Gpu]:
    """This machine's, as their drivers tell, unless the user has hidden them all."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    try:
        rows = subprocess.run(query, capture_output=True, text=True, timeout=60, check=True).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        rows = []
    cells = [row.rsplit(", ", 2) for row in rows if row.count(", ") >= 2]
    nvidia = [Gpu(name, "CUDA", _numbers(driver), _numbers(capability)) for name, driver, capability in cells]
    return nvidia or [Gpu("AMD GPU", "ROCm") for node in AMD_NODES.glob("*/gpu_id") if _is_amd_gpu(node)]


def visible_gpus() -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES, which ROCm obeys too, that give a process one GPU each."""
    if "ROCR_VISIBLE_DEVICES" in os.environ and any(gpu.kind == "ROCm" for gpu in gpus()):
        # ROCm numbers afresh those that this variable leaves.
        return [str(number) for number, _ in enumerate(os.environ["ROCR_VISIBLE_DEVICES"].split(","))]
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
    return [str(number) for number in range(max(1, len(gpus())))]  # a container may have a GPU and no nvidia-smi


def why_unusable() -> str:
    """What is known to keep torch from this machine's GPU, with the remedy."""
    return next((reason for gpu in gpus() if (reason := mismatch(torch_build(), gpu))), "")


def mismatch(build: TorchBuild, gpu: Gpu) -> str:
    if build.kind != gpu.kind:
        return f"torch is built for {build}, and the {gpu.name} needs a {gpu.kind} build. Install one from {WHEELS}."
    if gpu.kind == "ROCm" or not (gpu.driver and gpu.capability):
        return ""
    built = f"torch is built for {build}"
    if build.version >= (12, 8) and gpu.capability < (TURING if build.version >= (13,) else (7, 0)):
        return f"{built}, which has dropped the {gpu.name}. Install the wheel from {WHEELS}/cu126."
    if build.version < (12, 8) and gpu.capability >= BLACKWELL:
        return f"{built}, which is older than the {gpu.name}. Install the wheel from {WHEELS}/cu130."
    if gpu.driver[0] < (least := LEAST_DRIVER.get(build.version[0], 0)):
        older = f", or install the wheel from {WHEELS}/cu126" if gpu.driver[0] >= LEAST_DRIVER[12] else ""
        return f"{built}, which needs NVIDIA's driver {least}, and this is {gpu.driver[0]}. Have it upgraded{older}."
    return ""


def _is_amd_gpu(identifier: Path) -> bool:
    """The driver lists CPUs too, with the number 0, and hides the GPUs of other jobs."""
    try:
        return identifier.read_text().strip() != "0"
    except OSError:
        return False
