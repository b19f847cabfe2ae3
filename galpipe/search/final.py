"""A study's final model."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from galpipe.campaign.study import StudyPlan
from galpipe.files import fingerprint
from galpipe.model.fitting import assemble
from galpipe.model.training_set import TrainingSet
from galpipe.nn.examples import Galaxies
from galpipe.nn.recipe import Settings
from galpipe.nn.trainer import Trainer
from galpipe.search.space import default_point


def build(study: StudyPlan, point: dict[str, Any], training_set: TrainingSet) -> None:
    """Train the best trial's settings as an ensemble, once for each seed.

    The best of many trials on a few validation simulations is partly lucky, so a recipe may keep its default
    settings unless the tuned ones beat them by a standard error.
    """
    spec = study.spec

    def trained(settings: Settings, seed: int) -> Trainer:
        trainer = Trainer(training_set.examples, settings, spec.method, seed)
        trainer.run(resume=study.folder / f"final-{fingerprint(vars(settings), seed)}.checkpoint")
        return trainer

    default = replace(spec.settings, **default_point(spec))
    chosen = trained(replace(default, **point), spec.seed)
    if spec.method.must_beat_defaults and chosen.settings != default:
        rival = trained(default, spec.seed)
        if not clearly_lower(_losses(chosen) - _losses(rival), chosen.valid):
            chosen = rival
    origin = "the default" if chosen.settings == default else "the best trial"
    for number, path in enumerate(study.model_paths):
        trainer = trained(chosen.settings, spec.seed + number) if number else chosen
        assemble(trainer, training_set, study=study.key, settings_from=origin).save(path)
    study.mark_built(point)
    for checkpoint in study.folder.glob("*.checkpoint"):
        checkpoint.unlink()


def clearly_lower(differences: Tensor, valid: Galaxies) -> bool:
    """Whether the galaxies' mean difference is under zero by its standard error, with simulations independent."""
    weighted = valid.weight * differences
    departures = torch.bincount(valid.simulation, weighted - valid.weight * weighted.sum() / valid.weight.sum())
    return len(departures) > 1 and bool(weighted.sum() + departures.norm() < 0)


def _losses(trainer: Trainer) -> Tensor:
    """Of each validation galaxy."""
    return -trainer.network.predict(trainer.valid.x).log_prob(trainer.valid.y).mean(1)
