"""The prior that a network learns from its galaxies, and answers under another."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from galpipe.errors import GalpipeError
from galpipe.nn.examples import Galaxies
from galpipe.nn.jitter import Response
from galpipe.nn.posterior import Transformed
from galpipe.nn.prior import Prior

NODES = 512  # for each member
FEWEST_NODES = 10  # in effect; under that, the prior and the galaxy disagree too much for an answer
POOL = 8  # draws for each that is kept
NEWTON_STEPS = 20

LogDensity = Callable[[dict[str, np.ndarray]], Any]
UsersPrior: TypeAlias = Literal["uniform"] | Mapping[str, tuple[float, float]] | LogDensity | None


@dataclass(frozen=True)
class LearntPrior:
    """The simulations' own prior, times the number N of galaxies that each has: log N = slopes . log theta + const."""

    slopes: Tensor  # (parameters,)
    log_uniform: Tensor  # (parameters,) how the simulations were drawn; otherwise uniformly

    @classmethod
    def fit(cls, train: Galaxies, response: Response) -> Self:
        """By Poisson regression, at fixed given parameters."""
        catalogs, catalog = train.catalog.unique(return_inverse=True)
        first, count = train[torch.searchsorted(train.catalog, catalogs)], catalog.bincount(train.weight).double()
        p = response.parameters(first.x, first.y).double()
        design = torch.cat([torch.ones_like(p[:, :1]), p - p.mean(0)], dim=1)
        coefficients, ridge = torch.zeros(design.shape[1]).double(), torch.eye(design.shape[1]) * 0.1
        for _ in range(NEWTON_STEPS):
            expected = (design @ coefficients).exp()
            gradient = design.T @ (count / count.mean() - expected) - ridge.double() @ coefficients
            coefficients += torch.linalg.solve(design.T * expected @ design + ridge, gradient).clamp(-1, 1)
        log_uniform = _log_uniform_density(response.prior, first.y).mean(0) > 0
        return cls(coefficients[-first.y.shape[1] :].float(), log_uniform & (response.prior.low > 0))

    def log_count(self, prior: Prior, scaled: Tensor) -> Tensor:
        """Each parameter's term."""
        return self.slopes * prior.stretch(scaled)

    def log_simulations(self, prior: Prior, scaled: Tensor) -> Tensor:
        """Each parameter's term."""
        return self.log_uniform * _log_uniform_density(prior, scaled)

    def reweighting(
        self, prior: Prior, names: Sequence[str], wanted: UsersPrior, share: Tensor | float
    ) -> Callable[[Tensor], Tensor]:
        """log(the wanted prior / the learnt one). N's `share` in the latter is 1 for a galaxy, and 0 for many."""

        def log_weight(scaled: Tensor) -> Tensor:
            values, simulations = prior.restore(scaled), self.log_simulations(prior, scaled)
            weight = -(share * self.log_count(prior, scaled)).sum(-1)
            if isinstance(wanted, Mapping):
                for name, (mean, std) in wanted.items():
                    index = names.index(name)
                    weight = weight - 0.5 * ((values[..., index] - mean) / std) ** 2 - simulations[..., index]
            elif callable(wanted):
                density = wanted(dict(zip(names, values.movedim(-1, 0).numpy(), strict=True)))
                weight = weight + torch.as_tensor(np.asarray(density, np.float32)) - simulations.sum(-1)
            return weight.where(((scaled >= 0) & (scaled <= 1)).all(-1), -math.inf)

        return log_weight


def check_prior(wanted: UsersPrior, parameters: Sequence[str]) -> None:
    if isinstance(wanted, Mapping):
        for name, gaussian in wanted.items():
            if name not in parameters:
                raise GalpipeError(f"The prior names {name}, but the model infers {', '.join(parameters)}.")
            if np.shape(gaussian) != (2,) or not (np.isfinite(gaussian).all() and gaussian[1] > 0):
                raise GalpipeError(f"The prior of {name} needs a mean, and a standard deviation above zero.")
    elif not (wanted is None or wanted == "uniform" or callable(wanted)):
        raise GalpipeError(f"There is no prior {wanted!r}. Give 'uniform', or a Gaussian such as Omega_m=0.31+-0.02.")


@dataclass(frozen=True)
class Reweighted:
    """A posterior times exp(log_weight), by importance sampling on fixed quasi-random nodes."""

    base: Transformed
    log_weight: Callable[[Tensor], Tensor]

    @cached_property
    def _nodes(self) -> tuple[Tensor, Tensor, Tensor]:
        """Values (nodes, galaxies, parameters), weights that add up to 1, and the log of what they added up to."""
        shares = SobolEngine(self.base.mean.shape[-1], scramble=True, seed=0).draw(NODES)
        values = self.base.from_normal(torch.special.ndtri(shares.clamp(1e-6, 1 - 1e-6)))
        log_weights = self.log_weight(values)
        weights = log_weights.softmax(0)
        weights = weights.where(weights.square().sum(0) < 1 / FEWEST_NODES, math.nan)
        return values, weights[..., None], log_weights.logsumexp(0) - math.log(len(values))

    @property
    def mean(self) -> Tensor:
        values, weights, _ = self._nodes
        return (weights * values).sum(0)

    @property
    def std(self) -> Tensor:
        values, weights, _ = self._nodes
        return (weights * (values - self.mean).square()).sum(0).sqrt()

    def log_prob(self, parameters: Tensor) -> Tensor:
        _, _, log_total = self._nodes
        log_density = self.base.log_prob(parameters) + self.log_weight(parameters) - log_total
        return log_density.masked_fill(self._is_unanswered[:, 0], math.nan)

    def quantile(self, share: float) -> Tensor:
        values, weights, _ = self._nodes
        ordered, order = values.sort(0)
        below = (weights.expand_as(values).gather(0, order).cumsum(0) < share).sum(0, keepdim=True)
        return ordered.gather(0, below.clamp(max=len(values) - 1))[0].masked_fill(self._is_unanswered, math.nan)

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        values = self.base.sample(max(POOL * count, NODES), generator)
        weights = self.log_weight(values).softmax(0).nan_to_num(1).T
        kept = torch.multinomial(weights, count, replacement=True, generator=generator).T
        draws = values.gather(0, kept[..., None].expand(-1, -1, values.shape[-1]))
        return draws.masked_fill(self._is_unanswered, math.nan)

    @property
    def _is_unanswered(self) -> Tensor:
        """Where too few nodes carry the weight: (galaxies, parameters)."""
        return self.mean.isnan()


def _log_uniform_density(prior: Prior, scaled: Tensor) -> Tensor:
    return -prior.stretch(scaled) - (1 / prior.offset).log1p().log()
