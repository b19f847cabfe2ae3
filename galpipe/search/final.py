"""A study's final model."""

from dataclasses import replace
from typing import Any

import torch

from galpipe.campaign.built import mark_built
from galpipe.campaign.plan import StudyPlan
from galpipe.dataset.galaxies import TrainingData
from galpipe.files import fingerprint
from galpipe.model.examples import Examples, Galaxies
from galpipe.model.training import assemble
from galpipe.nn.losses import likelihood_loss
from galpipe.nn.recipe import Settings, default_settings
from galpipe.nn.trainer import Trainer


def build(study: StudyPlan, point: dict[str, Any], data: TrainingData, examples: Examples) -> None:
    """Train the best trial's settings as an ensemble, once for each seed.

    The best of many trials on a few validation simulations is partly lucky, so the fast recipe keeps its
    default settings unless the tuned ones beat them by a standard error.
    """

    def trained(settings: Settings, seed: int) -> Trainer:
        trainer = Trainer(examples, settings, spec.recipe, seed)
        trainer.run(checkpoint=study.folder / f"final-{fingerprint(vars(settings), seed)}.checkpoint")
        return trainer

    spec, default = study.spec, default_settings(study.spec)
    chosen = trained(replace(default, **point), spec.seed)
    if spec.recipe == "fast" and chosen.settings != default:
        rival = trained(default, spec.seed)
        chosen = chosen if clearly_lower(_losses(chosen) - _losses(rival), examples.valid) else rival
    origin = "the default" if chosen.settings == default else "the best trial"
    for number, path in enumerate(study.model_paths):
        trainer = trained(chosen.settings, spec.seed + number) if number else chosen
        assemble(trainer, examples, data, study=study.key, settings_from=origin).save(path)
    mark_built(study, point)
    for checkpoint in study.folder.glob("*.checkpoint"):
        checkpoint.unlink()


def clearly_lower(differences: torch.Tensor, valid: Galaxies) -> bool:
    """Whether the galaxies' mean difference is under zero by its standard error, with simulations independent."""
    weighted = valid.weight * differences
    by_box = torch.bincount(valid.box, weighted - valid.weight * weighted.mean())
    return len(by_box) > 1 and bool(weighted.sum() + by_box.norm() < 0)


def _losses(trainer: Trainer) -> torch.Tensor:
    mean, std = trainer.network.predict(trainer.valid.x)
    return likelihood_loss(mean[:, None], std[:, None], trainer.valid.y[:, None])
