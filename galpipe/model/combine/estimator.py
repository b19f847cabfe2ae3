"""One answer for a whole catalog, whose galaxies share their feedback and their box."""

from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from galpipe.model.combine.pool import Pool, Scatter, shares
from galpipe.model.examples import FOLDS, Examples, withheld
from galpipe.nn.encoding import Prior
from galpipe.nn.network import Network

DOUBLINGS = 11  # catalogs of 1, 2, 4, ... 2,048 galaxies are drawn from each simulation
KNOTS = torch.tensor([1.0, 3, 10, 30, 100, 300, 1000], dtype=torch.float64)
TYPICAL = 0.98  # the share of training and validation catalogs that count as in distribution
WITHIN_ROWS = 25_000
MIN_UNSEEN = 10  # simulations; fewer cannot calibrate an error bar


@dataclass(frozen=True)
class Combination:
    """Each member's best linear estimate from its pooled embedding, with an error bar learnt on unseen simulations.

    A catalog's size sets only how noisy its averages are taken to be, and so is never a sign of a parameter.
    """

    evidence: Scatter
    intercept: Tensor
    slopes: Tensor  # the covariance of the projected evidence with the stretched parameters
    calibration: Tensor  # from `_cues` to log variance
    population: Scatter
    thresholds: Tensor  # of the population's distance, at each knot
    unseen_simulations: Tensor

    @classmethod
    def fit(cls, network: Network, examples: Examples) -> Self:
        train, valid, prior = examples.train, examples.valid, examples.prior
        x, box = torch.cat([train.x, valid.x]), torch.cat([train.box, valid.box + train.box[-1] + 1])
        numbers = torch.arange(int(box[-1]) + 1)
        truth = torch.cat([train.y, valid.y])[torch.searchsorted(box, numbers)].double()
        trained = numbers <= train.box[-1]
        unseen = torch.ones(network.members, len(numbers), dtype=torch.bool)
        unseen[:, trained] = withheld(numbers[trained], network.members)

        catalogs, source = _draw_catalogs(network, prior, x, box)
        whole = catalogs.map(lambda sums: sums[: len(numbers)])
        rows = torch.arange(0, len(train.x), 1 + len(train.x) // WITHIN_ROWS)
        each = Pool.gather(network.passes(x[rows]), prior, torch.arange(len(rows)), len(rows))
        pull = (each.weight / (whole.weight / whole.count[..., None])[box[rows]]).transpose(0, 1)
        share = shares(whole.count, ~unseen)
        evidence = Scatter.fit(
            whole.mean_evidence, share, pull * (each.mean_evidence - whole.mean_evidence[:, box[rows]])
        )
        intercept = (share * prior.stretch(truth)).sum(1, keepdim=True)
        slopes = evidence.project(whole.mean_evidence).mT @ (share * (prior.stretch(truth) - intercept))
        departures = each.mean_population - whole.mean_population[:, box[rows]]
        population = Scatter.fit(whole.mean_population, shares(whole.count, trained[None]), departures)
        fitted = cls(evidence, intercept, slopes, torch.empty(0), population, torch.empty(0), unseen.any(0).sum())

        means, held = fitted._member_means(catalogs, prior), unseen[:, source]
        cues = _cues(catalogs, means.mean(0), prior).expand(len(means), -1, -1, -1)
        calibration = _fit_log_variance(cues[held], (means - truth[source])[held].square())
        errors = (means - truth[source]) / (0.5 * (cues[0] * calibration).sum(-1)).exp()
        calibration[:, -len(KNOTS) :] += _ensemble_gain(errors[:, held.all(0)], catalogs.count[held.all(0)])
        # An odd simulation bends a fit towards itself, so each one's distance comes from a fit without it.
        others = shares(whole.count, trained & (numbers % FOLDS != torch.arange(FOLDS)[:, None]))
        distances = Scatter.fit(whole.mean_population, others, departures).distance(
            catalogs.mean_population, catalogs.count
        )
        distances = distances[source % FOLDS, torch.arange(len(source))]
        thresholds = torch.stack([_quantile(distances, near + 1e-9, TYPICAL) for near in _nearness(catalogs.count).T])
        return replace(fitted, calibration=calibration, thresholds=thresholds)

    def __call__(self, pool: Pool, prior: Prior) -> tuple[Tensor, Tensor, Tensor]:
        """Each catalog's scaled mean and standard deviation, and whether it is like the training population.

        One that is not gets the paper's Eq. 9, with an error bar wider than one galaxy's.
        """
        mean = self._member_means(pool, prior).mean(0)
        std = (0.5 * (_cues(pool, mean, prior) * self.calibration).sum(-1)).exp()
        typical = (
            self.population.distance(pool.mean_population, pool.count)[0] <= _nearness(pool.count) @ self.thresholds
        )
        plain_mean, plain_square, plain_std = (pool.moments.mean(1) / pool.count[..., None]).unbind(1)
        wide_std = (plain_std.square() + plain_square - plain_mean.square()).sqrt()
        trusted = typical[:, None] & self.calibrated
        return torch.where(trusted, mean, plain_mean), torch.where(trusted, std, wide_std), typical

    @property
    def calibrated(self) -> bool:
        return bool(self.unseen_simulations >= MIN_UNSEEN)

    def _member_means(self, pool: Pool, prior: Prior) -> Tensor:
        signal = self.evidence.project(pool.mean_evidence) / self.evidence.variance(pool.count)
        return prior.unstretch(self.intercept + signal @ self.slopes).clamp(0, 1)


def _draw_catalogs(network: Network, prior: Prior, x: Tensor, box: Tensor) -> tuple[Pool, Tensor]:
    """Random catalogs of every size, and the simulation of each. The first ones are the simulations, whole.

    Each simulation is dealt into hands of 1, 1, 2, 4, ... galaxies. Hands and their running totals are both
    catalogs, so a galaxy passes through the network once.
    """
    boxes, hands = int(box[-1]) + 1, DOUBLINGS + 1
    order = (box + torch.rand(len(box), dtype=torch.float64, generator=torch.Generator().manual_seed(0))).argsort()
    place = torch.arange(len(box)) - torch.searchsorted(box, box)
    hand = torch.bucketize(place, 2 ** torch.arange(hands), right=True)
    dealt = hand < hands
    pool = Pool.gather(network.passes(x[order[dealt]]), prior, (hand * boxes + box)[dealt], hands * boxes)
    filled = pool.count[:, 0] > 0

    def catalogs(sums: Tensor) -> Tensor:
        totals = sums.unflatten(0, (hands, boxes)).cumsum(0)
        return torch.cat([totals[-1], totals.flatten(0, 1)[filled], sums[boxes:][filled[boxes:]]])

    source = torch.arange(hands * boxes) % boxes
    return pool.map(catalogs), torch.cat([source[:boxes], source[filled], source[boxes:][filled[boxes:]]])


def _nearness(count: Tensor) -> Tensor:
    """The weights that interpolate between the knots in log N."""
    knots = KNOTS.log()
    position = ((count.log() - knots[:-1]) / knots.diff()).clamp(0, 1).sum(1, keepdim=True)
    return (1 - (position - torch.arange(len(knots))).abs()).clamp(min=0)


def _cues(pool: Pool, mean: Tensor, prior: Prior) -> Tensor:
    """What the error bar may depend on, with shape (catalogs, parameters, cues): size, galaxies' errors, the mean."""
    log_std = (pool.moments[:, :, 2].mean(1) / pool.count).log()
    nearness = _nearness(pool.count)[:, None].expand(-1, mean.shape[1], -1)
    signs = torch.stack([torch.ones_like(mean), log_std, prior.stretch(mean)], dim=-1)
    return torch.cat([signs, signs / pool.count[..., None].sqrt(), nearness], dim=-1)


def _fit_log_variance(cues: Tensor, squared_errors: Tensor) -> Tensor:
    """Gaussian maximum likelihood for each parameter, by Fisher scoring with a weak pull towards zero."""
    cues, squared_errors = cues.transpose(0, 1), squared_errors.T[..., None]
    penalty = torch.eye(cues.shape[2], dtype=cues.dtype)
    penalty[0, 0] = 0
    information = cues.mT @ cues + penalty
    coefficients = torch.zeros_like(information[..., :1])
    for _ in range(100):
        excess = squared_errors / (cues @ coefficients).exp() - 1
        step = torch.linalg.solve(information, cues.mT @ excess - penalty @ coefficients)
        coefficients += step / (cues @ step).abs().amax(1, keepdim=True).clamp(min=1)
    return coefficients[..., 0]


def _ensemble_gain(errors: Tensor, count: Tensor) -> Tensor:
    """At each knot, the log of the members' mean's variance over one member's, where none of them has trained."""
    together, alone = errors.mean(0).square().T @ _nearness(count), errors.square().mean(0).T @ _nearness(count)
    return ((together + 1) / (alone + 1)).log()


def _quantile(values: Tensor, weights: Tensor, share: float) -> Tensor:
    values, order = values.sort()
    return values[torch.searchsorted(weights[order].cumsum(0), share * weights.sum())]
