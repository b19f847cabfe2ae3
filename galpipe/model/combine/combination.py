"""One answer for a whole catalog, whose galaxies share their feedback and their volume."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from galpipe.model.combine.calibration import (
    KNOTS,
    DispersionTest,
    PopulationTest,
    Variance,
    fit_correlations,
    fit_error_bar,
    knot_weights,
    variance_terms,
)
from galpipe.model.combine.estimator import LinearEstimator
from galpipe.model.combine.mocks import Mocks
from galpipe.model.combine.pool import Pool
from galpipe.nn.posterior import Gaussian
from galpipe.nn.prior import Prior

MIN_UNSEEN = 10  # simulations; fewer cannot calibrate an error bar


class Strictness(NamedTuple):
    typical: float  # the share of mock catalogs that pass the test of their population
    unmixed: float  # and that of their dispersion
    least_excess: float  # a catalog with under this many times the expected dispersion always passes


@dataclass(frozen=True)
class Combination:
    estimator: LinearEstimator
    variance: Variance
    correlations: Tensor  # (knots, parameters, parameters)
    population: PopulationTest
    dispersion: DispersionTest
    unseen_simulations: Tensor

    @classmethod
    def fit(cls, mocks: Mocks, prior: Prior, strictness: Strictness) -> Self:
        estimator = LinearEstimator.fit(mocks, prior)
        estimates = estimator(mocks.subsamples, prior)
        variance = fit_error_bar(mocks, estimates, prior)
        correlations = fit_correlations(mocks, estimates, variance, prior)
        population = PopulationTest.fit(mocks, strictness.typical)
        dispersion = DispersionTest.fit(mocks, prior, strictness.unmixed, strictness.least_excess)
        return cls(estimator, variance, correlations, population, dispersion, torch.tensor(mocks.unseen_simulations))

    def __call__(self, pool: Pool, prior: Prior) -> Gaussian:
        """It holds only for a catalog that passes both tests, and only if the combination is `calibrated`."""
        mean = self.estimator(pool, prior).mean(0)
        return Gaussian(mean, self.variance(variance_terms(pool, mean, prior)).sqrt())

    def correlations_of(self, pool: Pool) -> Tensor:
        """(catalogs, parameters, parameters)"""
        return torch.einsum("ck,kij->cij", knot_weights(pool.count.clamp(min=1)), self.correlations)

    def loosened(self, variance: Tensor, tests: float) -> Self:
        """For galaxies with `variance` times the mocks', and catalogs with up to `tests` times what passes."""
        factors = variance.double()[:, None]
        return replace(
            self,
            variance=self.variance.scaled(factors ** (1 / (1 + (KNOTS - 1) / 10))),  # it averages away
            population=replace(self.population, thresholds=self.population.thresholds + math.log(tests)),
            dispersion=replace(self.dispersion, expected=self.dispersion.expected.scaled(factors * tests)),
        )

    @property
    def calibrated(self) -> bool:
        return bool(self.unseen_simulations >= MIN_UNSEEN)
