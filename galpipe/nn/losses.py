"""Losses of a posterior of shape (members, galaxies, parameters). Each gives one number for each member."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from galpipe.nn.posterior import Posterior

Loss = Callable[["Posterior", "Tensor", "Tensor | float"], "Tensor"]


def moment_loss(posterior: "Posterior", truth: "Tensor", weight: "Tensor | float" = 1.0) -> "Tensor":
    """The paper's: log <(theta - mu)^2> + log <((theta - mu)^2 - sigma^2)^2>, averaged over parameters."""
    squared_error = (truth - posterior.mean).square()
    of_the_mean = (weight * squared_error).mean(-2)
    of_the_variance = (weight * (squared_error - posterior.std.square()).square()).mean(-2)
    return (of_the_mean.log() + of_the_variance.log()).mean(-1)


def likelihood_loss(posterior: "Posterior", truth: "Tensor", weight: "Tensor | float" = 1.0) -> "Tensor":
    """-<log q(theta)>, for each parameter. It is least when q is the true posterior."""
    return -(weight * posterior.log_prob(truth)[..., None]).mean((-2, -1)) / truth.shape[-1]
