"""Small perceptrons that run as one. With a Gaussian head, each is a moment network (Jeffrey & Wandelt 2020)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import Recipe, Settings
from galpipe.nn.skewed import Skewed

CHUNK = 2048  # galaxies at a time when predicting, so that activations stay in the cache
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": functional.silu,
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.2, inplace=True),
}

Members = Gaussian | Skewed  # each member's posterior, along the first axis


@dataclass(frozen=True)
class Pass:
    """What each member made of some galaxies."""

    x: Tensor  # (galaxies, features)
    embedding: Tensor  # (members, galaxies, width)
    outputs: Tensor  # (members, galaxies, outputs)
    head: Callable[[Tensor], Members]

    @cached_property
    def posterior(self) -> Members:
        return self.head(self.outputs)


class Network(nn.Module):
    """Every tensor's first axis is the member of the ensemble, so that a layer is one batched product."""

    offset: Tensor
    flexibility: Tensor

    def __init__(self, inputs: int, prior: Prior, settings: Settings, recipe: Recipe) -> None:
        super().__init__()
        self.members, self.dropout = settings.members, settings.dropout
        self.activation, self.is_joint = ACTIVATIONS[recipe.activation], recipe.joint
        outputs = (Skewed if self.is_joint else Gaussian).outputs(len(prior.low))
        shapes = list(pairwise([inputs, *[settings.width] * settings.depth, outputs]))
        gains = [recipe.gain] * settings.depth + [0.1]
        self.weights = nn.ParameterList(
            torch.empty(self.members, *shape).uniform_(-gain, gain) / shape[0] ** 0.5
            for shape, gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.empty(self.members, 1, size).uniform_(-0.1, 0.1) for _, size in shapes)
        self.register_buffer("offset", prior.offset, persistent=False)
        self.register_buffer("flexibility", torch.full((self.members, 1, 1), settings.flexibility), self.is_joint)

    @classmethod
    def from_state(cls, state: dict[str, Tensor], prior: Prior, recipe: Recipe) -> Self:
        """A trained network, from its `state_dict()`."""
        members, inputs, width = state["weights.0"].shape
        depth = sum(name.startswith("weights.") for name in state) - 1
        settings = recipe.settings({"members": members, "depth": depth, "width": width})
        with torch.random.fork_rng([]):  # the caller's random numbers are left alone
            network = cls(inputs, prior, settings, recipe.with_head(joint="flexibility" in state))
        network.load_state_dict(state)
        return network.eval()

    @classmethod
    def joined(cls, networks: Sequence["Network"], prior: Prior, recipe: Recipe) -> Self:
        """One ensemble of all their members."""
        states = [network.state_dict() for network in networks]
        return cls.from_state({name: torch.cat([state[name] for state in states]) for name in states[0]}, prior, recipe)

    def embed(self, x: Tensor) -> Tensor:
        """The last hidden layer, from inputs of shape (members, galaxies, features)."""
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            x = torch.bmm(x, weight)
            x += bias
            x = self.activation(x)
            if self.training and self.dropout:
                x = dropout(x, self.dropout)
        return x

    def outputs(self, embedding: Tensor) -> Tensor:
        """Always in float32."""
        return torch.baddbmm(self.biases[-1], embedding.float(), self.weights[-1])

    def head(self, outputs: Tensor) -> Members:
        if self.is_joint:
            return Skewed.from_outputs(outputs, self.offset, self.flexibility)
        return Gaussian.from_outputs(outputs)

    def forward(self, x: Tensor, bfloat16: bool = False) -> Members:
        if not bfloat16:
            return self.head(self.outputs(self.embed(x)))
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            embedding = self.embed(x)
        return self.head(self.outputs(embedding))

    @torch.no_grad()
    def passes(self, x: Tensor) -> Iterator[Pass]:
        """Any number of encoded galaxies through every member, a chunk at a time."""
        for chunk in x.split(CHUNK if x.is_cpu else 64 * CHUNK):
            embedding = self.embed(chunk.expand(self.members, -1, -1))
            yield Pass(chunk, embedding, self.outputs(embedding), self.head)

    def each(self, x: Tensor) -> Members:
        """Each member's posterior."""
        return self.head(torch.cat([galaxies.outputs for galaxies in self.passes(x)], dim=1))


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, drawing a number for each unit costs more than the layer; one draw serves eight here."""
    if not x.is_cpu:
        return functional.dropout(x, rate)
    dropped = round(256 * rate)
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    keep = draws[: x.numel()].view(x.shape).to(x.dtype).sub_(dropped - 1).clamp_(0, 1)
    return x * keep.mul_(256 / (256 - dropped))
