"""The answer for galaxies of another code or of the sky, which marginalises over shifts that a catalog shares."""

import math
from dataclasses import replace

from torch import Tensor

from galpipe.model.answer import Answer
from galpipe.model.combine.combination import Strictness
from galpipe.model.combine.pool import Pooled
from galpipe.model.mock_catalogs import subsamples, true_catalogs
from galpipe.model.training_set import TrainingSet
from galpipe.nn.posterior import Gaussian
from galpipe.nn.recipe import FAST
from galpipe.nn.skewed import UNIFORM_STD

# Shifts wash out the fine detail, so a small network learns all that is left.
SETTINGS = replace(FAST.defaults, width=64, members=2)
LEAST_SEEN, MOST_EPOCHS = 300_000, 3  # one epoch, or more where that shows too few galaxies
STRICTNESS = Strictness(typical=0.90, unmixed=0.95, least_excess=1)  # shifted catalogs have long tails
FAR_OUTSIDE = 3  # times the greatest d^2 that passes
COPIES = 3000  # shifted catalogs, shared among the simulations
COPY_SIZE = 100  # galaxies at most; by then the shifts dominate the error


def fit(training_set: TrainingSet, sizes: dict[str, float], seed: int) -> Answer:
    shifted = training_set.with_shifts(sizes, FAST)
    epochs = min(MOST_EPOCHS, max(1, LEAST_SEEN / len(shifted.true[0])))
    trainer = shifted.trainer(replace(SETTINGS, epochs=epochs), seed)
    trainer.run()

    true = true_catalogs(training_set)
    each = math.ceil(COPIES / sum(len(split.catalog.unique()) for split in true))
    copies = (subsamples(split, each, COPY_SIZE) for split in true)
    train, valid = (shifted.as_catalogs(split, seed=number) for number, split in enumerate(copies))
    # Shifts would move the hidden layers as a change of parameters does, so only the galaxies' answers are pooled.
    answer = Answer.fit(
        trainer.network.cpu(), shifted.encoding, shifted.prior, (train, valid), STRICTNESS, Pooled.ANSWERS
    )
    return answer.recalibrated(shifted.train, shifted.valid, least=1)  # real shifts may be worse than these


def towards_the_prior(cautious: Gaussian, excess: Tensor) -> Gaussian:
    """For a catalog outside even the shifts. Far outside, it is the prior, from which no truth lies over 1.8 sigma."""
    share = (excess / math.log(FAR_OUTSIDE)).clamp(0, 1)[:, None]
    return Gaussian(cautious.mean + share * (0.5 - cautious.mean), cautious.std + share * (UNIFORM_STD - cautious.std))


def plus_the_prior(posterior: Gaussian) -> Gaussian:
    """For a model that was never trained with shifts: sigma^2 + 1/12. Less does not cover the development codes."""
    return posterior.widened(1, UNIFORM_STD)
