"""Whole posteriors for users: draws from them, their densities, and a catalog's likelihood."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.dataset.task import COSMOLOGY
from galpipe.errors import GalpipeError
from galpipe.model import grouping
from galpipe.model.inference import Inference, Question
from galpipe.model.intake import Intake
from galpipe.nn.posterior import Posterior
from galpipe.nn.skewed import Ensemble
from galpipe.tables.table import TableReader

MAX_NUMBERS = 2**31  # that one call returns
NUMBERS_AT_ONCE = 2**19  # so that they stay in the cache
GRID_POINTS = {1: 801, 2: 161, 3: 49}  # along each axis, by the number of axes


@dataclass(frozen=True)
class Posteriors:
    """Of a source's galaxies, or of its catalogs. Each chunk's is worked out when it is needed."""

    inference: Inference
    question: Question
    rows: int  # of the result, with those that get no posterior
    chunks: list[tuple[np.ndarray, Callable[[], Posterior]]]  # some of those rows, and what gives their posterior

    @classmethod
    def of(cls, inference: Inference, intake: Intake, combine: bool, by: str | None, points: int) -> Self:
        """Each is to be drawn from, or evaluated at, that many `points`."""
        size = min(intake.question.chunk, 1 + NUMBERS_AT_ONCE // (max(1, points) * len(inference.card.outputs)))
        if combine or by is not None:
            return cls._of_catalogs(inference, intake, by, size)
        return cls._of_galaxies(inference, intake, size)

    @classmethod
    def _of_galaxies(cls, inference: Inference, intake: Intake, size: int) -> Self:
        pieces, question = list(intake.all_inputs()), intake.question
        usable = torch.from_numpy(np.concatenate([piece.usable for piece in pieces]))
        values = torch.cat([piece.values for piece in pieces])
        pairs = zip(usable.nonzero()[:, 0].split(size), values.split(size), strict=True)
        chunks = [(rows.numpy(), partial(inference.galaxies, chunk, question)) for rows, chunk in pairs if len(rows)]
        return cls(inference, question, len(usable), chunks)  # type: ignore[arg-type]

    @classmethod
    def _of_catalogs(cls, inference: Inference, intake: Intake, by: str | None, size: int) -> Self:
        catalogs = grouping.gather(inference, intake, by)

        def posterior(rows: Tensor) -> Posterior:
            return inference.catalogs([pool[rows] for pool in catalogs.pools], intake.question)[0]

        filled = catalogs.pools[0].count[:, 0].nonzero()[:, 0]
        chunks = [(rows.numpy(), partial(posterior, rows)) for rows in filled.split(size) if len(rows)]
        return cls(inference, intake.question, len(catalogs.labels), chunks)  # type: ignore[arg-type]

    def sample(self, count: int, seed: int) -> np.ndarray:
        """(rows, count, parameters)"""
        prior, order = self.inference.own.prior, self.inference.card.output_order
        if not 0 < count * max(self.rows, 1) * len(order) <= MAX_NUMBERS:
            raise GalpipeError(f"Ask for at least one draw, and at most {MAX_NUMBERS:,} numbers in all.")
        if not isinstance(seed, Integral):  # the hash of anything else may differ between processes
            raise GalpipeError(f"The seed is a whole number, not {seed!r:.60}.")
        draws = np.empty((self.rows, count, len(order)), np.float32)
        is_blank = np.ones(self.rows, bool)

        def fill(rows: np.ndarray, posterior: Posterior) -> None:
            generator = torch.Generator().manual_seed(hash((seed, int(rows[0]))))
            is_blank[rows] = False
            step = NUMBERS_AT_ONCE // len(order)
            for start in range(0, count, step):
                scaled = posterior.sample(min(step, count - start), generator)
                draws[rows, start : start + step] = prior.restore(scaled)[..., order].transpose(0, 1).numpy()

        self._for_each_chunk(fill)
        draws[is_blank] = np.nan
        return draws

    def log_prob(self, values: np.ndarray) -> np.ndarray:
        """`values` has shape (rows, parameters) or (rows, points, parameters), or broadcasts to it."""
        prior, order = self.inference.own.prior, self.inference.card.output_order
        is_for_rows = values.ndim < 2 or len(values) in (1, self.rows)
        if values.shape[-1:] != (len(order),) or values.ndim > 3 or not is_for_rows:
            shapes = f"({self.rows}, {len(order)}) or ({self.rows}, points, {len(order)})"
            raise GalpipeError(f"Give values of shape {shapes}, not {values.shape}.")
        points = (values if values.ndim == 3 else values.reshape(-1, 1, len(order))).astype(np.float32, order="C")
        scaled = prior.scale(torch.from_numpy(points)[..., np.argsort(order)]).expand(self.rows, -1, -1)
        densities = np.full(scaled.shape[:2], np.nan, np.float32)

        def fill(rows: np.ndarray, posterior: Posterior) -> None:
            at = scaled[rows].transpose(0, 1)  # (points, galaxies, parameters)
            outside = (abs(at - 0.5) > 0.5 + 1e-6).any(-1) & self.inference.own.network.is_joint
            densities[rows] = (posterior.log_prob(at).masked_fill(outside, -math.inf) - prior.width.log().sum()).T

        self._for_each_chunk(fill)
        return densities if values.ndim == 3 else densities[:, 0]

    def _for_each_chunk(self, fill: Callable[[np.ndarray, Posterior], None]) -> None:
        list(self.question.map(lambda chunk: fill(chunk[0], chunk[1]()), self.chunks))


def true_values(reader: TableReader, parameters: Sequence[str], combine: bool, by: str | None) -> pd.DataFrame:
    """From the source's own columns: of each galaxy, or of each catalog."""
    frame, places = reader.frame(), [reader.find(name) for name in parameters]
    if None in places:
        raise GalpipeError(f"{reader.name} has no column for {parameters[places.index(None)]}. Give the values.")
    truths = frame.iloc[:, [place for place in places if place is not None]]
    if by is not None:
        return truths[~frame.iloc[:, reader.require_column(by, "by")].duplicated().to_numpy()]
    return truths[:1] if combine else truths


