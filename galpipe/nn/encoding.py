"""From physical values to what a network takes, and from what it gives back to parameters."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from galpipe.dataset.task import Recipe

LIMIT = 8.0  # in standard deviations: a freak value (Rt = 0) stops here rather than hundreds away
COMMON_ZEROS = 1e-3
FIT_ROWS = 100_000


@dataclass(frozen=True)
class Encoding:
    """Logarithms, then one affine map.

    The paper writes a zero as 1e-30 and standardises, which squeezes all other values into a sliver. The
    fast recipe writes a zero as the typical value, adds a flag for it, and whitens, since Omega_m shows
    in small departures from tight relations between the properties.
    """

    logarithmic: Tensor  # which inputs; a given parameter may be negative
    zero_value: Tensor  # the logarithm that stands for a zero
    flagged: Tensor  # the inputs that have a flag for zero
    centre: Tensor
    matrix: Tensor
    low: Tensor  # each input's range in training, zeros aside
    high: Tensor

    @classmethod
    def fit(cls, values: Tensor, recipe: Recipe) -> Self:
        least, high = values.amin(0), values.amax(0)
        logarithmic = least >= 0
        low = torch.where(logarithmic, torch.where(values == 0, high, values).amin(0), least)
        values = values[:: 1 + len(values) // FIT_ROWS]
        zeros = (values == 0) & logarithmic
        common = zeros.float().mean(0) > COMMON_ZEROS
        if recipe == "paper":
            zero_value, flagged = torch.full_like(high, -30), torch.zeros_like(common)
        else:
            typical = values.log10().masked_fill(zeros, torch.nan).nanmean(0)
            zero_value, flagged = torch.where(common, typical, low.log10()).nan_to_num(0, 0, 0), common
        features = _features(values, logarithmic, zero_value, flagged).double()
        centre, spread = features.mean(0), features.std(0, correction=0)
        matrix = torch.diag(torch.where(spread > 1e-6, 1 / spread, 0))
        if recipe == "fast":
            standard = (features - centre) @ matrix
            variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
            matrix = matrix @ axes / (variances + 1e-4).sqrt() @ axes.T  # of all whitenings, the nearest to no change
        return cls(logarithmic, zero_value, flagged, centre.float(), matrix.float(), low, high)

    def features(self, values: Tensor) -> Tensor:
        """Before the affine map: a column for each input, then the flags."""
        return _features(values, self.logarithmic, self.zero_value, self.flagged)

    def __call__(self, values: Tensor) -> Tensor:
        return (self.features(values).sub_(self.centre) @ self.matrix).clamp_(-LIMIT, LIMIT)


def _features(values: Tensor, logarithmic: Tensor, zero_value: Tensor, flagged: Tensor) -> Tensor:
    zeros = values == 0
    # The clamp keeps zeros off the logarithm's slow path.
    logs = torch.where(zeros, zero_value, values.clamp(min=1e-30).log10_())
    return torch.cat([torch.where(logarithmic, logs, values), zeros[:, flagged]], dim=1)


@dataclass(frozen=True)
class Prior:
    """Each parameter's range over the training simulations, which maps it to [0, 1]."""

    low: Tensor
    high: Tensor

    def scale(self, parameters: Tensor) -> Tensor:
        return (parameters - self.low) / (self.high - self.low)

    def restore(self, mean: Tensor, std: Tensor) -> tuple[Tensor, Tensor]:
        """Back in the parameters' units. A posterior mean cannot leave the prior."""
        width = self.high - self.low
        return self.low + width * mean.clamp(0, 1), width * std

    def stretch(self, scaled: Tensor) -> Tensor:
        """The logarithm of a positive parameter, in which galaxies respond more nearly linearly."""
        return (scaled.clamp(0, 1) + self._offset).log()

    def unstretch(self, stretched: Tensor) -> Tensor:
        return stretched.exp() - self._offset

    @property
    def _offset(self) -> Tensor:
        return torch.where(self.low > 0, self.low / (self.high - self.low), 1)
