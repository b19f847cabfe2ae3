"""Small perceptrons that run as one. With a Gaussian head, each is a moment network (Jeffrey & Wandelt 2020)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import Recipe, Settings
from galpipe.nn.skewed import Skewed
from galpipe.nn.threads import Result, cached_property, in_threads

CHUNK = 4096  # galaxies at a time when predicting, so that activations stay in the cache
MASKS = 2**18  # how many different dropout masks a layer can draw on a CPU
ACTIVATIONS: dict[str, Callable[..., Tensor]] = {  # a model file names its own by its place here
    "leaky_relu": partial(functional.leaky_relu, negative_slope=0.2),
    "silu": functional.silu,
    "hardswish": functional.hardswish,  # silu's shape, at a fifth of its cost
}

Members = Gaussian | Skewed  # each member's posterior, along the first axis


@dataclass(frozen=True)
class Pass:
    """What each member made of some galaxies."""

    x: Tensor  # (galaxies, features)
    embeddings: list[Tensor]  # one hidden layer of each member: (galaxies, width)
    outputs: Tensor  # (members, galaxies, outputs)
    head: Callable[[Tensor], Members]

    @cached_property
    def posterior(self) -> Members:
        return self.head(self.outputs)

    def of_first(self, members: int | None) -> "Pass":
        return Pass(self.x, self.embeddings[:members], self.outputs[:members], self.head)


class Network(nn.Module):
    """Every tensor's first axis is the member of the ensemble, so that a layer is one batched product."""

    offset: Tensor
    flexibility: Tensor

    def __init__(self, inputs: int, prior: Prior, settings: Settings, recipe: Recipe) -> None:
        super().__init__()
        self.recipe, self.members, self.depth, self.dropout = recipe, settings.members, settings.depth, settings.dropout
        self.activate, self.is_joint = ACTIVATIONS[recipe.activation], recipe.joint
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
        self.register_buffer("activation", torch.full((self.members,), list(ACTIVATIONS).index(recipe.activation)))

    @classmethod
    def from_state(cls, state: dict[str, Tensor], prior: Prior, recipe: Recipe) -> Self:
        """A trained network, from its `state_dict()`."""
        members, inputs, width = state["weights.0"].shape
        depth = sum(name.startswith("weights.") for name in state) - 1
        settings = recipe.settings({"members": members, "depth": depth, "width": width})
        stored = replace(recipe, joint="flexibility" in state, activation=list(ACTIVATIONS)[state["activation"][0]])
        with torch.random.fork_rng([]):  # the caller's random numbers are left alone
            network = cls(inputs, prior, settings, stored)
        network.load_state_dict(state)
        return network.eval()

    @classmethod
    def joined(cls, networks: Sequence["Network"], prior: Prior, recipe: Recipe) -> Self:
        """One ensemble of all their members."""
        states = [network.state_dict() for network in networks]
        return cls.from_state({name: torch.cat([state[name] for state in states]) for name in states[0]}, prior, recipe)

    def embed(self, x: Tensor) -> Tensor:
        """The last hidden layer, from inputs of shape (members, galaxies, features)."""
        return self._hidden(x)[-1]

    def _hidden(self, x: Tensor, member: int | None = None) -> list[Tensor]:
        """All the hidden layers, of every member or of one."""
        layers = []
        for index in range(self.depth):
            weight, bias = self._layer(index, member)
            x = torch.bmm(x, weight.to(x.dtype))
            x += bias.to(x.dtype)
            x = self.activate(x, inplace=not x.requires_grad)
            if self.training and self.dropout:
                x = dropout(x, self.dropout)
            layers.append(x)
        return layers

    def outputs(self, embedding: Tensor, member: int | None = None) -> Tensor:
        """Always in float32. Each output's galaxies are adjacent in memory, which vectorises the head."""
        members = zip(*self._layer(-1, member), embedding.float(), strict=True)
        return torch.stack([torch.addmm(bias.T, weight.T, hidden.T) for weight, bias, hidden in members]).mT

    def _layer(self, index: int, member: int | None) -> tuple[Tensor, Tensor]:
        weight, bias = self._layers[index]
        return (weight, bias) if member is None else (weight[member, None], bias[member, None])

    @cached_property
    def _layers(self) -> list[tuple[Tensor, Tensor]]:
        """A plain list, since going through a ParameterList takes as long as a small layer does."""
        return list(zip(self.weights, self.biases, strict=True))

    def head(self, outputs: Tensor) -> Members:
        if self.is_joint:
            return Skewed.from_outputs(outputs, self.offset, self.flexibility[: len(outputs)])
        return Gaussian.from_outputs(outputs)

    def forward(self, x: Tensor, bfloat16: bool = False) -> Members:
        return self.head(self.outputs(self.embed(x.bfloat16() if bfloat16 else x)))

    @torch.no_grad()
    def through(self, x: Tensor, members: int | None = None, layer: int = -1) -> Pass:
        """A chunk of encoded galaxies through every member, or the first few. The hidden `layer` is kept."""
        embeddings, outputs = [], []
        for member in range(self.members)[:members]:  # one at a time, they stay in the cache
            hidden = self._hidden(x[None], member)
            embeddings.append(hidden[layer][0])
            outputs.append(self.outputs(hidden[-1], member).mT)
        return Pass(x, embeddings, torch.cat(outputs).mT, self.head)

    def map(self, function: Callable[[Pass], Result], x: Tensor, members: int | None = None) -> list[Result]:
        """`function` of each chunk of any number of encoded galaxies."""
        if not x.is_cpu:
            return [function(self.through(chunk, members)) for chunk in x.split(32 * CHUNK)]
        return list(in_threads(lambda chunk: function(self.through(chunk, members)), x.split(CHUNK)))

    def all_outputs(self, x: Tensor) -> Tensor:
        return torch.cat(self.map(lambda galaxies: galaxies.outputs.mT, x), dim=2).mT

    def each(self, x: Tensor) -> Members:
        """Each member's posterior."""
        return self.head(self.all_outputs(x))


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, drawing a number for each unit costs more than the layer, so a mask is a random slice of a long one."""
    if not x.is_cpu:
        return functional.dropout(x, rate)
    mask = _long_mask(x.numel() + MASKS, rate, x.dtype)
    return x * mask.narrow(0, int(torch.randint(MASKS, ())), x.numel()).view(x.shape)


@lru_cache(maxsize=1)
def _long_mask(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= rate
    return (kept / (1 - rate)).to(dtype)