def likelihood(inference: Inference, intake: Intake) -> pd.DataFrame:
    """The posterior over the learnt prior, on a grid of the cosmological parameters, with feedback marginalised."""
    card, prior, learnt = inference.card, inference.own.prior, inference.learnt
    catalogs = grouping.gather(inference, intake, None)
    posterior, verdict = inference.catalogs(catalogs.pools, intake.question._replace(prior=None))
    kept = [index for index, name in enumerate(card.outputs) if name in COSMOLOGY] or [0]
    if not (learnt and isinstance(posterior, Ensemble)):
        raise GalpipeError("This model gives two moments and no likelihood. Train one with the fast recipe.")
    if not verdict.passed:
        raise GalpipeError(f"{intake.reader.name} is not in distribution, so it has no likelihood. --combine says why.")

    axis = torch.linspace(0, 1, GRID_POINTS[len(kept)])
    grid = torch.full((len(axis) ** len(kept), len(card.outputs)), 0.5)
    grid[:, kept] = torch.cartesian_prod(*[axis] * len(kept)).view(len(grid), -1)
    galaxy_share = catalogs.pools[0].count.float() ** -2  # as in `Answer.combine`
    log_prior = (learnt.log_simulations(prior, grid) + galaxy_share * learnt.log_count(prior, grid))[:, kept].sum(1)
    log_ratio = Ensemble(posterior.members.marginal(kept)).log_prob(grid[:, None, kept])[:, 0] - log_prior
    table = pd.DataFrame(prior.restore(grid).numpy(), columns=list(card.outputs)).iloc[:, kept]
    return table.assign(log_likelihood=(log_ratio - log_ratio.max()).numpy())
