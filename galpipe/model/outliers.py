"""An outlier flag that needs no label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from galpipe.model.mixture import Mixture
from galpipe.nn.encoding import Encoding
from galpipe.nn.network import CHUNK, Network, Pass

FLAGGED = 0.009  # the share of validation galaxies above the threshold
SIGN_WEIGHTS = (1.0, 0.0, 1.0)  # surprise, disagreement, leverage; a model of format 1 weights all three
LEVERAGE_ROWS = 25_000
LEVERAGE_MEMBERS = 1  # a second flags no better, and costs a pass through its network
BIN_RATIO = 3  # each bin of stellar mass has a third as many galaxies as the one below it
BIN_ROWS = (500, 4000)  # the fewest that make a bin, and the most that are scored
ALSO_ODD = 0.7  # a second property is named if it strays this far, relative to the first


@dataclass(frozen=True)
class MassTrend:
    """How the tail of the score rises for massive galaxies, which are rare but not for that wrong."""

    direction: Tensor  # x @ direction is log Mstar less its mean; or its best linear guess, if Mstar is no input
    masses: Tensor  # (bins,)
    scores: Tensor  # (bins,)

    @classmethod
    def none(cls, features: int) -> Self:
        return cls(torch.zeros(features), torch.zeros(1), torch.zeros(1))

    def __call__(self, x: Tensor) -> Tensor:
        return torch.from_numpy(np.interp(x @ self.direction, self.masses, self.scores)).float()


@dataclass(frozen=True)
class Outliers:
    """Signs that a prediction cannot be trusted, standardised and summed. The threshold follows mass.

    The galaxy lies where few training galaxies do; and it has high leverage on the last layer, so that little of the
    training data vouches for so small an error bar. A model of format 1 also counts how the members disagree on that.
    """

    density: Mixture
    leverage: Tensor  # the inverse Fisher matrix of the last layer, for each of the first members
    centre: Tensor  # (signs,)
    weights: Tensor  # (signs,)
    trend: MassTrend
    threshold: Tensor

    @classmethod
    def fit(cls, network: Network, density: Mixture, train: Tensor, log_mass: Tensor, valid: Tensor) -> Self:
        """`train` and `valid` are encoded galaxies, and `log_mass` is that of each training galaxy."""
        every = 1 + len(train) // LEVERAGE_ROWS
        leverage, flat = _inverse_fisher(network, train[::every]), MassTrend.none(train.shape[1])
        outliers = cls(density, leverage, torch.zeros(3), torch.ones(3), flat, torch.zeros(()))

        signs = torch.cat(network.map(outliers.signs, valid, LEVERAGE_MEMBERS))
        centre, spread = signs.mean(0), signs.std(0, correction=0)
        weights = torch.where(spread > 1e-3, torch.tensor(SIGN_WEIGHTS) / spread, 0)  # a constant says nothing
        outliers = replace(outliers, centre=centre, weights=weights)

        # Validation simulations hold too few massive galaxies to give the trend, but they set its level.
        trend = outliers._fit_trend(network, train, log_mass)
        return replace(outliers, trend=trend, threshold=_tail((signs - centre) @ weights - trend(valid)))

    def _fit_trend(self, network: Network, x: Tensor, log_mass: Tensor) -> MassTrend:
        every, (fewest, most) = 1 + len(x) // LEVERAGE_ROWS, BIN_ROWS
        centred = (log_mass - log_mass.mean())[::every, None].double()
        direction = torch.linalg.lstsq(x[::every].double(), centred, driver="gelsd").solution[:, 0].float()
        mass, heaviest_first = (x @ direction).sort(descending=True)
        edges = [len(x)]
        while edges[-1] // BIN_RATIO >= fewest:
            edges.append(edges[-1] // BIN_RATIO)
        masses, scores = [], []
        for stop, start in pairwise([*edges, 0]):
            rows = heaviest_first[start : stop : 1 + (stop - start) // most]
            masses.append(mass[start:stop].median())
            scores.append(_tail(self.scores(network, x[rows])))
        return MassTrend(direction, torch.stack(masses), torch.stack(scores) - scores[0])

    def admitting(self, network: Network, x: Tensor) -> Self:
        """With the threshold raised, if need be, so that no more of these galaxies are flagged than is usual."""
        return replace(self, threshold=self.threshold.maximum(_tail(self.scores(network, x) - self.trend(x))))

    @property
    def members(self) -> int | None:
        """How many the score needs: all, if their disagreement counts."""
        return None if self.weights[1] else len(self.leverage)

    def signs(self, galaxies: Pass) -> Tensor:
        """(galaxies, signs)"""
        surprise = self.density.surprise(galaxies.x).log()
        log_std = galaxies.posterior.std.log()  # (members, galaxies, parameters)
        disagreement = ((log_std - log_std.mean(0)).square().mean((0, 2)) + 0.004).log()
        pairs = zip(galaxies.embeddings, self.leverage, strict=False)
        forms = torch.stack([(e @ inverse).mul_(e).sum(-1) for e, inverse in pairs])  # e^T F^-1 e
        leverage = (forms / galaxies.posterior.std[: len(forms), :, 0] ** 2).clamp_(min=1).log_().mean(0)
        return torch.stack([surprise, disagreement, leverage], dim=1)

    def score(self, galaxies: Pass) -> Tensor:
        return (self.signs(galaxies.of_first(self.members)) - self.centre) @ self.weights

    def flags(self, galaxies: Pass, score: Tensor) -> Tensor:
        return score > self.threshold + self.trend(galaxies.x)

    def scores(self, network: Network, x: Tensor) -> Tensor:
        return torch.cat(network.map(self.score, x, self.members))

    def explain(self, values: Tensor, encoding: Encoding, names: Sequence[str], properties: int) -> np.ndarray:
        """Such as "Mt low, Zstar high": the properties that stray most from what the galaxy's others imply."""
        if not len(values):
            return np.empty(0, object)
        flagged = [name for name, flag in zip(names, encoding.flagged, strict=True) if flag]
        words = np.array(
            [[f"{name} low", f"{name} high"] for name in names]
            + [[f"{name} not zero", f"{name} zero"] for name in flagged],
            dtype=object,
        )
        residuals = torch.cat([self._residuals(chunk, encoding) for chunk in values.split(CHUNK)])
        inputs = torch.cat([torch.arange(len(names)), encoding.flagged_inputs])  # of each feature
        residuals[values.isnan()[:, inputs] | (inputs >= properties)] = 0  # gaps, given parameters and errors
        size, column = residuals.abs().topk(min(2, residuals.shape[1]))
        odd = words[column.numpy(), (residuals.gather(1, column) > 0).long().numpy()]
        both = (size[:, -1] > ALSO_ODD * size[:, 0]).numpy() & (odd[:, 0] != odd[:, -1])
        return np.where(both, odd[:, 0] + ", " + odd[:, -1], odd[:, 0])

    def _residuals(self, values: Tensor, encoding: Encoding) -> Tensor:
        """Each feature's distance from its conditional mean in the nearest component, in standard deviations.

        For a Gaussian with precision P, that is (P (f - m))_i / sqrt(P_ii).
        """
        density, matrix = self.density, encoding.matrix
        x = (encoding.features(values) - encoding.centre) @ matrix
        nearest = density.log_components(x).argmax(0)
        gradient = ((x - density.means[nearest])[:, None] @ density.precisions[nearest])[:, 0] @ matrix.T
        diagonals = (matrix @ density.precisions @ matrix.T).diagonal(dim1=1, dim2=2)  # (components, features)
        return (gradient / diagonals[nearest].sqrt()).nan_to_num()


def _inverse_fisher(network: Network, x: Tensor) -> Tensor:
    """F = <e e^T / sigma^2>, with e the last hidden layer: (members, width, width)."""

    def information(galaxies: Pass) -> Tensor:
        scaled = torch.stack(galaxies.embeddings) / galaxies.posterior.std[..., :1]
        return scaled.mT @ scaled

    fisher = torch.stack(network.map(information, x, LEVERAGE_MEMBERS)).sum(0) / len(x)
    ridge = 1e-6 * fisher.diagonal(dim1=1, dim2=2).mean() * torch.eye(fisher.shape[1])
    return torch.linalg.inv(fisher.double() + ridge).float()


def _tail(scores: Tensor) -> Tensor:
    return torch.tensor(np.quantile(scores.numpy(), 1 - FLAGGED, method="higher"))
