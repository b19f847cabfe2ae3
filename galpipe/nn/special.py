"""Special functions. torch's own are several times slower on a CPU, where they are not vectorised."""

import torch
from torch import Tensor
from torch.nn import functional

EDGE = 1e-6  # shares are kept this far from 0 and 1


def tanh(x: Tensor) -> Tensor:
    return 2 * (2 * x).sigmoid() - 1


def ndtr(z: Tensor) -> Tensor:
    """The share of a standard normal distribution that lies below z."""
    return 0.5 * (-(0.5**0.5) * z).erfc()


def ndtri(share: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return 2**0.5 * functional.hardtanh(2 * share - 1, 2 * EDGE - 1, 1 - 2 * EDGE).erfinv()


def sinh(x: Tensor) -> Tensor:
    rising = x.exp()
    return 0.5 * (rising - rising.reciprocal())


def asinh(x: Tensor) -> Tensor:
    sign = torch.ones_like(x).copysign_(x.detach())  # never zero, which would lose the gradient there
    return sign * (sign * x + (x * x + 1).sqrt()).log()
