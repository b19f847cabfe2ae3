"""One of a model's two answers: an ensemble of networks, with what calibrates it for galaxies and for catalogs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from galpipe.model.combine.combination import Combination, Strictness
from galpipe.model.combine.mocks import Mocks
from galpipe.model.combine.pool import Pool
from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Galaxies, withheld
from galpipe.nn.network import Network, Pass
from galpipe.nn.posterior import Posterior, Prior

CALIBRATION_ROWS = 50_000


class Verdict(NamedTuple):
    """The two tests of each catalog."""

    typical: Tensor
    unmixed: Tensor

    @property
    def passed(self) -> Tensor:
        return self.typical & self.unmixed


@dataclass(frozen=True)
class Answer:
    """Its posteriors are of the parameters scaled to [0, 1]."""

    encoding: Encoding
    prior: Prior
    network: Network
    error_factor: Tensor  # (parameters,) on a galaxy's sigma
    shared_error: Tensor  # (parameters,) added in quadrature to every sigma: no number of galaxies lessens it
    combination: Combination
    pools_embedding: Tensor  # whether the combination reads the last hidden layer, as well as the galaxies' answers
    anchored: Tensor  # whether a catalog of one galaxy gets just that galaxy's answer

    @classmethod
    def fit(
        cls,
        network: Network,
        encoding: Encoding,
        prior: Prior,
        galaxies: tuple[Galaxies, Galaxies],
        strictness: Strictness,
        pools_embedding: bool,
    ) -> Self:
        """Fit the combination to catalogs drawn from these encoded training and validation `galaxies`."""
        mocks = Mocks.draw(*galaxies, network.members, partial(_gather, network, prior, pools_embedding))
        combination, ones = Combination.fit(mocks, prior, strictness), torch.ones_like(prior.low)
        return cls(
            encoding, prior, network, ones, 0 * ones, combination, torch.tensor(pools_embedding), torch.tensor(True)
        )

    def recalibrated(self, train: Galaxies, valid: Galaxies) -> Self:
        """With error bars widened, if need be, until chi2 = 1 on simulations that were left out.

        chi2 = (one member's, on all that it never saw) * (the ensemble's over one member's, on validation simulations)
        """
        every = 1 + (len(train) + len(valid)) // CALIBRATION_ROWS
        unseen = withheld(train.simulation, self.network.members)[:, ::every]  # (members, galaxies)
        left_out, valid = train[::every][unseen.any(0)], valid[::every]
        on_left_out, on_valid = self._members(left_out.x), self._members(valid.x)

        alone = _chi2(on_valid, valid.y).mean(0)  # (galaxies, parameters)
        of_one_member = torch.cat([_chi2(on_left_out, left_out.y)[unseen[:, unseen.any(0)]], alone]).mean(0)
        gain = _chi2(on_valid.mixed(), valid.y).mean(0) / alone.mean(0)
        return replace(self, error_factor=(of_one_member * gain).sqrt().clamp(min=1))

    def posterior(self, galaxies: Pass) -> Posterior:
        return galaxies.posterior.mixed().widened(self.error_factor, self.shared_error)

    def predict(self, values: Tensor) -> Posterior:
        return self.network.predict(self.encoding(values)).widened(self.error_factor, self.shared_error)

    def gather(self, values: Tensor, catalog: Tensor, catalogs: int) -> Pool:
        return _gather(self.network, self.prior, bool(self.pools_embedding), self.encoding(values), catalog, catalogs)

    def test(self, pool: Pool) -> Verdict:
        return Verdict(self.combination.population(pool), self.combination.dispersion(pool, self.prior))

    def cautious(self, pool: Pool) -> Posterior:
        """For a catalog that the combination does not hold for: no narrower than one galaxy's."""
        return pool.cautious.widened(self.error_factor)

    def combine(self, pool: Pool, passed: Tensor, otherwise: Posterior) -> Posterior:
        """The combination for the catalogs that `passed`, and `otherwise` for the rest."""
        trusted = passed[:, None] & self.combination.calibrated
        combined = self.combination(pool, self.prior).where(trusted, otherwise)
        # The mixture of the galaxies' own posteriors is right for one galaxy, and gives way as 1 / N^2.
        single, share = pool.mixture.widened(self.error_factor), self.anchored / pool.count**2
        blend = Posterior(combined.mean.lerp(single.mean, share), combined.std.lerp(single.std, share))
        return blend.widened(1, self.shared_error)

    def _members(self, x: Tensor) -> Posterior:
        return Posterior.cat(galaxies.posterior for galaxies in self.network.passes(x))


def _gather(network: Network, prior: Prior, with_embedding: bool, x: Tensor, catalog: Tensor, catalogs: int) -> Pool:
    singles = (Pool.of_each(galaxies, prior, with_embedding) for galaxies in network.passes(x))
    return Pool.gather(singles, catalog, catalogs)


def _chi2(posterior: Posterior, truth: Tensor) -> Tensor:
    return ((posterior.mean.clamp(0, 1) - truth) / posterior.std).square()
