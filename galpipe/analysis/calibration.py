"""Tests of whole posteriors: ranks (Talts et al. 2018), and TARP (Lemos et al. 2023) for all parameters at once."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from galpipe.analysis.metrics import Floats, shares
from galpipe.errors import GalpipeError

if TYPE_CHECKING:
    from galpipe.model.model import Model

DRAWS = 200  # from each galaxy's posterior
MOST_GALAXIES = 10_000  # more would not help: it is the number of simulations that limits these tests
TARP = "tarp"
LEVELS = np.linspace(0, 1, 21)
BINS = 10


def score_posteriors(
    model: "Model", galaxies: pd.DataFrame, *, same_code: bool | None = None, **options: Any
) -> pd.DataFrame:
    """Where the truth lies in each galaxy's posterior. `galpipe.plot.ranks`, `coverage` and `tarp` draw it.

    Args:
        model: The model to test.
        galaxies: With `simulation` and the true parameters, from simulations that did not train the model. Of more
            than 10,000, that many are drawn at random.
        same_code: As for `Model.sample`, which also takes any other keywords.

    Returns:
        For each galaxy its `simulation`; `NAME_rank`, the share of the posterior that lies under the true value; and
        `tarp`, the share that lies nearer than the truth to a random point. Each is uniform if the posterior is right.
    """
    names = list(model.card.parameters)
    if missing := [name for name in ("simulation", *names) if name not in getattr(galaxies, "columns", ())]:
        raise GalpipeError(f"Testing posteriors needs a DataFrame with a column {missing[0]}, as galpipe.load gives.")
    if len(galaxies) > MOST_GALAXIES:
        galaxies = galaxies.sample(MOST_GALAXIES, random_state=0)
    samples = model.sample(galaxies, DRAWS, same_code, **options)
    usable = np.isfinite(samples[:, 0, 0])
    table = ranks(samples[usable], galaxies[usable][names], model.card.prior)
    table.insert(0, "simulation", galaxies["simulation"][usable])
    table.attrs = {"synthetic": model.card.synthetic or galaxies.attrs.get("synthetic", False)}
    return table


def ranks(samples: Floats, truths: pd.DataFrame, prior: dict[str, tuple[float, float]]) -> pd.DataFrame:
    """`samples` have shape (galaxies, draws, parameters). TARP measures distances in units of the prior's ranges."""
    rng, truth = np.random.default_rng(0), truths.to_numpy(samples.dtype)[:, None]
    low, high = np.array([prior[name] for name in truths.columns], samples.dtype).T
    reference = rng.uniform(low, high, truth.shape).astype(samples.dtype)
    sample_distance, true_distance = ((((x - reference) / (high - low)) ** 2).sum(-1) for x in (samples, truth))
    counts = np.column_stack([(samples < truth).sum(1), (sample_distance < true_distance).sum(1)])
    # A count is one of draws + 1 values. Spreading it over its step makes it uniform, whatever the bins.
    spread = (counts + rng.random(counts.shape)) / (samples.shape[1] + 1)
    return pd.DataFrame(spread, truths.index, [*(f"{name}_rank" for name in truths), TARP])


def ranked_parameters(table: pd.DataFrame) -> list[str]:
    return [name.removesuffix("_rank") for name in map(str, table.columns) if name.endswith("_rank")]


def rank_histogram(table: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """The `share` of galaxies in each tenth of the ranks, with its interval."""
    bins = np.minimum(table[f"{parameter}_rank"].to_numpy() * BINS // 1, BINS - 1)
    return shares(bins == np.arange(BINS)[:, None], table["simulation"]).assign(rank=(np.arange(BINS) + 0.5) / BINS)


def interval_coverage(table: pd.DataFrame, parameter: str, levels: Floats = LEVELS) -> pd.DataFrame:
    """The `share` of galaxies whose truth lies in the posterior's central interval of each `nominal` probability."""
    return _coverage(2 * (table[f"{parameter}_rank"] - 0.5).abs(), table["simulation"], levels)


def tarp_coverage(table: pd.DataFrame) -> pd.DataFrame:
    return _coverage(table[TARP], table["simulation"], LEVELS)


def _coverage(needed: pd.Series, simulation: pd.Series, levels: Floats) -> pd.DataFrame:
    """`needed` is the probability of the smallest region that holds each galaxy's truth."""
    return shares(needed.to_numpy() <= levels[:, None], simulation).assign(nominal=levels)
