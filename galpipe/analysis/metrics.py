"""The paper's four metrics (Eqs. 5 to 8), and their intervals from bootstrapping simulations."""

import math
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

METRICS = ("rmse", "epsilon", "r2", "chi2")
LEVEL = 0.95
RESAMPLES = 1000
FEWEST_SIMULATIONS = 20  # resampling fewer gives intervals that cannot be trusted

Floats = NDArray[np.float64]


def averaged(predictions: pd.DataFrame, parameter: str, by: str | pd.Series = "simulation") -> pd.DataFrame:
    """Eq. 9: for each simulation, the truth, the average of its galaxies' means and that of their error bars."""
    groups = predictions.groupby(by)
    return groups[triple(parameter)].mean().assign(galaxies=groups.size())


def galaxy_chi2(predictions: pd.DataFrame, parameter: str) -> pd.Series:
    """Eq. 10."""
    return ((predictions[parameter] - predictions[f"{parameter}_mean"]) / predictions[f"{parameter}_std"]) ** 2


def triple(parameter: str) -> list[str]:
    """The columns that hold a parameter's truth, mean and standard deviation."""
    return [parameter, f"{parameter}_mean", f"{parameter}_std"]


def scorable(predictions: pd.DataFrame) -> list[str]:
    """The parameters that have all three."""
    return [name for name in predictions.columns if set(triple(name)) <= set(predictions.columns)]


def scores(truth: ArrayLike, mean: ArrayLike, std: ArrayLike) -> dict[str, float]:
    """RMSE, the mean of sigma/mu, R^2 and the reduced chi^2. R^2 is NaN where the truth never varies.

    >>> scores([1, 3], [2, 2], [1, 0.5])
    {'rmse': 1.0, 'epsilon': 0.375, 'r2': 0.0, 'chi2': 2.5}
    """
    return {name: float(value) for name, value in _from_sums(_terms(truth, mean, std).sum(axis=1)).items()}


def scores_with_intervals(
    truth: ArrayLike, mean: ArrayLike, std: ArrayLike, simulation: ArrayLike, kept: ArrayLike = True
) -> dict[str, float]:
    """The scores of the `kept` galaxies and their share, each with `<name>_low` and `<name>_high`."""
    return with_intervals(resampled_scores(truth, mean, std, simulation=simulation, kept=kept))


def scores_of(predictions: pd.DataFrame, parameter: str, kept: ArrayLike = True) -> dict[str, float]:
    """`scores_with_intervals` of a table that has `simulation` and the parameter's three columns."""
    truth, mean, std = (predictions[column] for column in triple(parameter))
    return scores_with_intervals(truth, mean, std, predictions["simulation"], kept)


def resampled_scores(
    truth: ArrayLike, mean: ArrayLike, std: ArrayLike, *, simulation: ArrayLike, kept: ArrayLike = True
) -> dict[str, Floats]:
    """Each score as it is, and then for each resample. The same simulations always get the same resamples."""
    terms = np.where(np.asarray(kept), _terms(truth, mean, std), 0)
    sums = resampled_sums([np.ones(terms.shape[1]), *terms], simulation)
    with np.errstate(invalid="ignore"):
        return _from_sums(sums[1:]) | {"kept": sums[1] / sums[0]}


def shares(conditions: ArrayLike, simulation: ArrayLike) -> pd.DataFrame:
    """For each row of `conditions`, the `share` of galaxies that meet it, with `share_low` and `share_high`."""
    count, *met = resampled_sums([np.ones(np.size(simulation)), *np.asarray(conditions)], simulation)
    return pd.DataFrame(with_intervals({"share": sums / count}) for sums in met)


def normal_share(widths: Floats) -> Floats:
    """The share of a Gaussian that lies within each of `widths` standard deviations of its mean."""
    return np.array([math.erf(width / math.sqrt(2)) for width in widths])


def gaussian_coverage(predictions: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """The `share` of galaxies within 0 to 3 standard deviations of the truth, beside a Gaussian's `nominal` one."""
    widths = np.linspace(0, 3, 31)
    within = galaxy_chi2(predictions, parameter).to_numpy() < widths[:, None] ** 2
    return shares(within, predictions["simulation"]).assign(nominal=normal_share(widths))


def resampled_sums(terms: ArrayLike, simulation: ArrayLike) -> Floats:
    """Each row of `terms` summed over the galaxies: first as they are, then for each resample of the simulations.

    The galaxies of one simulation are not independent, so it is drawn whole. One simulation alone gives no resamples.
    """
    numbers, index = np.unique(simulation, return_inverse=True)
    count = len(numbers)
    by_simulation = np.array([np.bincount(index, row, minlength=count) for row in np.asarray(terms, dtype=float)])
    return by_simulation @ _times_drawn(count).T


@lru_cache(maxsize=32)
def _times_drawn(count: int) -> Floats:
    """How often each simulation counts, with shape (1 + resamples, simulations)."""
    if count < 2:
        return np.ones((1, count))
    return np.vstack(
        [np.ones(count), np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)]
    )


def with_intervals(statistics: dict[str, Floats]) -> dict[str, float]:
    """Values and percentile intervals of statistics that were computed from `resampled_sums`."""
    row = {name: float(values[0]) for name, values in statistics.items()}
    for name, values in statistics.items():
        defined = values[1:][np.isfinite(values[1:])]
        low, high = np.quantile(defined, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]) if defined.size else (np.nan, np.nan)
        row |= {f"{name}_low": float(low), f"{name}_high": float(high)}
    return row


def _terms(truth: ArrayLike, mean: ArrayLike, std: ArrayLike) -> Floats:
    """What each galaxy adds to the six sums that the metrics need."""
    theta, mu, sigma = (np.asarray(values, dtype=float) for values in (truth, mean, std))
    squared_error = (theta - mu) ** 2
    return np.array([np.ones_like(theta), squared_error, sigma / mu, squared_error / sigma**2, theta, theta**2])


def _from_sums(sums: Floats) -> dict[str, Floats]:
    count, squared_error, relative_width, chi2, theta, theta_squared = sums
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = theta_squared - theta**2 / count
        varies = spread > 1e-9 * theta_squared  # and not just by rounding
        return {
            "rmse": np.sqrt(squared_error / count),
            "epsilon": relative_width / count,
            "r2": np.where(varies, 1 - squared_error / spread, np.nan),
            "chi2": chi2 / count,
        }
