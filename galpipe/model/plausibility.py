"""Refusing a column whose values cannot be in the unit that the model takes them to be in."""

import numpy as np

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError

LEAST_MASS = 1e3  # Msun/h: far under any particle, and over most galaxies in units of 1e10
MARGIN = 3  # the factor by which a column's median may lie outside the training range
TYPICAL = 2  # standard deviations from the mean of the training galaxies' logarithms
JUDGED_ROWS = 5000


def check_range(column: Property, values: np.ndarray, low: float, high: float) -> None:
    """`low` and `high` bound the training galaxies."""
    values = _some(values)
    if not column.logarithmic:
        if len(values) and not low - (high - low) <= (median := np.median(values)) <= high + (high - low):
            raise _refusal(column, f"has a median of {median:.3g}, but training galaxies have {low:.3g} to {high:.3g}")
        return
    negative, positive = values[values < 0], values[values > 0]
    # Marks for a missing value, such as -99, are few in kind; negative logarithms all differ.
    if len(negative) > 0.1 * len(values) and len(np.unique(negative)) > 3:
        raise _refusal(column, f"has many negative values, such as {negative[0]:.3g}")
    least = LEAST_MASS if column.unit == "Msun/h" else low / MARGIN
    if len(positive) and not least <= (median := np.median(positive)) <= high * MARGIN:
        raise _refusal(column, f"has a median of {median:.3g}, far from any training galaxy's")


def check_not_logarithms(column: Property, values: np.ndarray, centre: float, spread: float) -> None:
    """A radius of 0.7 is within the training range, but only as a logarithm is it typical.

    `centre` and `spread` are the mean and the standard deviation of the training galaxies' log10.
    """
    values = _some(values)
    if not len(positive := values[values > 0]) or centre < spread:  # or logarithms would often be negative
        return
    median = np.median(positive)
    as_written, as_logarithm = abs(np.log10(median) - centre) / spread, abs(median - centre) / spread
    if as_logarithm < TYPICAL < as_written:
        raise GalpipeError(
            f"Column {column.name} has a median of {median:.3g}, which is typical only of its logarithm. State its "
            f"unit in its name: '{column.name} [dex({column.unit})]' for logarithms, "
            f"or '{column.name} [{column.unit}]' for values."
        )


def _some(values: np.ndarray) -> np.ndarray:
    """Enough finite values for a median."""
    values = values[:: 1 + len(values) // JUDGED_ROWS]
    return values[np.isfinite(values)]


def _refusal(column: Property, finding: str) -> GalpipeError:
    unit = f"in {column.unit}" if column.unit else "as in training"
    form = ", not as a logarithm and not in another unit" if column.logarithmic else ""
    return GalpipeError(f"Column {column.name} {finding}. Give {column.name} {unit}{form}.")
