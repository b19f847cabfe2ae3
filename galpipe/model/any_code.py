"""The answer for galaxies of another code or of the sky, which marginalises over shifts that a catalog shares."""

from dataclasses import replace

import torch

from galpipe.model.answer import Answer
from galpipe.model.combine.combination import Strictness
from galpipe.model.training_set import TrainingSet, observe
from galpipe.nn.examples import Galaxies
from galpipe.nn.posterior import Posterior
from galpipe.nn.recipe import FAST
from galpipe.nn.trainer import Trainer

# Shifts wash out the fine detail, so a small network learns all that is left.
SETTINGS = replace(FAST.defaults, width=64, members=2, epochs=1, learning_rate=1e-2)
STRICTNESS = Strictness(typical=0.90, unmixed=0.95, least_excess=1)  # shifted catalogs have long tails
COPIES = 3000  # shifted catalogs, shared among the simulations
COPY_SIZE = 100  # galaxies at most; by then the shifts dominate the error
PRIOR_VARIANCE = 1 / 12  # of a parameter that is uniform on [0, 1]


def fit(training_set: TrainingSet, sizes: dict[str, float], seed: int) -> Answer:
    shifted = training_set.with_shifts(sizes, FAST)
    trainer = Trainer(shifted.examples, SETTINGS, FAST, seed)
    trainer.run()

    catalogs = sum(len(split.catalog.unique()) for split in shifted.true)
    copies = [_copies(split, -(-COPIES // catalogs)) for split in shifted.true]
    seen = [observe(shifted.observation, split, number, by_catalog=True) for number, split in enumerate(copies)]
    train, valid = (replace(split, x=shifted.encoding(split.x[:, : len(shifted.encoding.low)])) for split in seen)
    # Shifts would move the hidden layers as a change of parameters does, so only the galaxies' answers are pooled.
    answer = Answer.fit(
        trainer.network.cpu(), shifted.encoding, shifted.prior, (train, valid), STRICTNESS, pools_embedding=False
    )
    return answer.recalibrated(shifted.train, shifted.valid)


def at_least_the_prior(posterior: Posterior) -> Posterior:
    """For a catalog outside even the shifts: the rms distance from its answer to a truth anywhere in the prior.

    sigma^2 >= 1/12 + (mu - 1/2)^2, so that no truth lies over 2 sigma away.
    """
    least = (PRIOR_VARIANCE + (posterior.mean.clamp(0, 1) - 0.5) ** 2).sqrt()
    return Posterior(posterior.mean, posterior.std.maximum(least))


def plus_the_prior(posterior: Posterior) -> Posterior:
    """For a model that was never trained with shifts: sigma^2 + 1/12. Less does not cover the development codes."""
    return posterior.widened(1, PRIOR_VARIANCE**0.5)


def _copies(galaxies: Galaxies, each: int) -> Galaxies:
    """`each` random subsamples of every catalog, numbered as catalogs of their own."""
    generator = torch.Generator().manual_seed(0)
    shuffled = (galaxies.catalog + torch.rand(len(galaxies), dtype=torch.float64, generator=generator)).argsort()
    sizes = galaxies.catalog.bincount()
    starts = sizes.cumsum(0) - sizes
    sizes, starts = (column.repeat_interleave(each)[:, None] for column in (sizes, starts))  # (copies, 1)

    # Each copy is a run of its shuffled catalog, which starts anywhere and wraps around.
    offsets, places = torch.randint(2**30, sizes.shape, generator=generator), torch.arange(COPY_SIZE)
    used = places < sizes  # (copies, COPY_SIZE)
    rows = shuffled[(starts + (offsets + places) % sizes)[used]]
    return replace(galaxies[rows], catalog=used.nonzero()[:, 0])
