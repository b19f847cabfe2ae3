"""A study's final model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from optuna.trial import FrozenTrial, TrialState
from torch import Tensor

from galpipe.campaign.study import StudyPlan
from galpipe.files import fingerprint
from galpipe.model.fitting import assemble
from galpipe.model.training_set import TrainingSet
from galpipe.nn.examples import Galaxies, withheld
from galpipe.nn.network import Network
from galpipe.nn.recipe import Settings
from galpipe.nn.trainer import Trainer
from galpipe.search.space import default_point

RUNNERS_UP = 2
JUDGED_ROWS = 100_000

Point = dict[str, Any]


class Gain(NamedTuple):
    """In nats a galaxy, with its standard error over simulations."""

    mean: float
    error: float

    @property
    def is_clear(self) -> bool:
        return self.mean > self.error


def runners_up(trials: Sequence[FrozenTrial], best: Point) -> list[Point]:
    """The next best trials whose networks have the best one's shape, and so can join its ensemble."""
    complete = sorted((trial for trial in trials if trial.state == TrialState.COMPLETE), key=lambda trial: trial.values)
    others = [trial.params for trial in complete if trial.params != best]
    alike = [point for point in others if all(point.get(name) == best.get(name) for name in ("width", "depth"))]
    return alike[:RUNNERS_UP]


def build(study: StudyPlan, point: Point, training_set: TrainingSet, others: Sequence[Point] = ()) -> None:
    """Train the best trial's settings as an ensemble, once for each seed.

    The best of many trials is partly lucky, so a recipe may keep its default settings unless the tuned ones beat them
    by a standard error. If they do, the next best `others` add members, where that helps on validation simulations.
    """
    spec = study.spec
    default = replace(spec.settings, **default_point(spec))

    def trained(parts: Sequence[Settings], seed: int, first: Trainer | None = None) -> Trainer:
        """One ensemble of all the parts' members. It has the settings and the loss curve of the first."""
        trainers = [first] if first else []
        for settings in parts[len(trainers) :]:
            before = sum(trainer.settings.members for trainer in trainers)
            trainers.append(training_set.trainer(settings, seed + 1000 * before, before))
            trainers[-1].run(resume=study.folder / f"final-{fingerprint(vars(settings), seed, before)}.checkpoint")
        return trainers[0].joined_by(trainers[1:], spec.method)

    parts, provenance = [replace(default, **point)], dict[str, Any](study=study.key)
    chosen = trained(parts, spec.seed)
    if spec.method.must_beat_defaults and parts != [default]:
        rival = trained([default], spec.seed)
        found = gain_on_left_out(chosen.network, rival.network, training_set)
        low, high = (found.mean + sign * 1.96 * found.error for sign in (-1, 1))
        provenance["search_gain"] = {"gain": found.mean, "low": low, "high": high}
        if not found.is_clear:
            parts, chosen = [default], rival
        elif others and spec.members is None:
            few = [*parts, *(replace(default, **other, members=default.members // 2) for other in others)]
            larger = trained(few, spec.seed, first=chosen)
            if larger.validation_loss() < chosen.validation_loss():
                parts, chosen = few, larger

    origin = "the default" if parts == [default] else f"the best {len(parts)} trials" if parts[1:] else "the best trial"
    for number, path in enumerate(study.model_paths):
        trainer = trained(parts, spec.seed + number) if number else chosen
        assemble(trainer, training_set, **provenance, settings_from=origin).save(path)
    study.mark_built(point)
    for checkpoint in study.folder.glob("*.checkpoint"):
        checkpoint.unlink()


def gain_on_left_out(tuned: Network, default: Network, training_set: TrainingSet) -> Gain:
    """Member against member, on simulations that neither saw, and that scored no trial if there are any such."""
    train, device = training_set.train.thinned(JUDGED_ROWS), tuned.offset.device
    unseen = withheld(train.simulation, tuned.members)  # (members, galaxies)
    unseen = unseen & ~unseen[0]  # trials left out the first member's
    galaxies = train[unseen.any(0)] if unseen.any() else training_set.valid
    ours, theirs = (one.each(galaxies.x.to(device)).log_prob(galaxies.y.to(device)).cpu() for one in (tuned, default))
    counted = unseen[:, unseen.any(0)] if unseen.any() else torch.ones_like(ours)
    return mean_over_simulations(((ours - theirs) * counted).sum(0) / counted.sum(0), galaxies)


def mean_over_simulations(differences: Tensor, galaxies: Galaxies) -> Gain:
    """The galaxies' weighted mean. Only simulations are independent, so one alone can show no gain."""
    shares = galaxies.weight / galaxies.weight.sum()
    mean = (shares * differences).sum()
    departures = torch.bincount(galaxies.simulation, shares * (differences - mean))
    return Gain(float(mean), float(departures.norm() if len(galaxies.simulation.unique()) > 1 else abs(mean)))
