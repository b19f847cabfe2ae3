"""One of a model's two answers: an ensemble of networks, with what calibrates it for galaxies and for catalogs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from galpipe.model.combine.calibration import allowance_for_few
from galpipe.model.combine.combination import Combination, Strictness
from galpipe.model.combine.mocks import Mocks
from galpipe.model.combine.pool import Pool, Pooled
from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Galaxies, withheld
from galpipe.nn.network import Members, Network, Pass
from galpipe.nn.posterior import Gaussian, Posterior, Transformed
from galpipe.nn.prior import Prior
from galpipe.nn.skewed import Skewed

CALIBRATION_ROWS = 50_000
SLACK_ROWS, SLACK_DRAWS, SLACK_STEPS = 2500, 200, 3
SLACK_RANGE = (0.75, 1.5)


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
    slack: Tensor  # on a galaxy's scatter across the degeneracies between its parameters
    combination: Combination
    pooled: Tensor  # a `Pooled`
    anchored: Tensor  # whether a catalog of one galaxy gets just that galaxy's answer

    @classmethod
    def fit(
        cls,
        network: Network,
        encoding: Encoding,
        prior: Prior,
        galaxies: tuple[Galaxies, Galaxies],
        strictness: Strictness,
        pooled: Pooled,
    ) -> Self:
        """Fit the combination to catalogs drawn from these encoded training and validation `galaxies`."""
        gather = partial(Pool.gather, lambda x: Pool.of_each(x, network, prior, pooled))
        mocks = Mocks.draw(*galaxies, network.members, gather)
        combination, ones = Combination.fit(mocks, prior, strictness), torch.ones_like(prior.low)
        return cls(
            encoding,
            prior,
            network,
            error_factor=ones,
            shared_error=0 * ones,
            slack=torch.tensor(1.0),
            combination=combination,
            pooled=torch.tensor(int(pooled)),
            anchored=torch.tensor(True),
        )

    def recalibrated(self, train: Galaxies, valid: Galaxies, least: float) -> Self:
        """With error bars scaled, by `least` or more, until chi2 = 1 on simulations that were left out.

        chi2 = (one member's, on all that it never saw) * (the ensemble's over one member's, on validation simulations)

        A mixture of calibrated members is a little too wide. Only many simulations can show that it may be narrowed.
        """
        every = 1 + (len(train) + len(valid)) // CALIBRATION_ROWS
        unseen = withheld(train.simulation, self.network.members)[:, ::every]  # (members, galaxies)
        left_out, valid = train[::every][unseen.any(0)], valid[::every]
        on_left_out, on_valid = self.network.each(left_out.x), self.network.each(valid.x)

        alone = squared_pulls(on_valid, valid.y).mean(0)  # (galaxies, parameters)
        of_one_member = torch.cat([squared_pulls(on_left_out, left_out.y)[unseen[:, unseen.any(0)]], alone]).mean(0)
        chi2 = of_one_member * squared_pulls(on_valid.mixed(), valid.y).mean(0) / alone.mean(0)
        simulations = len(left_out.simulation.unique()) + len(valid.simulation.unique())
        cautious = (chi2 * allowance_for_few(simulations)).clamp(least**2, 1)
        answer = replace(self, error_factor=chi2.maximum(cautious).sqrt())
        for _ in range(SLACK_STEPS if self.network.is_joint and len(chi2) > 1 else 0):
            excess = answer._excess_across_degeneracy(valid.thinned(SLACK_ROWS))
            answer = replace(answer, slack=(answer.slack * excess).clamp(*SLACK_RANGE))
        return answer

    def _excess_across_degeneracy(self, valid: Galaxies) -> Tensor:
        """How much wider the 68% interval of each galaxy's best-measured combination would have to be to hold."""
        outputs = self.network.all_outputs(valid.x)
        draws = self.prior.stretch(self.members(outputs).mixed().sample(SLACK_DRAWS, torch.Generator().manual_seed(0)))
        standard = (draws - self.prior.stretch(valid.y)) / draws.std(0)  # (draws, galaxies, parameters)
        centred = standard - standard.mean(0)
        narrowest = torch.linalg.eigh(torch.einsum("dgi,dgj->gij", centred, centred)).eigenvectors[..., 0]
        ranks = ((standard * narrowest).sum(-1) < 0).float().mean(0)
        return torch.special.ndtri(ranks.clamp(0.001, 0.999)).abs().quantile(0.6827)

    def members(self, outputs: Tensor) -> Members:
        """Each member's calibrated posterior."""
        members = self.network.head(outputs).widened(self.error_factor, self.shared_error)
        return members.loosened(self.slack) if isinstance(members, Skewed) and self.slack != 1 else members

    def through(self, values: Tensor, members: int | None = None) -> Pass:
        """A chunk of galaxies, by their physical values, through the networks."""
        return self.network.through(self.encoding(values), members)

    def gather(self, values: Tensor, catalog: Tensor, catalogs: int) -> Pool:
        return Pool.gather(partial(self._pool_each, Pooled(int(self.pooled)), None), values, catalog, catalogs)

    def gather_for_tests(self, values: Tensor, catalog: Tensor, catalogs: int) -> Pool:
        """Only what `test` needs. The members agree on how much galaxies disagree, so one is enough."""
        return Pool.gather(partial(self._pool_each, Pooled.MEANS, 1), values, catalog, catalogs)

    def _pool_each(self, pooled: Pooled, members: int | None, values: Tensor) -> Pool:
        return Pool.of_each(self.encoding(values), self.network, self.prior, pooled, members)

    def test(self, pool: Pool) -> Verdict:
        return Verdict(self.combination.population(pool), self.combination.dispersion(pool, self.prior))

    def cautious(self, pool: Pool) -> Gaussian:
        """For a catalog that the combination does not hold for: no narrower than one galaxy's."""
        return pool.cautious.widened(self.error_factor)

    def combine(self, pool: Pool, passed: Tensor, otherwise: Gaussian) -> Transformed:
        """The combination for the catalogs that `passed`, and `otherwise` for the rest."""
        trusted = passed[:, None] & self.combination.calibrated
        combined = self.combination(pool, self.prior).where(trusted, otherwise)
        # The mixture of the galaxies' own posteriors is right for one galaxy, and gives way as 1 / N^2.
        single, share = pool.mixture.widened(self.error_factor), self.anchored / pool.count**2
        blend = Gaussian(combined.mean.lerp(single.mean, share), combined.std.lerp(single.std, share))
        blend = blend.widened(1, self.shared_error)

        alone = self.members(pool.outputs.transpose(0, 1).float())
        if isinstance(alone, Gaussian):
            return blend
        several = Skewed.matching(blend, self.combination.correlations_of(pool), self.prior.offset)
        return alone.where(pool.count == 1, several).mixed()


def squared_pulls(posterior: Posterior, truth: Tensor) -> Tensor:
    """((mean - truth) / sigma)^2, whose average over galaxies is chi2."""
    return ((posterior.mean.clamp(0, 1) - truth) / posterior.std).square()
