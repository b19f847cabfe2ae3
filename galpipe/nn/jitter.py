"""Moving training galaxies to nearby parameters, so that a network cannot learn its simulations by heart.

A suite has only as many independent labels as simulations, and a given parameter names each one exactly.
"""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Galaxies
from galpipe.nn.prior import Prior

FIT_ROWS = 50_000
SIMULATIONS_FOR_CURVATURE = 30  # for each parameter


@dataclass(frozen=True)
class Response:
    """How the mean of each feature f follows the parameters p: the given ones' features, then the stretched targets.

        f = (p, p^2) @ slopes + (a term for each flag, suite and redshift)

    is fitted by least squares where f is not zero, and a galaxy is then moved along it. A zero stays a zero.
    """

    encoding: Encoding
    prior: Prior
    given: Tensor  # which inputs are parameters
    held: Tensor  # and which never move
    slopes: Tensor  # (2 parameters, features)
    spread: Tensor  # (parameters,) of p in training
    low: Tensor
    high: Tensor

    @classmethod
    def fit(cls, galaxies: Galaxies, encoding: Encoding, prior: Prior, given: Tensor, held: Tensor) -> Self:
        """`galaxies` are encoded."""
        galaxies, inputs, unset = galaxies.thinned(FIT_ROWS), len(encoding.logarithmic), torch.empty(0)
        response = cls(encoding, prior, given, held, unset, unset, unset, unset)
        p, features = response.parameters(galaxies.x, galaxies.y), encoding.decode(galaxies.x).double()
        is_curved = len(galaxies.simulation.unique()) >= SIMULATIONS_FOR_CURVATURE * p.shape[1]
        terms = torch.cat([p, is_curved * p**2], dim=1)
        design = torch.cat([terms, features[:, held], features[:, inputs:], functional.one_hot(galaxies.suite)], dim=1)

        slopes = torch.zeros(terms.shape[1], features.shape[1])
        for index, rows in enumerate(encoding.is_nonzero(galaxies.x).T[:inputs].bool()):
            centred = design[rows] - design[rows].mean(0)
            inverse = torch.linalg.pinv(centred.T @ centred, rtol=1e-9, hermitian=True)
            slopes[:, index] = (inverse @ (centred.T @ features[rows, index]))[: len(slopes)]
        slopes[:, held] = 0
        return replace(response, slopes=slopes, spread=p.std(0, correction=0), low=p.amin(0), high=p.amax(0))

    def parameters(self, x: Tensor, y: Tensor) -> Tensor:
        """p, for each encoded galaxy."""
        given = x @ self.encoding.inverse.index_select(1, self.given) + self.encoding.centre.index_select(0, self.given)
        return torch.cat([given, self.prior.stretch(y)], dim=-1)

    def move(self, x: Tensor, p: Tensor, step: Tensor) -> Tensor:
        """Encoded galaxies as they would be at p + step."""
        change = torch.cat([step, step * (2 * p + step)], dim=-1) @ self.slopes
        return x + change.mul_(self.encoding.is_nonzero(x)) @ self.encoding.matrix

    def jitter(self, x: Tensor, y: Tensor, width: Tensor | float) -> tuple[Tensor, Tensor]:
        """A random step of `width` times each parameter's spread.

        As in the Metropolis algorithm, one that would leave the prior is not taken, so the prior's edges stay sharp.
        """
        p = self.parameters(x, y)
        step = torch.randn_like(p) * (width * self.spread)
        step *= (p + step >= self.low) & (p + step <= self.high)
        return self.move(x, p, step), self.prior.unstretch((p + step)[..., len(self.given) :])
