"""A trainer's tensors in a file. A checkpoint only saves time: without a sound one, training starts again."""

from collections.abc import Sequence
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from galpipe.files import atomic

FORMAT = 2


def write(path: Path, tensors: Sequence[Tensor]) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(save(_named(tensors)))


def restore(path: Path, tensors: Sequence[Tensor]) -> bool:
    """Fill `tensors` from the file, if it is there and holds tensors just like them."""
    try:
        stored, named = load(path.read_bytes()), _named(tensors)
    except (FileNotFoundError, SafetensorError):
        return False
    if stored.keys() != named.keys() or any(stored[name].shape != tensor.shape for name, tensor in named.items()):
        return False
    for name, tensor in named.items():
        tensor.copy_(stored[name])
    return True


def _named(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    return {f"format{FORMAT}.{index}": tensor.detach() for index, tensor in enumerate(tensors)}
