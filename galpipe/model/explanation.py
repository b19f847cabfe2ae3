"""Why a galaxy got its answer, by integrated gradients (Sundararajan, Taly & Yan 2017)."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.model.answer import Answer
from galpipe.model.card import Card
from galpipe.model.inputs import Inputs
from galpipe.nn.encoding import LIMIT

STEPS = 16
CHUNK = 128  # galaxies


def explanation(answer: Answer, card: Card, inputs: Inputs, parameter: str) -> pd.DataFrame:
    output, table = card.outputs.index(parameter), np.full((len(inputs.usable), 1 + len(card.properties)), np.nan)
    table[inputs.usable] = answer.prior.width[output] * _contributions(answer, card, inputs.values, output)
    table[:, 0] += float(answer.prior.low[output])
    return pd.DataFrame(table, columns=["typical", *card.properties])


def _contributions(answer: Answer, card: Card, values: Tensor, output: int) -> Tensor:
    """The mean for a typical galaxy, and then how far each property moves it: (galaxies, 1 + properties), scaled.

    Properties rise together with mass, so the path has two legs. From a typical galaxy to a typical one of this stellar
    mass counts for Mstar. From there to the galaxy itself is shared among the others, by the gradient along the way.
    """
    encoding = answer.encoding
    owners = [name.removeprefix("e_").rstrip(" <>") if name not in card.properties else name for name in card.inputs]
    owners += [owners[index] for index in encoding.flagged_inputs]
    is_given, is_mass = (torch.tensor([owner in names for owner in owners]) for names in (card.given, ["Mstar"]))
    features = encoding.features(values) - encoding.centre
    typical, same_mass = (_expected(features, known, encoding.inverse) for known in (is_given, is_given | is_mass))

    def mean(at: Tensor) -> Tensor:
        x = (at @ encoding.matrix).clamp(-LIMIT, LIMIT).expand(answer.network.members, -1, -1)
        return answer.members(answer.network.outputs(answer.network.embed(x))).mixed().mean[:, output]

    rows = []
    belongs = torch.tensor([[owner == name for name in card.properties] for owner in owners]).float()
    for start, middle, end in zip(typical.split(CHUNK), same_mass.split(CHUNK), features.split(CHUNK), strict=True):
        with torch.enable_grad():
            path = middle.lerp(end, (torch.arange(STEPS)[:, None, None] + 0.5) / STEPS).requires_grad_()
            (gradient,) = torch.autograd.grad(mean(path.flatten(0, 1)).sum(), path)
        with torch.no_grad():
            first, second, last = mean(start), mean(middle), mean(end)
        moves = (gradient.mean(0) * (end - middle)) @ belongs
        size = moves.abs() + 1e-12  # what the quadrature misses is shared out, so that the sum is exact
        moves += (last - second - moves.sum(1))[:, None] * size / size.sum(1, keepdim=True)
        by_mass = (second - first)[:, None] * torch.tensor([name == "Mstar" for name in card.properties])
        rows.append(torch.column_stack([first, moves + by_mass]))
    return torch.cat(rows)


def _expected(features: Tensor, known: Tensor, unwhitening: Tensor) -> Tensor:
    """The centred features' Gaussian conditional mean, given those that are `known`."""
    covariance = (unwhitening.T @ unwhitening).double()
    slopes = torch.linalg.pinv(covariance[known][:, known], rtol=1e-6) @ covariance[known]
    return features.where(known, features[:, known] @ slopes.float())
