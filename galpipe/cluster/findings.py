"""What doctor's checks give, here or in a job."""

import subprocess
from collections.abc import Callable
from typing import NamedTuple

from galpipe.errors import GalpipeError, explain


class Finding(NamedTuple):
    name: str
    passed: bool
    text: str  # what was found, or else the remedy


def attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(name, True, check())
    except (GalpipeError, OSError, subprocess.TimeoutExpired) as error:
        return Finding(name, False, explain(error))


def describe_device(need_gpu: bool) -> str:
    """What this process would train on, after a product has been tried there."""
    import torch

    from galpipe.hardware import cores
    from galpipe.nn.device import choose_device, has_bfloat16

    device = choose_device(need_gpu)
    name = torch.cuda.get_device_name() if device.type == "cuda" else f"none; {cores()} CPU threads"
    return f"{name}, in {'bfloat16' if has_bfloat16(device) else 'float32'}"
