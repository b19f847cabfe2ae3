"""From a task to a finished model."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from galpipe import __version__
from galpipe.dataset.galaxies import TrainingData
from galpipe.dataset.task import Task
from galpipe.model.card import Card
from galpipe.model.combine.estimator import Combination
from galpipe.model.examples import Examples
from galpipe.model.model import Model
from galpipe.model.outliers import Outliers
from galpipe.nn.device import choose_device
from galpipe.nn.recipe import default_settings
from galpipe.nn.trainer import Trainer


def train(
    work: str | PathLike[str], suite: str | Sequence[str], set: str | None = None, z: float = 0, **options: Any
) -> Model:
    """Train a model with its recipe's default settings. `options` are the other fields of `Task`.

    Example:
        model = galpipe.train("work", suite="Astrid", set="SB7", given=["Omega_b"])
    """
    task = Task.parse({"suites": suite, "set": set, "z": z} | options, "train")
    data = TrainingData.read(Path(work), task)
    examples = Examples.encode(data, choose_device())
    trainer = Trainer(examples, default_settings(task), task.recipe, task.seed)
    trainer.run()
    return assemble(trainer, examples, data)


@torch.no_grad()
def assemble(trainer: Trainer, examples: Examples, data: TrainingData, **provenance: Any) -> Model:
    """A trained network with its outlier flag, its combination and its card, all on the CPU."""
    network = trainer.network.cpu()
    examples = replace(examples, train=examples.train.to("cpu"), valid=examples.valid.to("cpu"))
    card = _card(trainer, data, provenance)
    parts = Outliers.fit(network, examples), Combination.fit(network, examples)
    return Model(card, network, examples.encoding, examples.prior, *parts)


def _card(trainer: Trainer, data: TrainingData, provenance: dict[str, Any]) -> Card:
    first, *others = data.datasets
    fixed = {name: value for name, value in first.fixed.items() if all(s.fixed.get(name) == value for s in others)}
    return Card(
        task=data.task.model_copy(update={"seed": trainer.seed}),
        settings=trainer.settings,
        z=first.z,
        mass_cut=data.mass_cut,
        fixed=fixed,
        synthetic=first.synthetic,
        trained_on=data.simulations,
        provenance={
            "data": data.fingerprint,
            "training_galaxies": len(data.train),
            "validation_galaxies": len(data.valid),
            "validation_loss": float(trainer.losses.min()),
            "device": f"{trainer.device.type}, {'bfloat16' if trainer.bfloat16 else 'float32'}",
            "galpipe": __version__,
            "python": platform.python_version(),
            **{library: version(library) for library in ("torch", "numpy")},
            **provenance,
        },
    )
