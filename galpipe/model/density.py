"""A Gaussian mixture over encoded galaxies, fitted by expectation-maximisation on mini-batches."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

COMPONENTS = 64
ITERATIONS = 30
BATCH = 20_000
MIN_VARIANCE = 0.02  # flags are exactly 0 or 1, and would otherwise collapse a component


@dataclass(frozen=True)
class Density:
    log_weights: Tensor
    means: Tensor
    precisions: Tensor

    @classmethod
    def fit(cls, x: Tensor) -> Self:
        generator = torch.Generator().manual_seed(0)
        size, identity = x.shape[1], torch.eye(x.shape[1], dtype=torch.float64)

        def draw(count: int) -> Tensor:
            return x[torch.randint(len(x), (count,), generator=generator)]

        components = max(1, min(COMPONENTS, len(x) // 500))
        density = cls(torch.zeros(components), draw(components), identity.float().expand(components, -1, -1))
        moments = torch.zeros(components, size + 1, size + 1, dtype=torch.float64)
        rows, columns = torch.triu_indices(size + 1, size + 1)
        for _ in range(ITERATIONS):
            products = _products(draw(min(BATCH, len(x))))
            shares = (density._coefficients @ products).softmax(0)
            moments[:, rows, columns] = moments[:, columns, rows] = 0.3 * moments[:, rows, columns] + 0.7 * (
                shares @ products.T
            )
            counts = moments[:, -1:, -1:] + 1e-6
            means = moments[:, :-1, -1:] / counts
            scatter = moments[:, :-1, :-1] - counts * means * means.mT + 0.1 * identity
            precisions = (scatter / (counts + 1) + MIN_VARIANCE * identity).inverse()
            density = cls((counts / counts.sum()).log().flatten().float(), means[..., 0].float(), precisions.float())
        return density

    def log_components(self, x: Tensor) -> Tensor:
        """Each component's log density, up to one constant, with shape (components, galaxies)."""
        return self._coefficients @ _products(x)

    def surprise(self, x: Tensor) -> Tensor:
        """Minus the log density, shifted so that it cannot fall below 1."""
        components = self.log_components(x)
        best = components.amax(0)
        # Far components add nothing, and would send exp down its slow path.
        return 1 - best - (components - best).clamp_(min=-30).exp_().sum(0).log_()

    @cached_property
    def _coefficients(self) -> Tensor:
        """A log Gaussian is linear in `_products`, so all components cost one matrix product."""
        precisions, means = self.precisions.double(), self.means.double()[..., None]
        linear = precisions @ means
        heights = self.log_weights + 0.5 * precisions.logdet()
        form = functional.pad(-precisions, (0, 1, 0, 1))
        form[:, :-1, -1:] = linear
        form[:, -1, -1] = 2 * (heights - heights.logsumexp(0)) - (means * linear).sum((1, 2))
        form.diagonal(dim1=1, dim2=2).mul_(0.5)
        rows, columns = torch.triu_indices(*form.shape[1:])
        return form[:, rows, columns].float()


def _products(x: Tensor) -> Tensor:
    """The products of all pairs from (x, 1), with shape (pairs, galaxies)."""
    terms = functional.pad(x, (0, 1), value=1).T.contiguous()
    return torch.cat([term * terms[index:] for index, term in enumerate(terms)])
