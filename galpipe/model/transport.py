"""Mapping another code's galaxies onto the training code's, by the optimal transport between two Gaussians."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Galaxies
from galpipe.nn.jitter import Response

NEIGHBOURS = 0.05  # the share of training catalogs that stand for a new simulation's parameters; five at least
REFERENCE_ROWS = 10_000
PSEUDO_GALAXIES = 20  # the weight of "the codes agree", so that a small table cannot bend the map
HALF = 0.5  # the number of simulations at which half of the stretch is applied


@dataclass(frozen=True)
class Transport:
    """f -> m_old + (f - m_new) A, on the properties' features f.

    Each mean m is linear in the flags, so that the share of exact zeros moves neither a mean nor a covariance.
    With C the covariance within a simulation, the optimal map (Olkin & Pukelsheim 1982) is

        A = C_new^-1/2 (C_new^1/2 C_old C_new^1/2)^1/2 C_new^-1/2
    """

    response: Response
    train: Galaxies  # of the training code, encoded
    properties: int  # the first features

    def encoding_for(self, new: Galaxies) -> Encoding:
        """The training encoding, preceded by the map. `new` has physical values, and NaN for an unknown truth."""
        encoding, count = self.response.encoding, self.properties
        flags = slice(len(encoding.flagged), None)
        old_features, old_groups = self._reference(new)
        new_features = encoding.features(new.x).double()

        # The means, as coefficients of (flags, 1).
        new_design, old_design = (functional.pad(f[:, flags], (0, 1), value=1) for f in (new_features, old_features))
        old_mean = _ridge(old_design, old_features[:, :count], 1e-3)  # (flags + 1, properties)
        new_mean = old_mean + _ridge(new_design, new_features[:, :count] - new_design @ old_mean, 1.0)

        old_residuals = _within(old_features[:, :count] - old_design @ old_mean, old_groups)
        new_residuals = _within(new_features[:, :count] - new_design @ new_mean, new.simulation)
        simulations = len(new.simulation.unique())
        share = simulations / (simulations + HALF)
        stretch = torch.eye(count).double().lerp(optimal_map(new_residuals, old_residuals), share)

        # features -> features @ matrix + offset, which the encoding's own affine map absorbs.
        shift = old_mean - new_mean @ stretch
        matrix = torch.eye(new_features.shape[1]).double()
        matrix[:count, :count], matrix[flags, :count] = stretch, shift[:-1]
        offset = functional.pad(shift[-1], (0, len(matrix) - count))
        centre = torch.linalg.solve(matrix.T, encoding.centre - offset)
        return replace(encoding, centre=centre.float(), matrix=matrix.float() @ encoding.matrix)

    def _reference(self, new: Galaxies) -> tuple[Tensor, Tensor]:
        """Features of the nearest training galaxies, moved to each new simulation's parameters; and their groups."""
        response, train, encoding = self.response, self.train, self.response.encoding
        catalogs, catalog = train.catalog.unique(return_inverse=True)
        first_rows = torch.searchsorted(train.catalog, catalogs)
        old = response.parameters(train.x[first_rows], train.y[first_rows])  # (catalogs, parameters)
        old_redshift = encoding.decode(train.x[first_rows])[:, response.held]
        generator, parts, groups = torch.Generator().manual_seed(0), [], []
        for number in new.simulation.unique():
            simulation = new[new.simulation == number]
            features = encoding.features(simulation.x[:1])
            p = torch.cat([features[:, response.given], response.prior.stretch(simulation.y[:1])], dim=1)
            steps = (p - old).nan_to_num(0)
            distances = (steps / response.spread.clamp(min=1e-6)).square().sum(1)
            distances += 1e6 * (features[:, response.held] - old_redshift).abs().sum(1)  # no other will do
            nearest = distances.argsort()[: max(5, round(NEIGHBOURS * len(old)))]
            rows = torch.isin(catalog, nearest).nonzero()[:, 0]
            draws = 1 + REFERENCE_ROWS * len(simulation) // len(new)
            rows = rows[torch.randint(len(rows), (draws,), generator=generator)]
            parts.append(response.move(train.x[rows], old[catalog[rows]], steps[catalog[rows]]))
            groups.append(catalog[rows] + number * len(old))
        return encoding.decode(torch.cat(parts)).double(), torch.cat(groups)


def optimal_map(new: Tensor, old: Tensor) -> Tensor:
    """A, from two sets of residuals. Distances are counted in each property's own scatter."""
    scale = old.std(0).clamp(min=1e-3)
    new, old = new / scale, old / scale
    old_covariance = old.T @ old / len(old) + 1e-4 * torch.eye(len(scale))
    new_covariance = (new.T @ new + PSEUDO_GALAXIES * old_covariance) / (len(new) + PSEUDO_GALAXIES)
    root, inverse_root = _power(new_covariance, 0.5), _power(new_covariance, -0.5)
    return inverse_root @ _power(root @ old_covariance @ root, 0.5) @ inverse_root / scale[:, None] * scale


def _ridge(design: Tensor, values: Tensor, weight: float) -> Tensor:
    """Least squares with a penalty on all but the last column, the constant."""
    penalty = torch.diag(torch.tensor([weight] * (design.shape[1] - 1) + [0.0]))
    return torch.linalg.solve(design.T @ design + penalty, design.T @ values)


def _within(residuals: Tensor, group: Tensor) -> Tensor:
    """Less the mean of each one's group."""
    groups, group = group.unique(return_inverse=True)
    sums = residuals.new_zeros(len(groups), residuals.shape[1]).index_add_(0, group, residuals)
    return residuals - (sums / group.bincount()[:, None])[group]


def _power(matrix: Tensor, exponent: float) -> Tensor:
    values, axes = torch.linalg.eigh(matrix)
    return axes * values.clamp(min=1e-12) ** exponent @ axes.T
