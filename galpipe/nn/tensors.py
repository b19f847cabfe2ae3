"""Frozen dataclasses of tensors, nested to any depth: moving them to a device, and naming their parts in a file."""

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

Part = TypeVar("Part")


def moved(part: Part, device: torch.device | str) -> Part:
    if isinstance(part, Tensor):
        return part.to(device)  # type: ignore[return-value]
    if is_dataclass(part) and not isinstance(part, type):
        return replace(part, **{field.name: moved(getattr(part, field.name), device) for field in fields(part)})
    return part


def flatten(part: Any, prefix: str) -> dict[str, Tensor]:
    """The tensors under dotted names, such as outliers.density.means."""
    if isinstance(part, Tensor):
        return {prefix: part}
    if isinstance(part, torch.nn.Module):
        return part.state_dict(prefix=f"{prefix}.")
    tensors: dict[str, Tensor] = {}
    for field in fields(part):
        tensors |= flatten(getattr(part, field.name), f"{prefix}.{field.name}")
    return tensors


def unflatten(kind: Any, prefix: str, tensors: dict[str, Tensor]) -> Any:
    if kind is Tensor:
        return tensors[prefix]
    return kind(**{field.name: unflatten(field.type, f"{prefix}.{field.name}", tensors) for field in fields(kind)})
