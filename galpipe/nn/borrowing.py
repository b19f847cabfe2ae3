"""Training inside someone else's program."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from galpipe.nn.device import choose_device


@contextmanager
def borrowed_device() -> Iterator[torch.device]:
    """The device to train on, with no more threads than the caller allows. Its settings and random state come back."""
    threads = torch.get_num_threads()
    try:
        device = choose_device()
        torch.set_num_threads(min(threads, torch.get_num_threads()))
        gpus = range(torch.cuda.device_count()) if device.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.enable_grad():
            yield device
    finally:
        torch.set_num_threads(threads)
