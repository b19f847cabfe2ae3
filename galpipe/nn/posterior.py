"""What a network says of the parameters, scaled to [0, 1]."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import torch
from torch import Tensor
from torch.nn import functional

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
MIN_STD = 2e-3  # of the prior's width


class Posterior(Protocol):
    """Of many galaxies, or catalogs. A value of the parameters has shape (..., galaxies, parameters)."""

    @property
    def mean(self) -> Tensor: ...

    @property
    def std(self) -> Tensor: ...

    def log_prob(self, parameters: Tensor) -> Tensor:
        """The joint density: (..., galaxies)."""

    def quantile(self, share: float) -> Tensor:
        """Of each parameter's marginal."""

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """(count, galaxies, parameters)"""


class Transformed(Posterior, Protocol):
    """One that is a function of standard normal draws."""

    def from_normal(self, normal: Tensor) -> Tensor:
        """From (draws, parameters), the same for every galaxy, to (draws or more, galaxies, parameters)."""


@dataclass(frozen=True)
class Gaussian:
    """Each parameter's first two moments and no more, as in the paper.

    >>> Gaussian(torch.tensor([[0.3]]), torch.tensor([[0.05]])).quantile(0.8413)
    tensor([[0.3500]])
    """

    mean: Tensor
    std: Tensor

    @staticmethod
    def outputs(parameters: int) -> int:
        return 2 * parameters

    @classmethod
    def from_outputs(cls, outputs: Tensor) -> Self:
        mean, spread = outputs.chunk(2, dim=-1)
        return cls(0.5 + 0.3 * mean, MIN_STD + 0.2 * functional.softplus(spread))

    def log_prob(self, parameters: Tensor) -> Tensor:
        return (-0.5 * ((parameters - self.mean) / self.std).square() - self.std.log() - LOG_ROOT_TWO_PI).sum(-1)

    def quantile(self, share: float) -> Tensor:
        return self.mean + self.std * torch.special.ndtri(self.mean.new_tensor(share))

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        return self.mean + self.std * torch.randn(count, *self.mean.shape, generator=generator, device=self.mean.device)

    def from_normal(self, normal: Tensor) -> Tensor:
        return (self.mean + self.std * normal[:, None]).float()

    def widened(self, factor: Tensor | float, in_quadrature: Tensor | float = 0) -> "Gaussian":
        return Gaussian(self.mean, ((self.std * factor).square() + in_quadrature**2).sqrt())

    def where(self, condition: Tensor, otherwise: "Gaussian") -> "Gaussian":
        return Gaussian(self.mean.where(condition, otherwise.mean), self.std.where(condition, otherwise.std))

    def mixed(self) -> "Gaussian":
        """The mixture over the first axis, an ensemble's members: sigma^2 = <sigma_m^2> + <(mu_m - mu)^2>."""
        mean = self.mean.mean(0)
        return Gaussian(mean, (self.std.square() + (self.mean - mean).square()).mean(0).sqrt())
