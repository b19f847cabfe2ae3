"""What a network says of the parameters, and the prior within which it says it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


@dataclass(frozen=True)
class Posterior:
    """Each parameter's marginal posterior, as the Gaussian with its first two moments.

    Both moments have shape (..., galaxies, parameters).

    >>> posterior = Posterior(torch.tensor([[0.3]]), torch.tensor([[0.05]]))
    >>> posterior.quantile(0.8413)
    tensor([[0.3500]])
    """

    mean: Tensor
    std: Tensor

    @classmethod
    def cat(cls, parts: Iterable["Posterior"]) -> Self:
        """One posterior for the galaxies of all the parts."""
        means, stds = zip(*((part.mean, part.std) for part in parts), strict=True)
        return cls(torch.cat(means, dim=-2), torch.cat(stds, dim=-2))

    def log_prob(self, parameters: Tensor) -> Tensor:
        """log q(theta) = -(theta - mu)^2 / 2 sigma^2 - log sigma - log sqrt(2 pi), for each parameter."""
        return -0.5 * ((parameters - self.mean) / self.std).square() - self.std.log() - LOG_ROOT_TWO_PI

    def quantile(self, share: float) -> Tensor:
        return self.mean + self.std * torch.special.ndtri(self.mean.new_tensor(share))

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Draws of shape (..., galaxies, count, parameters)."""
        *galaxies, parameters = self.mean.shape
        normal = torch.randn(*galaxies, count, parameters, generator=generator, device=self.mean.device)
        return self.mean.unsqueeze(-2) + self.std.unsqueeze(-2) * normal

    def widened(self, factor: Tensor | float, in_quadrature: Tensor | float = 0) -> "Posterior":
        return Posterior(self.mean, ((self.std * factor).square() + in_quadrature**2).sqrt())

    def where(self, condition: Tensor, otherwise: "Posterior") -> "Posterior":
        return Posterior(self.mean.where(condition, otherwise.mean), self.std.where(condition, otherwise.std))

    def mixed(self) -> "Posterior":
        """The mixture over the first axis, an ensemble's members: sigma^2 = <sigma_m^2> + <(mu_m - mu)^2>."""
        mean = self.mean.mean(0)
        return Posterior(mean, (self.std.square() + (self.mean - mean).square()).mean(0).sqrt())


@dataclass(frozen=True)
class Prior:
    """Each parameter's range over the training simulations, which maps it to [0, 1]."""

    low: Tensor
    high: Tensor

    def scale(self, parameters: Tensor) -> Tensor:
        return (parameters - self.low) / (self.high - self.low)

    def restore(self, scaled: Posterior) -> Posterior:
        """Back in the parameters' units. A posterior mean cannot leave the prior."""
        width = self.high - self.low
        return Posterior(self.low + width * scaled.mean.clamp(0, 1), width * scaled.std)

    def stretch(self, scaled: Tensor) -> Tensor:
        """The logarithm of a positive parameter, in which galaxies respond more nearly linearly."""
        return (scaled.clamp(0, 1) + self._offset).log()

    def unstretch(self, stretched: Tensor) -> Tensor:
        return stretched.exp() - self._offset

    @property
    def _offset(self) -> Tensor:
        return torch.where(self.low > 0, self.low / (self.high - self.low), 1)
