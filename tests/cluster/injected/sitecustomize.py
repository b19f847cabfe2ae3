"""Faults that the test cluster cannot have by itself. Python loads this into every job of `campaigns.Faults`."""

import errno
import os
import sys
import time
from pathlib import Path

SWITCHES = Path(os.environ.get("GALPIPE_TEST_FAULTS", ""))
STAGE = Path(sys.orig_argv[-1]).name if "submitit.core._submit" in sys.orig_argv else ""


def faulty_training(train):
    def run(*arguments, **keywords):
        while (SWITCHES / "stall").exists():
            (SWITCHES / f"stalled-on-gpu-{os.environ.get('CUDA_VISIBLE_DEVICES')}").touch()
            time.sleep(0.1)
        places = (os.environ.get("SLURMD_NODENAME"), os.environ.get("CUDA_VISIBLE_DEVICES"))
        if any((SWITCHES / f"cublas-on-{place}").exists() for place in places):
            raise RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED when calling `cublasGemmEx`")
        return train(*arguments, **keywords)

    return run


def stale_reading(read):
    def read_bytes(path):
        if (SWITCHES / "stale").exists():
            raise OSError(errno.ESTALE, os.strerror(errno.ESTALE), str(path))
        return read(path)

    return read_bytes


if STAGE == "workers":
    from galpipe.nn.trainer import Trainer

    Trainer.run = faulty_training(Trainer.run)
if STAGE == "database":
    Path.read_bytes = stale_reading(Path.read_bytes)
