"""Choosing the device, its precision and its threads."""

import torch

from galpipe.errors import GalpipeError
from galpipe.hardware import cores


def choose_device(need_gpu: bool = False) -> torch.device:
    """The GPU if one works, else the CPU with a thread for each core that this process was given."""
    torch.set_num_threads(cores())
    try:
        torch.ones(1, device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        if need_gpu:
            raise GalpipeError(
                f"This worker was given a GPU and cannot use it: {error} (torch {torch.__version__}). Install a CUDA "
                "build of torch that suits the driver, or set allow_cpu = true in the site file."
            ) from error
        return torch.device("cpu")
    return torch.device("cuda")


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
