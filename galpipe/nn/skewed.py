"""A joint posterior that stays inside the prior, and can be skewed."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from galpipe.nn.posterior import LOG_ROOT_TWO_PI, MIN_STD, Gaussian
from galpipe.nn.special import asinh, ndtr, ndtri, sinh, tanh
from galpipe.nn.threads import cached_property

MAX_SCALE = 2.0  # of the prior's width; by then the density is flat
REACH = 1.5  # scales: how far outside the prior the uncut median may lie, which keeps float32 sound
TAIL_RANGE = 0.45  # the tail weight lies within this of 1
UNIFORM_STD = 12**-0.5
CUT_AT_PEAK = 0.6  # the share of its sigma that a Gaussian then keeps
MATCHING_STEPS = 40
BISECTIONS = 14


def _gauss_hermite(count: int) -> tuple[Tensor, Tensor]:
    """Nodes, as shares of a normal distribution, and their weights (Golub & Welsch 1969)."""
    nodes, vectors = torch.linalg.eigh(torch.arange(1, count).double().sqrt().diag(-1))
    return torch.special.ndtr(nodes).float(), vectors[0].square().float()


SHARES, WEIGHTS = _gauss_hermite(9)


@dataclass(frozen=True)
class Skewed:
    """Each marginal is a sinh-arcsinh (Jones & Pewsey 2009) in v, the parameter's logarithm scaled to [0, 1]:

        z = sinh(tail (asinh((v - median) / scale + sinh skew) - skew))

    is standard normal, cut off at the prior's ends. A Gaussian copula joins the marginals. A mixture or a flow would
    be more flexible, and would spend that on learning the simulations by heart.
    """

    median: Tensor  # these four: (..., galaxies, parameters)
    scale: Tensor
    skew: Tensor
    tail: Tensor
    cholesky: Tensor  # of the copula's correlations: (..., galaxies, parameters, parameters)
    offset: Tensor  # the prior's: (parameters,)

    @staticmethod
    def outputs(parameters: int) -> int:
        return 4 * parameters + parameters * (parameters - 1) // 2

    @classmethod
    def from_outputs(cls, outputs: Tensor, offset: Tensor, flexibility: Tensor) -> Self:
        """`flexibility` runs from 0, for a cut log-normal, to 1."""
        count = len(offset)
        sizes = [count] * 4 + [outputs.shape[-1] - 4 * count]
        centre, spread, skew, tail, pairs = outputs.mT.split(sizes, dim=-2)  # galaxies last
        scale = MIN_STD + MAX_SCALE * (spread - 2.5).sigmoid()
        furthest = 0.5 + REACH * scale  # from the middle of the prior
        median = 0.5 + furthest * functional.hardtanh(0.3 * centre / furthest)
        tail = 1 + flexibility * TAIL_RANGE * tanh(tail)
        return cls(median.mT, scale.mT, (flexibility * tanh(skew)).mT, tail.mT, _cholesky(pairs, count), offset)

    @classmethod
    def matching(cls, moments: Gaussian, correlations: Tensor, offset: Tensor) -> Self:
        """The cut log-normal with these moments, or with the nearest that the prior's ends allow."""
        # A mean cannot be much nearer to an end than one sigma. Both give way, as when a Gaussian is cut at its peak.
        allowed = UNIFORM_STD * (math.pi * moments.mean.clamp(0, 1)).sin()
        std = allowed.clamp(CUT_AT_PEAK * moments.std, moments.std).float().clamp(max=0.995 * UNIFORM_STD)
        margin = (std / UNIFORM_STD).asin() / math.pi
        mean = moments.mean.float().clamp(margin, 1 - margin)
        found = cls(
            mean,
            std,
            torch.zeros_like(mean),
            torch.ones_like(mean),
            torch.linalg.cholesky(correlations).float(),
            offset,
        )
        slope = found._slope(mean)
        found = replace(found, median=found._to_log(mean), scale=std * slope)
        for _ in range(MATCHING_STEPS):
            scale = (found.scale * std / found.std).clamp(max=MAX_SCALE)
            response = (found.scale / (found.std * slope)).clamp(min=1)  # the cut holds the mean back
            median = found.median + response * slope * (mean - found.mean)
            found = replace(found, median=median.clamp(-REACH * scale, 1 + REACH * scale), scale=scale)
        return found

    @property
    def mean(self) -> Tensor:
        return self.moments.mean

    @property
    def std(self) -> Tensor:
        return self.moments.std

    @cached_property
    def moments(self) -> Gaussian:
        """By quadrature over the quantiles."""
        shares, weights = (nodes.to(self.median).view(-1, *[1] * self.median.ndim) for nodes in (SHARES, WEIGHTS))
        values = self.quantile(shares)
        mean = (weights * values).sum(0)
        return Gaussian(mean, (weights * (values - mean).square()).sum(0).sqrt())

    def log_prob(self, parameters: Tensor) -> Tensor:
        """A value outside the prior counts as at its end."""
        marginals = (part.mT for part in (self.median, self.scale, self.skew, self.tail))
        galaxies_last = Skewed(*marginals, self.cholesky.movedim(-3, -1), self.offset[:, None])  # type: ignore[call-arg]
        return galaxies_last._log_prob(parameters.mT.contiguous().clamp(0, 1))

    def _log_prob(self, parameters: Tensor) -> Tensor:
        """Here every tensor's last axis is the galaxies', along which a CPU can vectorise."""
        x, z = self._to_normal(self._to_log(parameters))
        below, inside = self._cut
        slope = self.tail * ((1 + z * z) / (1 + x * x)).sqrt() / self.scale * self._slope(parameters)  # dz / dtheta
        marginals = ((slope / inside).log() - 0.5 * z * z - LOG_ROOT_TWO_PI).sum(-2)
        if len(self.offset) == 1:
            return marginals
        return marginals + _log_copula(ndtri((ndtr(z) - below) / inside), self.cholesky)

    def cdf(self, parameters: Tensor) -> Tensor:
        below, inside = self._cut
        return (ndtr(self._to_normal(self._to_log(parameters))[1]) - below) / inside

    def quantile(self, share: Tensor | float) -> Tensor:
        below, inside = self._cut
        x = sinh(asinh(ndtri(below + share * inside)) / self.tail + self.skew)
        v = (self.median + self.scale * (x - self._sinh_skew)).clamp(0, 1)
        return (self.offset * ((v * self._log_range).exp() - 1)).clamp(0, 1)

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        normal = torch.randn(*self.median.shape, count, generator=generator, device=self.median.device)
        return self.from_normal(normal.mT)

    def from_normal(self, normal: Tensor) -> Tensor:
        return self.quantile(ndtr(self.cholesky @ normal.mT).movedim(-1, 0))

    def marginal(self, kept: list[int]) -> "Skewed":
        """Of just those parameters."""
        rows = self.cholesky[..., kept, :].double()
        marginals = (part[..., kept] for part in (self.median, self.scale, self.skew, self.tail))
        return Skewed(*marginals, torch.linalg.cholesky(rows @ rows.mT).float(), self.offset[kept])  # type: ignore[call-arg]

    def widened(self, factor: Tensor | float, in_quadrature: Tensor | float = 0) -> Self:
        """Before the cut, which takes some of it back."""
        at_median = 1 / (self._log_range * self.offset * (self.median.clamp(0, 1) * self._log_range).exp())  # dv/dtheta
        added = in_quadrature * at_median * self.tail / self.skew.cosh()
        return replace(self, scale=((self.scale * factor) ** 2 + added**2).sqrt())

    def loosened(self, slack: Tensor) -> Self:
        """With the same marginals, and about `slack` times the scatter across each degeneracy."""
        identity = torch.eye(len(self.offset))
        cholesky = self.cholesky * (1 + (slack - 1) * identity)
        return replace(self, cholesky=functional.normalize(cholesky, dim=-1))

    def where(self, condition: Tensor, otherwise: "Skewed") -> Self:
        """`condition` has shape (galaxies, 1)."""
        names = [field.name for field in fields(self)][:4]
        marginals = {name: getattr(self, name).where(condition, getattr(otherwise, name)) for name in names}
        return replace(self, **marginals, cholesky=self.cholesky.where(condition[..., None], otherwise.cholesky))

    def mixed(self) -> "Ensemble":
        return Ensemble(self)

    def _to_normal(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """The argument of the asinh, and z."""
        x = (v - self.median) / self.scale + self._sinh_skew
        return x, sinh(self.tail * (asinh(x) - self.skew))

    @cached_property
    def _cut(self) -> tuple[Tensor, Tensor]:
        """The shares of the uncut distribution that lie below the prior, and inside it."""
        ends = torch.arange(2.0, device=self.median.device).view(2, *[1] * self.median.ndim)
        below, up_to_the_top = ndtr(self._to_normal(ends)[1])
        return below, up_to_the_top - below

    @cached_property
    def _sinh_skew(self) -> Tensor:
        return sinh(self.skew)

    @cached_property
    def _log_range(self) -> Tensor:
        return (1 / self.offset).log1p()

    def _to_log(self, parameters: Tensor) -> Tensor:
        return (parameters / self.offset).log1p() / self._log_range

    def _slope(self, parameters: Tensor) -> Tensor:
        """dv / dtheta"""
        return 1 / (self._log_range * (parameters + self.offset))


@dataclass(frozen=True)
class Ensemble:
    """The mixture of the members' posteriors, which lie along the first axis."""

    members: Skewed

    @cached_property
    def moments(self) -> Gaussian:
        return self.members.moments.mixed()

    @property
    def mean(self) -> Tensor:
        return self.moments.mean

    @property
    def std(self) -> Tensor:
        return self.moments.std

    def log_prob(self, parameters: Tensor) -> Tensor:
        each = self.members.log_prob(parameters.unsqueeze(-3))
        return each.logsumexp(-2) - math.log(each.shape[-2])

    def quantile(self, share: float) -> Tensor:
        """It lies between the members' own."""
        low, high = self.members.quantile(share).aminmax(dim=0)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            is_below = self.members.cdf(middle).mean(0) < share
            low, high = middle.where(is_below, low), high.where(is_below, middle)
        return (low + high) / 2

    def from_normal(self, normal: Tensor) -> Tensor:
        return self.members.from_normal(normal).flatten(0, 1)

    def sample(self, count: int, generator: torch.Generator | None = None) -> Tensor:
        """Equally many from each member, shuffled."""
        draws = self.members.sample(-(-count // len(self.members.median)), generator).flatten(0, 1)
        return draws[torch.randperm(len(draws), generator=generator, device=draws.device)[:count]]


def _cholesky(pairs: Tensor, count: int) -> Tensor:
    """Any numbers under a diagonal of ones, with each row scaled to length 1, give a correlation matrix.

    From (..., pairs, galaxies) to (..., galaxies, parameters, parameters).
    """
    *members, _, galaxies = pairs.shape
    if count == 1:
        return pairs.new_ones(*members, galaxies, 1, 1)
    rows, columns = torch.tril_indices(count, count, -1, device=pairs.device)
    identity = torch.eye(count, device=pairs.device).view(-1, 1).expand(*members, -1, galaxies)
    lower = identity.index_add(-2, rows * count + columns, pairs).unflatten(-2, (count, count))
    return (lower * (lower * lower).sum(-2, keepdim=True).rsqrt()).movedim(-1, -3)


def _log_copula(scores: Tensor, cholesky: Tensor) -> Tensor:
    """log c = (|n|^2 - |L^-1 n|^2) / 2 - log det L, with n the normal scores of the marginals' shares.

    n is (..., parameters, galaxies), and L (..., parameters, parameters, galaxies). LAPACK would go galaxy by galaxy.
    """
    solved: list[Tensor] = []  # L^-1 n, by forward substitution
    diagonal = []
    for rest, row in zip(scores.unbind(-2), cholesky.unbind(-3), strict=True):
        *before, last = row.unbind(-2)[: len(solved) + 1]
        for entry, earlier in zip(before, solved, strict=True):
            rest = rest.addcmul(entry, earlier, value=-1)
        solved.append(rest / last)
        diagonal.append(last)
    white = torch.stack(solved, dim=-2)
    return (0.5 * (scores - white) * (scores + white) - torch.stack(diagonal, dim=-2).log()).sum(-2)
