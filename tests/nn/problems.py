"""A problem whose posterior is known: log Vmax is Omega_m plus Gaussian noise, wider for heavy galaxies."""

from dataclasses import replace

import torch

from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Examples, Galaxies
from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior
from galpipe.nn.tensors import moved

# A Gaussian prior keeps the posterior symmetric. The paper's loss pulls the mean of a skewed one towards its tail.
CENTRE, SPREAD = 0.3, 0.06


def noise(mass):
    return torch.where(mass > 1e10, 0.06, 0.03)


def draw(simulations, size=1, seed=0):
    """x has Mstar and Vmax, and y Omega_m."""
    generator = torch.Generator().manual_seed(seed)
    simulation = torch.arange(simulations).repeat_interleave(size)
    count = len(simulation)
    omega_m = CENTRE + SPREAD * torch.randn(simulations, 1, generator=generator)[simulation]
    mass = (
        1e9 * 100 ** torch.randint(2, (count, 1), generator=generator) * (1 + torch.rand(count, 1, generator=generator))
    )
    speed = 10 ** (2 + omega_m + noise(mass) * torch.randn(count, 1, generator=generator))
    return Galaxies(torch.cat([mass, speed], 1), omega_m, torch.ones(count), 0 * simulation, simulation, simulation)


def posterior(values):
    mass, speed = values.split(1, dim=1)
    variance = 1 / (SPREAD**-2 + noise(mass) ** -2)
    return Gaussian(variance * (CENTRE / SPREAD**2 + (speed.log10() - 2) / noise(mass) ** 2), variance.sqrt())


class Problem:
    def __init__(self, recipe, simulations=2000, size=1):
        self.train, self.valid = draw(simulations, size), draw(simulations // 4, seed=1)
        self.encoding = Encoding.fit(self.train.x, torch.tensor([True, True]), recipe)
        self.prior = Prior(self.train.y.amin(0), self.train.y.amax(0))

    def examples(self, device="cpu"):
        splits = (
            replace(split, x=self.encoding(split.x), y=self.prior.scale(split.y)) for split in (self.train, self.valid)
        )
        return Examples(*(moved(split, device) for split in splits), self.prior)
