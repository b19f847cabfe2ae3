"""A moment network (Jeffrey & Wandelt 2020): a stack of small perceptrons that run as one."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from galpipe.dataset.task import Recipe
from galpipe.nn.recipe import Settings

MIN_STD = 2e-3  # of the prior's width
CHUNK = 1024  # galaxies at a time when predicting, so that activations stay in the cache


class Pass(NamedTuple):
    """What each member made of some galaxies."""

    x: Tensor
    embedding: Tensor
    mean: Tensor
    std: Tensor


class Network(nn.Module):
    """Every tensor's first axis is the member of the ensemble, so that a layer is one batched product."""

    def __init__(self, inputs: int, parameters: int, settings: Settings, recipe: Recipe) -> None:
        super().__init__()
        self.members, self.dropout, self.recipe = settings.members, settings.dropout, recipe
        shapes = list(pairwise([inputs, *[settings.width] * settings.depth, 2 * parameters]))
        gains = [3**0.5 if recipe == "fast" else 1] * settings.depth + [0.1]
        self.weights = nn.ParameterList(
            torch.empty(self.members, *shape).uniform_(-gain, gain) / shape[0] ** 0.5
            for shape, gain in zip(shapes, gains, strict=True)
        )
        self.biases = nn.ParameterList(torch.empty(self.members, 1, size).uniform_(-0.1, 0.1) for _, size in shapes)

    def embed(self, x: Tensor) -> Tensor:
        """The last hidden layer, from inputs of shape (members, galaxies, features)."""
        for weight, bias in list(zip(self.weights, self.biases, strict=True))[:-1]:
            x = torch.bmm(x, weight)
            x += bias
            x = functional.silu(x) if self.recipe == "fast" else functional.leaky_relu_(x, 0.2)
            if self.training and self.dropout:
                x = dropout(x, self.dropout)
        return x

    def moments(self, embedding: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's mean and standard deviation, always in float32."""
        mean, spread = torch.baddbmm(self.biases[-1], embedding.float(), self.weights[-1]).chunk(2, dim=-1)
        return 0.5 + 0.3 * mean, MIN_STD + 0.2 * functional.softplus(spread)

    def forward(self, x: Tensor, bfloat16: bool = False) -> tuple[Tensor, Tensor]:
        if not bfloat16:
            return self.moments(self.embed(x))
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            embedding = self.embed(x)
        return self.moments(embedding)

    @torch.no_grad()
    def passes(self, x: Tensor) -> Iterator[Pass]:
        """Any number of encoded galaxies through every member, a chunk at a time."""
        for chunk in x.split(CHUNK if x.is_cpu else 64 * CHUNK):
            embedding = self.embed(chunk.expand(self.members, -1, -1))
            yield Pass(chunk, embedding, *self.moments(embedding))

    def predict(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The ensemble's mean and standard deviation, each of shape (galaxies, parameters)."""
        means, stds = zip(*(mix(galaxies.mean, galaxies.std) for galaxies in self.passes(x)), strict=True)
        return torch.cat(means), torch.cat(stds)


def mix(means: Tensor, stds: Tensor) -> tuple[Tensor, Tensor]:
    """The moments of the members' mixture: their disagreement widens the error bar."""
    mean = means.mean(0)
    return mean, (stds.square() + (means - mean).square()).mean(0).sqrt()


def dropout(x: Tensor, rate: float) -> Tensor:
    """On a CPU, drawing a number for each unit costs more than the layer; one draw serves eight here."""
    if not x.is_cpu:
        return functional.dropout(x, rate)
    dropped = round(256 * rate)
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None).view(torch.uint8)
    keep = draws[: x.numel()].view(x.shape).to(x.dtype).sub_(dropped - 1).clamp_(0, 1)
    return x * keep.mul_(256 / (256 - dropped))
