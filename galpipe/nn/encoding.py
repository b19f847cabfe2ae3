"""From physical values to what a network takes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from galpipe.nn.recipe import Recipe
from galpipe.nn.threads import in_threads

LIMIT = 8.0  # in standard deviations: a freak value (Rt = 0) stops here rather than hundreds away
COMMON_ZEROS = 1e-3  # the share of zeros above which an input gets a flag
FIT_ROWS = 100_000
ROWS = 8192  # at a time, so that they stay in the cache


@dataclass(frozen=True)
class Encoding:
    """Logarithms, then one affine map.

    The paper writes a zero as 1e-30 and standardises, which squeezes all other values into a sliver. The
    fast recipe writes a zero as the typical value, adds a flag for it, and whitens, since Omega_m shows
    in small departures from tight relations between the properties. NaN, for a value that was not measured,
    is treated as a zero is.
    """

    logarithmic: Tensor  # (inputs,) the others, which may be negative, are taken as they are
    zero_value: Tensor  # (inputs,) the logarithm that stands for a zero
    has_zeros: Tensor  # (inputs,) those that are often exactly zero
    flagged: Tensor  # (inputs,) those that have a flag for it
    centre: Tensor  # (features,) the inputs, and then the flags
    matrix: Tensor  # (features, features)
    low: Tensor  # (inputs,) the range in training, zeros aside
    high: Tensor

    @classmethod
    def fit(cls, values: Tensor, logarithmic: Tensor, recipe: Recipe) -> Self:
        """`values` has shape (galaxies, inputs)."""
        low, high = _ranges(values, logarithmic)
        has_gaps, values = values.amax(0).isnan(), values[:: 1 + len(values) // FIT_ROWS].contiguous()

        has_zeros = ((values == 0) & logarithmic).float().mean(0) > COMMON_ZEROS
        if recipe.flags_zeros:
            flagged, scaled = has_zeros | has_gaps, torch.where(logarithmic, values.log10(), values)
            typical = scaled.masked_fill(_absent(values, logarithmic), torch.nan).nanmean(0)
            zero_value = torch.where(flagged, typical, low.log10()).nan_to_num(0, 0, 0)
        else:
            flagged, zero_value = torch.zeros_like(logarithmic), torch.full_like(high, -30)

        features = _features(values, logarithmic, zero_value, flagged.nonzero()[:, 0]).double()
        centre, spread = features.mean(0), features.std(0, correction=0)
        matrix = torch.diag(torch.where(spread > 1e-6, 1 / spread, 0))
        if recipe.whitens:
            standard = (features - centre) @ matrix
            variances, axes = torch.linalg.eigh(standard.T @ standard / len(standard))
            matrix = matrix @ axes / (variances + 1e-4).sqrt() @ axes.T  # of all whitenings, the nearest to no change
        return cls(logarithmic, zero_value, has_zeros, flagged, centre.float(), matrix.float(), low, high)

    @cached_property
    def flagged_inputs(self) -> Tensor:
        """As numbers, since indexing by a mask would make a GPU wait at every step."""
        return self.flagged.nonzero()[:, 0]

    @cached_property
    def inverse(self) -> Tensor:
        return torch.linalg.pinv(self.matrix.cpu().double()).to(self.matrix)  # a constant feature makes it singular

    @property
    def spread(self) -> Tensor:
        """Each feature's standard deviation in training, which the matrix undoes."""
        return self.inverse.norm(dim=0)

    def features(self, values: Tensor) -> Tensor:
        """Before the affine map: a column for each input, then the flags."""
        return _features(values, self.logarithmic, self.zero_value, self.flagged_inputs)

    def __call__(self, values: Tensor) -> Tensor:
        return (self.features(values).sub_(self.centre) @ self.matrix).clamp_(-LIMIT, LIMIT)

    def of_many(self, values: Tensor) -> Tensor:
        """What a call gives, in chunks and on threads: quicker for a whole suite's galaxies."""
        return torch.cat(list(in_threads(self, values.split(ROWS))))

    def decode(self, x: Tensor) -> Tensor:
        """The features of encoded galaxies."""
        return x @ self.inverse + self.centre

    def is_nonzero(self, x: Tensor) -> Tensor:
        """For each feature of encoded galaxies, 0 if it is an input that is flagged as zero, and otherwise 1."""
        flags = slice(len(self.flagged), None)
        is_set = x @ self.inverse[:, flags] + self.centre[flags] > 0.5
        return torch.ones_like(x).index_copy_(-1, self.flagged_inputs, (~is_set).to(x.dtype))


def _ranges(values: Tensor, logarithmic: Tensor) -> tuple[Tensor, Tensor]:
    """Of the values that are there; 0 to 0 for an input that has none."""

    def ends(chunk: Tensor) -> Tensor:
        present = chunk.masked_fill(_absent(chunk, logarithmic), torch.nan)
        return torch.stack([present.nan_to_num(torch.inf).amin(0), present.nan_to_num(-torch.inf).amax(0)])

    lows, highs = torch.stack(list(in_threads(ends, values.split(ROWS))), dim=1)
    return lows.amin(0).nan_to_num(0, 0, 0), highs.amax(0).nan_to_num(0, 0, 0)


def _absent(values: Tensor, logarithmic: Tensor) -> Tensor:
    return ((values == 0) & logarithmic) | values.isnan()


def _features(values: Tensor, logarithmic: Tensor, zero_value: Tensor, flagged_inputs: Tensor) -> Tensor:
    absent = _absent(values, logarithmic)
    logs = values.nan_to_num().clamp_(min=1e-30).log10_()  # which keeps zeros off the logarithm's slow path
    scaled = torch.where(absent, zero_value, torch.where(logarithmic, logs, values))
    return torch.cat([scaled, absent.index_select(-1, flagged_inputs)], dim=-1)
