"""Model files: safetensors, with the card and a checksum in the header. They hold no code."""

import hashlib
import json
from dataclasses import fields
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format
from galpipe.model.answer import Answer
from galpipe.model.card import Card
from galpipe.model.inference import Inference
from galpipe.model.migration import from_format_1
from galpipe.model.outliers import Outliers
from galpipe.model.priors import LearntPrior
from galpipe.nn.network import Network
from galpipe.nn.recipe import FAST, Recipe, recipe_named
from galpipe.nn.tensors import flatten, unflatten

FORMAT = 2


def write(path: Path, inference: Inference) -> None:
    tensors = flatten(inference.own, "own") | flatten(inference.outliers, "outliers")
    if inference.any_code:
        tensors |= flatten(inference.any_code, "any_code") | flatten(inference.learnt, "learnt")
    tensors = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    text = inference.card.model_dump_json()
    header = {"galpipe_format": str(FORMAT), "card": text, "sha256": _checksum(text, tensors)}
    with atomic(path) as scratch:
        scratch.write_bytes(save(tensors, header))


def read(path: Path) -> Inference:
    if not path.is_file():
        raise GalpipeError(f"There is no model file at {path}. Make one with galpipe train, or look in WORK/models.")
    try:
        card, tensors = _contents(path)
        own = _answer("own", tensors, recipe_named(card.task.recipe))
        any_code = None if card.is_of_format_1 else _answer("any_code", tensors, FAST)
        learnt = None if card.is_of_format_1 else unflatten(LearntPrior, "learnt", tensors)
        return Inference(card, own, any_code, unflatten(Outliers, "outliers", tensors), learnt)
    except (SafetensorError, KeyError, ValueError, RuntimeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise GalpipeError(
            f"{path} is damaged, or is not a galpipe model ({cause}). Copy it again, or train it again."
        ) from error


def _contents(path: Path) -> tuple[Card, dict[str, Tensor]]:
    with safe_open(path, "pt") as stored:
        header = stored.metadata() or {}
        check_format(path, version := int(header["galpipe_format"]), FORMAT)
        tensors = {name: stored.get_tensor(name).clone() for name in list(stored.keys())}
    if header["sha256"] != _checksum(header["card"], tensors):
        raise ValueError("its checksum does not match")
    card = json.loads(header["card"])
    if version == 1:
        card, tensors = from_format_1(card, tensors)
    return Card.model_validate(card), tensors


def _answer(prefix: str, tensors: dict[str, Tensor], recipe: Recipe) -> Answer:
    start = f"{prefix}.network."
    state = {name.removeprefix(start): tensor for name, tensor in tensors.items() if name.startswith(start)}
    others = [field for field in fields(Answer) if field.type is not Network]
    parts = {field.name: unflatten(field.type, f"{prefix}.{field.name}", tensors) for field in others}
    return Answer(network=Network.from_state(state, parts["prior"], recipe), **parts)


def _checksum(card: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(card.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}{tensor.numpy().dtype}".encode() + tensor.numpy().tobytes())
    return digest.hexdigest()
