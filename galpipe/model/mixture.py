"""A Gaussian mixture over encoded galaxies, fitted by stepwise expectation-maximisation (Cappe & Moulines 2009)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

COMPONENTS = 64
GALAXIES_PER_COMPONENT = 500  # at least
ITERATIONS = 30
BATCH = 20_000
MEMORY = 0.3  # the share of the moments that is kept from earlier batches
MIN_VARIANCE = 0.02  # flags are exactly 0 or 1, and would otherwise collapse a component


@dataclass(frozen=True)
class Mixture:
    """p(x) = sum_k w_k N(x | m_k, P_k^-1)."""

    log_weights: Tensor  # (components,)
    means: Tensor  # (components, features)
    precisions: Tensor  # (components, features, features)

    @classmethod
    def fit(cls, x: Tensor) -> Self:
        """`x` has shape (galaxies, features)."""
        generator = torch.Generator().manual_seed(0)

        def draw(count: int) -> Tensor:
            return x[torch.randint(len(x), (count,), generator=generator)]

        components, features = max(1, min(COMPONENTS, len(x) // GALAXIES_PER_COMPONENT)), x.shape[1]
        mixture = cls(torch.zeros(components), draw(components), torch.eye(features).expand(components, -1, -1))
        moments = torch.zeros(components, features + 1, features + 1, dtype=torch.float64)
        for _ in range(ITERATIONS):
            moments = MEMORY * moments + (1 - MEMORY) * mixture._expected_moments(draw(min(BATCH, len(x))))
            mixture = cls._from_moments(moments)
        return mixture

    def _expected_moments(self, x: Tensor) -> Tensor:
        """The E step: S_k = sum_i r_ik (x_i, 1) (x_i, 1)^T, where r_ik is component k's share of galaxy i."""
        products = _products(x)  # (pairs, galaxies)
        shares = (self._coefficients @ products).softmax(0)  # (components, galaxies)
        size = x.shape[1] + 1
        rows, columns = torch.triu_indices(size, size)
        moments = torch.empty(len(shares), size, size)
        moments[:, rows, columns] = moments[:, columns, rows] = shares @ products.T
        return moments

    @classmethod
    def _from_moments(cls, moments: Tensor) -> Self:
        """The M step. One imaginary galaxy keeps the covariance of an empty component defined."""
        identity = torch.eye(moments.shape[1] - 1)
        counts = moments[:, -1:, -1:] + 1e-6  # (components, 1, 1)
        means = moments[:, :-1, -1:] / counts  # (components, features, 1)
        scatter = moments[:, :-1, :-1] - counts * means * means.mT
        covariances = (scatter + 0.1 * identity) / (counts + 1) + MIN_VARIANCE * identity
        log_weights = (counts / counts.sum()).log().flatten()
        return cls(log_weights.float(), means[..., 0].float(), covariances.inverse().float())

    def log_components(self, x: Tensor) -> Tensor:
        """log w_k N_k(x), up to one constant, with shape (components, galaxies)."""
        return self._coefficients @ _products(x)

    def surprise(self, x: Tensor) -> Tensor:
        """-log p(x), shifted so that it cannot fall below 1."""
        components = self.log_components(x)
        best = components.amax(0)
        # Far components add nothing, and would send exp down its slow path.
        relative = components.sub_(best).clamp_(min=-30).exp_()
        return 1 - best - relative.sum(0).log_()

    @cached_property
    def _coefficients(self) -> Tensor:
        """A log Gaussian is linear in `_products`, so all components cost one matrix product.

        log w N = -x^T P x / 2 + (P m)^T x + (log w + log det P / 2 - m^T P m / 2)
        """
        precisions, means = self.precisions.double(), self.means.double()[..., None]
        linear = precisions @ means  # (components, features, 1)
        peaks = self.log_weights + 0.5 * precisions.logdet()
        constant = peaks - peaks.logsumexp(0) - 0.5 * (means * linear).sum((1, 2))

        # The upper triangle counts each pair of different features once, and so lacks the half on its diagonal only.
        form = functional.pad(-precisions, (0, 1, 0, 1))
        form.diagonal(dim1=1, dim2=2).mul_(0.5)
        form[:, :-1, -1:] = linear
        form[:, -1, -1] = constant
        rows, columns = torch.triu_indices(*form.shape[1:])
        return form[:, rows, columns].float()


def _products(x: Tensor) -> Tensor:
    """The products of all pairs from (x, 1), with shape (pairs, galaxies)."""
    terms = functional.pad(x, (0, 1), value=1).T.contiguous()
    products = terms.new_empty(len(terms) * (len(terms) + 1) // 2, len(x))
    for index, rows in enumerate(products.split(list(range(len(terms), 0, -1)))):
        torch.mul(terms[index], terms[index:], out=rows)
    return products
