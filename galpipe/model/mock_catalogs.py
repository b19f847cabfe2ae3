"""Which true galaxies make up the mock catalogs that calibrate a combination."""

from dataclasses import replace

import torch

from galpipe.dataset.likeness import acceptance
from galpipe.model.training_set import TrainingSet
from galpipe.nn.examples import Galaxies

SURVEY_COPIES = 4  # of each simulation, at most
SURVEY_ROWS = 400_000  # in all, beyond which there are fewer copies
DEPTH_SPREAD = (0.3, 0.15)  # of log10 of the chance to be in a survey: its slope and curvature in log10 Mstar


def observed_catalogs(training_set: TrainingSet) -> tuple[Galaxies, Galaxies]:
    """Of the model's own code: the training and the validation ones, encoded."""
    if not training_set.data.scope.likeness:
        return training_set.train, training_set.valid
    train, valid = (training_set.as_catalogs(split, seed) for seed, split in enumerate(true_catalogs(training_set)))
    return train, valid


def true_catalogs(training_set: TrainingSet) -> list[Galaxies]:
    """Whole simulations; or, like a survey, copies of them with about its distribution of stellar mass.

    Each copy has a somewhat different depth, so that the masses in a catalog say nothing of its parameters.
    """
    likeness, column = training_set.data.scope.likeness, training_set.observation.names.index("Mstar")
    if not likeness:
        return list(training_set.true)
    generator, splits, copies = torch.Generator().manual_seed(0), [], 0
    for split in training_set.true:
        mass = split.x[:, column]
        chance, m = torch.from_numpy(acceptance(likeness.depth(mass.numpy()))), likeness.m(mass)
        copies = copies or max(1, min(SURVEY_COPIES, int(SURVEY_ROWS / chance.sum())))
        parts, catalogs = [], int(split.catalog.max()) + 1
        for copy in range(copies):
            depths = torch.randn(catalogs, 2, generator=generator) * torch.tensor(DEPTH_SPREAD)
            slope, curvature = depths[split.catalog].T
            taken = torch.rand(len(split), generator=generator) < chance * 10 ** (slope * m + curvature * m**2)
            taken = taken if taken.any() else chance == chance.max()
            parts.append(replace(split, catalog=split.catalog + copy * catalogs)[taken])
        splits.append(Galaxies.cat(parts))
    return splits


def subsamples(galaxies: Galaxies, each: int, most: int) -> Galaxies:
    """`each` random subsamples of every catalog, of `most` galaxies at most, numbered as catalogs of their own."""
    generator = torch.Generator().manual_seed(0)
    shuffled = (galaxies.catalog + torch.rand(len(galaxies), dtype=torch.float64, generator=generator)).argsort()
    sizes = galaxies.catalog.unique(return_counts=True)[1]
    starts = sizes.cumsum(0) - sizes
    sizes, starts = (column.repeat_interleave(each)[:, None] for column in (sizes, starts))  # (copies, 1)

    # Each copy is a run of its shuffled catalog, which starts anywhere and wraps around.
    offsets, places = torch.randint(2**30, sizes.shape, generator=generator), torch.arange(most)
    used = places < sizes  # (copies, most)
    rows = shuffled[(starts + (offsets + places) % sizes)[used]]
    return replace(galaxies[rows], catalog=used.nonzero()[:, 0])
