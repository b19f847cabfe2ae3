"""Whole posteriors for users: draws from them, their densities, and a catalog's likelihood."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from galpipe.dataset.task import COSMOLOGY
from galpipe.errors import GalpipeError
from galpipe.model import grouping
from galpipe.model.columns import CATALOGS
from galpipe.model.inference import Inference
from galpipe.model.intake import Intake
from galpipe.nn.posterior import Posterior
from galpipe.nn.skewed import Ensemble
from galpipe.tables.table import TableReader

MAX_NUMBERS = 2**31  # that one call returns
DRAWS_AT_ONCE = 2**18  # numbers, so that they stay in the cache
GRID_POINTS = {1: 801, 2: 161, 3: 49}  # along each axis, by the number of axes

Parts = Iterator[tuple[np.ndarray, Posterior]]  # some rows of the result, and their posterior


def of_galaxies(inference: Inference, intake: Intake) -> tuple[int, Parts]:
    """The number of rows, and the posteriors of those that get one."""
    pieces = list(intake.all_inputs())
    usable, values = np.concatenate([piece.usable for piece in pieces]), torch.cat([piece.values for piece in pieces])

    def parts() -> Parts:
        rows = np.flatnonzero(usable)
        for posterior in inference.galaxies(values, intake.question):
            these, rows = np.split(rows, [len(posterior.mean)])
            yield these, posterior

    return len(usable), parts()


def of_catalogs(inference: Inference, intake: Intake, by: str | None) -> tuple[int, Parts]:
    catalogs = grouping.gather(inference, intake, by)

    def parts() -> Parts:
        filled = catalogs.pools[0].count[:, 0].nonzero()[:, 0]
        for rows in filled.split(CATALOGS):
            yield rows.numpy(), inference.catalogs([pool[rows] for pool in catalogs.pools], intake.question)[0]

    return len(catalogs.labels), parts()


def sample(inference: Inference, rows: int, parts: Parts, count: int, seed: int) -> np.ndarray:
    """(rows, count, parameters)"""
    prior, order, generator = inference.own.prior, inference.card.output_order, torch.Generator().manual_seed(seed)
    if not 0 < count * max(rows, 1) * len(order) <= MAX_NUMBERS:
        raise GalpipeError(f"Ask for at least one draw, and at most {MAX_NUMBERS:,} numbers in all.")
    draws = np.full((rows, count, len(order)), np.nan, np.float32)
    for these, posterior in parts:
        step = max(16, DRAWS_AT_ONCE // max(1, len(these) * len(order)))
        for start in range(0, count if len(these) else 0, step):
            scaled = posterior.sample(min(step, count - start), generator)
            draws[these, start : start + step] = prior.restore(scaled)[..., order].transpose(0, 1).numpy()
    return draws


def true_values(reader: TableReader, parameters: Sequence[str], combine: bool, by: str | None) -> pd.DataFrame:
    """From the source's own columns: of each galaxy, or of each catalog."""
    frame, places = reader.frame(), [reader.find(name) for name in parameters]
    if None in places:
        raise GalpipeError(f"{reader.name} has no column for {parameters[places.index(None)]}. Give the values.")
    truths = frame.iloc[:, [place for place in places if place is not None]]
    if by is not None:
        return truths[~frame.iloc[:, reader.require_column(by, "by")].duplicated().to_numpy()]
    return truths[:1] if combine else truths


def log_prob(inference: Inference, rows: int, parts: Parts, values: np.ndarray) -> np.ndarray:
    """`values` has shape (rows, parameters) or (rows, points, parameters), or broadcasts to it."""
    prior, order = inference.own.prior, inference.card.output_order
    if values.shape[-1:] != (len(order),) or values.ndim > 3 or (values.ndim > 1 and len(values) not in (1, rows)):
        raise GalpipeError(
            f"Give values of shape ({rows}, {len(order)}) or ({rows}, points, {len(order)}), not {values.shape}."
        )
    points = values if values.ndim == 3 else values.reshape(-1, 1, len(order))
    scaled = prior.scale(torch.from_numpy(points.astype(np.float32, order="C"))[..., np.argsort(order)]).expand(
        rows, -1, -1
    )
    densities = np.full(scaled.shape[:2], np.nan, np.float32)
    for these, posterior in parts:
        at = scaled[these].transpose(0, 1)  # (points, galaxies, parameters)
        outside = (abs(at - 0.5) > 0.5 + 1e-6).any(-1) & inference.own.network.is_joint
        densities[these] = (posterior.log_prob(at).masked_fill(outside, -math.inf) - prior.width.log().sum()).T.numpy()
    return densities if values.ndim == 3 else densities[:, 0]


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
    log_prior = (
        learnt.log_simulations(prior, grid) + learnt.log_count(prior, grid) / catalogs.pools[0].count.float() ** 2
    )
    log_ratio = Ensemble(posterior.members.marginal(kept)).log_prob(grid[:, None, kept])[:, 0] - log_prior[:, kept].sum(
        1
    )
    table = pd.DataFrame(prior.restore(grid).numpy(), columns=list(card.outputs)).iloc[:, kept]
    return table.assign(log_likelihood=(log_ratio - log_ratio.max()).numpy())
