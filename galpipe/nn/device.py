"""Choosing the device, its precision and its threads."""

import logging
import os
import re
from functools import cache

import torch

from galpipe.hardware import GpuFault, cores, gpus, why_unusable

GPU_ERROR = re.compile(r"\b(CUDA|HIP) (driver )?error|\b(CUBLAS|CUDNN|HIPBLAS|ROCBLAS)\w*_STATUS", re.IGNORECASE)
CHECK_THE_BUILD = "Check that the node has a working GPU, and that torch's build suits its driver."


def choose_device(need_gpu: bool = False) -> torch.device:
    """The GPU if one works, else the CPU with a thread for each core that this process was given."""
    torch.set_num_threads(cores())
    try:
        _try_a_product(torch.device("cuda"))
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        first_line = str(error).strip().partition("\n")[0]
        said = f"torch {torch.__version__} says: {first_line.rstrip('.')}."
        if need_gpu:
            raise GpuFault(
                f"This worker was given a GPU and cannot use it. {why_unusable() or CHECK_THE_BUILD} {said} "
                "To train on CPUs instead, set allow_cpu = true in the site file."
            ) from error
        if gpus():
            _warn_once(f"The {gpus()[0].name} is not used. {why_unusable() or said}")
        return torch.device("cpu")
    return torch.device("cuda")


def use_cores(count: int) -> None:
    """For the rest of this process."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    torch.set_num_threads(cores())


def is_gpu_fault(error: BaseException) -> bool:
    """Whether the GPU or its driver is at fault, rather than the work. cuBLAS's faults are plain RuntimeErrors."""
    if isinstance(error, torch.OutOfMemoryError):
        return False
    return isinstance(error, torch.AcceleratorError) or bool(
        isinstance(error, RuntimeError) and GPU_ERROR.search(str(error))
    )


def _try_a_product(device: torch.device) -> None:
    """A kernel that only adds would not touch cuBLAS."""
    ones = torch.ones(2, 64, 64, device=device)
    for matrices in [ones, ones.bfloat16()] if has_bfloat16(device) else [ones]:
        if not (matrices @ matrices == 64).all():
            raise RuntimeError(f"a product of {matrices.dtype} matrices came out wrong")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
