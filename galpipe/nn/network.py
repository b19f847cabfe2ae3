"""A moment network (Jeffrey & Wandelt 2020): a stack of small perceptrons that run as one."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from galpipe.nn.posterior import Posterior
from galpipe.nn.recipe import Recipe, Settings

MIN_STD = 2e-3  # of the prior's width
CHUNK = 1024  # galaxies at a time when predicting, so that activations stay in the cache
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.2, inplace=True),
}


class Pass(NamedTuple):
    """What each member made of some galaxies."""

    x: Tensor  # (galaxies, features)
    embedding: Tensor  # (members, galaxies, width)
    posterior: Posterior  # (members, galaxies, parameters)


class Network(nn.Module):
    """Every tensor's first axis is the member of the ensemble, so that a layer is one batched product."""

    def __init__(self, inputs: int, parameters: int, settings: Settings, recipe: Recipe) -> None:
        super().__init__()
        self.members, self.dropout = settings.members, settings.dropout
        self.activation = ACTIVATIONS[recipe.activation]
        shapes = list(pairwise([inputs, *[settings.width] * settings.depth, 2 * parameters]))
        gains = [recipe.gain] * settings.depth + [0.1]
        self.weights = nn.ParameterList(
            torch.empty(self.members, *shape).uniform_(-gain, gain) / shape[0] ** 0.5
            for shape, gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.empty(self.members, 1, size).uniform_(-0.1, 0.1) for _, size in shapes)

    @classmethod
    def from_state(cls, state: dict[str, Tensor], recipe: Recipe) -> Self:
        """A trained network, from its `state_dict()`."""
        depth = sum(name.startswith("weights.") for name in state) - 1
        (members, inputs, width), outputs = state["weights.0"].shape, state[f"weights.{depth}"].shape[-1]
        settings = recipe.settings({"members": members, "depth": depth, "width": width})
        with torch.random.fork_rng([]):  # the caller's random numbers are left alone
            network = cls(inputs, outputs // 2, settings, recipe)
        network.load_state_dict(state)
        return network.eval()

    def embed(self, x: Tensor) -> Tensor:
        """The last hidden layer, from inputs of shape (members, galaxies, features)."""
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            x = torch.bmm(x, weight)
            x += bias
            x = self.activation(x)
            if self.training and self.dropout:
                x = dropout(x, self.dropout)
        return x

    def head(self, embedding: Tensor) -> Posterior:
        """Each member's posterior for the parameters scaled to [0, 1], always in float32."""
        mean, spread = torch.baddbmm(self.biases[-1], embedding.float(), self.weights[-1]).chunk(2, dim=-1)
        return Posterior(0.5 + 0.3 * mean, MIN_STD + 0.2 * functional.softplus(spread))

    def forward(self, x: Tensor, bfloat16: bool = False) -> Posterior:
        if not bfloat16:
            return self.head(self.embed(x))
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            embedding = self.embed(x)
        return self.head(embedding)

    @torch.no_grad()
    def passes(self, x: Tensor) -> Iterator[Pass]:
        """Any number of encoded galaxies through every member, a chunk at a time."""
        for chunk in x.split(CHUNK if x.is_cpu else 64 * CHUNK):
            embedding = self.embed(chunk.expand(self.members, -1, -1))
            yield Pass(chunk, embedding, self.head(embedding))

    def predict(self, x: Tensor) -> Posterior:
        """The ensemble's posterior, of shape (galaxies, parameters)."""
        return Posterior.cat(galaxies.posterior.mixed() for galaxies in self.passes(x))


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, drawing a number for each unit costs more than the layer; one draw serves eight here."""
    if not x.is_cpu:
        return functional.dropout(x, rate)
    dropped = round(256 * rate)
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    keep = draws[: x.numel()].view(x.shape).to(x.dtype).sub_(dropped - 1).clamp_(0, 1)
    return x * keep.mul_(256 / (256 - dropped))
