"""Losses on moments of shape (members, galaxies, parameters). Each gives one number for each member."""

from torch import Tensor


def moment_loss(mean: Tensor, std: Tensor, truth: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """The paper's: log <(theta - mu)^2> + log <((theta - mu)^2 - sigma^2)^2>, averaged over parameters."""
    squared = (truth - mean).square()
    first, second = (weight * squared).mean(-2), (weight * (squared - std.square()).square()).mean(-2)
    return (first.log() + second.log()).mean(-1)


def likelihood_loss(mean: Tensor, std: Tensor, truth: Tensor, weight: Tensor | float = 1.0) -> Tensor:
    """<(theta - mu)^2 / 2 sigma^2 + log sigma>, least at the posterior's moments whatever its shape."""
    return (weight * (0.5 * ((truth - mean) / std).square() + std.log())).mean((-2, -1))


LOSSES = {"paper": moment_loss, "fast": likelihood_loss}
