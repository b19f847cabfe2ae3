"""Model files: safetensors, with the card and a checksum in the header. They hold no code."""

import hashlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format
from galpipe.model.card import Card

FORMAT = 1


def write(path: Path, card: Card, tensors: dict[str, Tensor]) -> None:
    tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    text = card.model_dump_json()
    header = {"galpipe_format": str(FORMAT), "card": text, "sha256": _checksum(text, tensors)}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, header))


def read(path: Path) -> tuple[Card, dict[str, Tensor]]:
    if not path.is_file():
        raise GalpipeError(f"There is no model file at {path}. Make one with galpipe train, or look in WORK/models.")
    try:
        with safe_open(path, "pt") as stored:
            header = stored.metadata() or {}
            check_format(path, int(header["galpipe_format"]), FORMAT)
            tensors = {name: stored.get_tensor(name).clone() for name in list(stored.keys())}
        if header["sha256"] != _checksum(header["card"], tensors):
            raise ValueError("its checksum does not match")
        return Card.model_validate_json(header["card"]), tensors
    except (SafetensorError, KeyError, ValueError) as error:
        raise GalpipeError(
            f"{path} is damaged, or is not a galpipe model ({error}). Copy it again, or train it again."
        ) from error


def flatten(part: Any, prefix: str) -> dict[str, Tensor]:
    """The tensors of nested dataclasses, under dotted names."""
    if not is_dataclass(part):
        return {prefix: part}
    members = (flatten(getattr(part, field.name), f"{prefix}.{field.name}") for field in fields(part))
    return {name: tensor for member in members for name, tensor in member.items()}


def unflatten(kind: Any, prefix: str, tensors: dict[str, Tensor]) -> Any:
    if kind is Tensor:
        return tensors[prefix]
    return kind(**{field.name: unflatten(field.type, f"{prefix}.{field.name}", tensors) for field in fields(kind)})


def _checksum(card: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.numpy().dtype}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()
