"""An outlier flag that needs no label."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from galpipe.model.density import Density
from galpipe.model.examples import Examples
from galpipe.nn.encoding import Encoding
from galpipe.nn.network import CHUNK, Network, Pass

FLAGGED = 0.0125  # the share of validation galaxies above the threshold
SIGN_WEIGHTS = (1.0, 0.75, 0.3)
LEVERAGE_ROWS = 25_000
ALSO_ODD = 0.7


@dataclass(frozen=True)
class Outliers:
    """Three signs that a prediction cannot be trusted, standardised and summed.

    The galaxy lies where few training galaxies do; the members disagree on its error bar; and it has
    high leverage on the last layer, so that little of the training data vouches for so small an error bar.
    """

    density: Density
    leverage: Tensor  # each member's inverse Fisher matrix of the last layer
    centre: Tensor
    weights: Tensor
    threshold: Tensor

    @classmethod
    def fit(cls, network: Network, examples: Examples) -> Self:
        x = examples.train.x
        rows = x[:: 1 + len(x) // LEVERAGE_ROWS]
        fisher = sum(scaled.mT @ scaled for scaled in map(_scaled_embedding, network.passes(rows))) / len(rows)
        assert isinstance(fisher, Tensor)
        ridge = 1e-6 * fisher.diagonal(dim1=1, dim2=2).mean() * torch.eye(fisher.shape[1])
        leverage = torch.linalg.inv(fisher.double() + ridge).float()
        unscaled = cls(Density.fit(x), leverage, torch.zeros(3), torch.ones(3), torch.zeros(()))
        signs = torch.cat([unscaled.signs(galaxies) for galaxies in network.passes(examples.valid.x)])
        centre, spread = signs.mean(0), signs.std(0, correction=0)
        weights = torch.where(spread > 1e-3, torch.tensor(SIGN_WEIGHTS) / spread, 0)  # a lone member never disagrees
        threshold = np.quantile(((signs - centre) @ weights).numpy(), 1 - FLAGGED, method="higher")
        return replace(unscaled, centre=centre, weights=weights, threshold=torch.tensor(threshold))

    def signs(self, galaxies: Pass) -> Tensor:
        scaled = _scaled_embedding(galaxies)
        leverage = torch.linalg.vecdot(scaled @ self.leverage, scaled).clamp_(min=1).log_().mean(0)
        log_std = galaxies.std.log()
        disagreement = (log_std - log_std.mean(0)).square().mean((0, 2))
        return torch.stack([self.density.surprise(galaxies.x).log(), (disagreement + 0.004).log(), leverage], dim=1)

    def score(self, galaxies: Pass) -> Tensor:
        return (self.signs(galaxies) - self.centre) @ self.weights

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
        residuals[:, properties : len(names)] = 0  # given parameters are not the galaxy's
        size, column = residuals.abs().topk(min(2, residuals.shape[1]))
        odd = words[column.numpy(), (residuals.gather(1, column) > 0).long().numpy()]
        both = (size[:, -1] > ALSO_ODD * size[:, 0]).numpy() & (odd[:, 0] != odd[:, -1])
        return np.where(both, odd[:, 0] + ", " + odd[:, -1], odd[:, 0])

    def _residuals(self, values: Tensor, encoding: Encoding) -> Tensor:
        """Each feature's distance from its conditional mean in the nearest component, in standard deviations."""
        density, matrix = self.density, encoding.matrix
        x = (encoding.features(values) - encoding.centre) @ matrix
        nearest = density.log_components(x).argmax(0)
        pull = ((x - density.means[nearest])[:, None] @ density.precisions[nearest])[:, 0] @ matrix.T
        stiffness = (matrix @ density.precisions @ matrix.T).diagonal(dim1=1, dim2=2)
        return (pull / stiffness[nearest].sqrt()).nan_to_num()


def _scaled_embedding(galaxies: Pass) -> Tensor:
    return galaxies.embedding / galaxies.std[..., :1]
