"""The parameters' ranges."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

GAPS = 5  # between neighbouring simulations: how far a prior's end may lie past the outermost one


@dataclass(frozen=True)
class Prior:
    """Each parameter's range, which maps it to [0, 1]. Networks and posteriors know only these scaled values."""

    low: Tensor
    high: Tensor

    def rounded(self, simulations: int) -> Self:
        """Out to the roundest numbers within reach. A suite is drawn between such, and a posterior is zero outside.

        >>> Prior(torch.tensor([0.1004]), torch.tensor([0.4987])).rounded(800)
        Prior(low=tensor([0.1000]), high=tensor([0.5000]))
        """
        lows, highs = [], []
        for low, high in zip(self.low.tolist(), self.high.tolist(), strict=True):
            reach = min(0.1, GAPS / simulations) * (high - low)
            lows.append(-_round_up(-low, min(reach, low / 2) if low > 0 else reach))
            highs.append(_round_up(high, reach))
        return type(self)(torch.tensor(lows), torch.tensor(highs))

    @property
    def width(self) -> Tensor:
        return self.high - self.low

    def scale(self, parameters: Tensor) -> Tensor:
        return (parameters - self.low) / self.width

    def restore(self, scaled: Tensor) -> Tensor:
        return self.low + self.width * scaled

    def stretch(self, scaled: Tensor) -> Tensor:
        """The logarithm of a positive parameter, in which galaxies respond more nearly linearly."""
        return (scaled.clamp(0, 1) + self.offset).log()

    def unstretch(self, stretched: Tensor) -> Tensor:
        return stretched.exp() - self.offset

    @property
    def offset(self) -> Tensor:
        return torch.where(self.low > 0, self.low / self.width, 1)


def _round_up(value: float, reach: float) -> float:
    """To the coarsest decimal place that moves it no further than `reach`."""
    step = 10.0 ** math.ceil(math.log10(reach) + 1)
    while (rounded := math.ceil(value / step - 1e-5) * step) > value + reach:  # float32's 0.1 counts as 0.1
        step /= 10
    return rounded
