"""A summary of a survey's table, by which simulated galaxies are observed as its galaxies were."""

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from galpipe.catalog.properties import Property
from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.units import LN10

Array = Any  # a NumPy array or a torch tensor
Columns = dict[str, Array]

MASS_BINS = np.arange(60, 135) / 10  # of log10 Mstar
LATENTS = 3  # normal draws for each property of a galaxy: behind its error, its gap and its limits
LEAST_ERROR = 1e-4  # dex


class Trend(NamedTuple):
    """level + per_mass m + per_value log10 X + r(n), with m = log10 Mstar less the table's median.

    The residual r is a cubic in a standard normal n, and is kept between `least` and `most`.
    """

    level: float
    per_mass: float = 0.0
    per_value: float = 0.0
    cubic: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 0.0)  # from the constant up
    least: float = -10.0
    most: float = 10.0

    def centre(self, m: Array, log_value: Array = 0.0) -> Array:
        return self.level + self.per_mass * m + self.per_value * log_value

    def residual(self, n: Array) -> Array:
        a, b, c, d = self.cubic
        n = n.clip(-2.5, 2.5) if d else n  # beyond which a cubic may turn back
        return (a + n * (b + n * (c + n * d))).clip(self.least, self.most)


class Measured(BaseModel, frozen=True):
    """How the table has one property."""

    name: str
    logarithmic: bool
    errors: Trend | None = None  # of log10 of the error: in dex, or in the property's unit if it is `additive`
    additive: bool = False  # the errors are normal, as a linear column's are, rather than log-normal
    faintest: float = 1.0  # an error follows the value down to this
    gaps: Trend | None = None  # a value is missing where a standard normal falls under this
    upper: Trend | None = None  # of the threshold under which it is only an upper limit: in dex, or its unit if signed
    lower: Trend | None = None

    @property
    def error_name(self) -> str:
        return f"std_{self.name}" if self.additive and self.logarithmic else f"e_{self.name}"

    def usual_error(self, values: Array, m: Array) -> Array:
        """As a logarithm."""
        assert self.errors
        follows = self.errors.per_value != 0
        return self.errors.centre(m, _log10(abs(values).clip(self.faintest, None)) if follows else 0.0)

    def positive(self, values: Array, error: Array) -> Array:
        """(X + sqrt(X^2 + sigma^2)) / 2. It has a logarithm although X may be negative, and is X where X >> sigma."""
        if not (self.additive and self.logarithmic):
            return values
        ratio = values / error
        root = abs(ratio) + (ratio**2 + 1) ** 0.5
        return error / 2 * library(values).where(ratio < 0, 1 / root, root)  # written so that nothing cancels


class Likeness(BaseModel, frozen=True):
    """How errors, gaps and limits go with stellar mass and with each other. It holds none of the table's rows."""

    source: str
    rows: int
    masses: tuple[float, ...]  # the share of the galaxies in each of MASS_BINS, smoothed
    smoothing: float  # dex
    pivot: float  # the median of log10 Mstar
    mass_range: tuple[float, float]  # of m, beyond which trends stay level
    properties: tuple[Measured, ...]
    cholesky: tuple[tuple[float, ...], ...]  # of the correlations between the latent draws
    systematics: dict[str, float] = {}  # as its survey file states them

    def measured(self, name: str) -> Measured | None:
        return next((each for each in self.properties if each.name == name), None)

    @property
    def table_names(self) -> tuple[str, ...]:
        """The columns that an `Observation` adds."""
        errors = [each.error_name for each in self.properties if each.errors]
        return (*errors, *(f"l_{each.name}" for each in self.properties if each.upper or each.lower))

    @property
    def extra_inputs(self) -> Iterator[Property]:
        """What a network takes beside the values."""
        for each in self.properties:
            if each.errors:
                yield Property(f"e_{each.name}")
            for sign, trend in (("<", each.upper), (">", each.lower)):
                if trend:
                    yield Property(f"{each.name} {sign}", logarithmic=each.logarithmic)

    def with_gaps(self, least: float) -> "Likeness":
        """With at least that share of every property missing, as the quantile of a standard normal."""
        properties = []
        for each in self.properties:
            is_rare = not each.gaps or each.gaps.level < least
            properties.append(each.model_copy(update={"gaps": Trend(least)}) if is_rare else each)
        return self.model_copy(update={"properties": tuple(properties)})

    def depth(self, mass: np.ndarray) -> np.ndarray:
        """The weight, 1 on average, that gives galaxies of these stellar masses the table's distribution."""
        if not len(mass):
            return mass
        theirs = smoothed_masses(mass, self.smoothing)
        ratio = np.array(self.masses) / (theirs + 1e-4)  # where there are hardly any, none may count for too much
        weight = np.interp(np.log10(mass), (MASS_BINS[1:] + MASS_BINS[:-1]) / 2, ratio) + 1e-9
        return weight / weight.mean()

    def m(self, mass: Array) -> Array:
        return library(mass).nan_to_num(_log10(mass.clip(1, None)) - self.pivot).clip(*self.mass_range)

    def measure(self, true: Columns, latent: Array, normal: Array) -> Columns:
        """Values with noise, and their errors. `latent` has shape (..., LATENTS, properties), `normal` lacks its axis.

        An error is stated from what was measured, not from the truth, which a network would read back out of it.
        """
        seen, m, residuals = dict(true), self.m(true["Mstar"]), {}
        for index, each in enumerate(self.properties):
            if each.errors:
                values, residuals[each.name] = true[each.name], each.errors.residual(latent[..., 0, index])
                noise = 10 ** (each.usual_error(values, m) + residuals[each.name]) * normal[..., index]
                seen[each.name] = values + noise if each.additive else values * 10**noise
        m = self.m(seen["Mstar"])
        for each in self.properties:
            if each.errors:
                seen[each.error_name] = 10 ** (each.usual_error(seen[each.name], m) + residuals[each.name])
        return seen

    def censor(self, seen: Columns, latent: Array) -> Columns:
        """With limits in place of the values beyond them, and then NaN for those that are missing."""
        table, m, where = dict(seen), self.m(seen["Mstar"]), library(latent).where
        for index, each in enumerate(self.properties):
            values, side = seen[each.name], 0 * m
            for sign, trend in ((UPPER, each.upper), (LOWER, each.lower)):
                if trend:
                    threshold = trend.centre(m) + trend.residual(latent[..., 2, index])
                    threshold = 10**threshold if each.logarithmic else threshold
                    is_beyond = sign * (seen[each.name] - threshold) > 0
                    values, side = where(is_beyond, threshold, values), where(is_beyond, sign, side)
            if each.gaps:
                is_missing = latent[..., 1, index] < each.gaps.centre(m)
                values, side = where(is_missing, math.nan, values), where(is_missing, 0, side)
            table[each.name], table[f"l_{each.name}"] = values, side
        return table

    def positive(self, table: Mapping[str, Array]) -> Columns:
        """Each property as a network and a selection take it."""
        with_errors = (each for each in self.properties if each.errors)
        return dict(table) | {
            each.name: each.positive(table[each.name], table[each.error_name]) for each in with_errors
        }

    def as_inputs(self, table: Mapping[str, Array]) -> Columns:
        """The values and the `extra_inputs`, each NaN where it does not apply."""
        inputs, where = self.positive(table), library(table["Mstar"]).where
        for each in self.properties:
            stated, value, side = table[each.name], inputs[each.name], table.get(f"l_{each.name}")
            if each.upper or each.lower:
                value = where(side == 0, value, math.nan)
                inputs[f"{each.name} <"] = where(side == UPPER, stated, math.nan)
                inputs[f"{each.name} >"] = where(side == LOWER, stated, math.nan)
            if each.errors:
                error = table[each.error_name] / (LN10 * value if each.additive and each.logarithmic else 1)
                inputs[f"e_{each.name}"] = error + 0 * value  # NaN where the value is
            inputs[each.name] = value
        return inputs

    def __str__(self) -> str:
        kinds = {
            "errors": [each.name for each in self.properties if each.errors],
            "gaps": [each.name for each in self.properties if each.gaps],
            "limits": [each.name for each in self.properties if each.upper or each.lower],
        }
        found = [f"{kind} in {', '.join(names)}" for kind, names in kinds.items() if names]
        return f"It is trained like the {self.rows:,} galaxies of {self.source}: {'; '.join(['their masses', *found])}."


def acceptance(depth: np.ndarray) -> np.ndarray:
    """Each galaxy's chance of being in a mock survey. The rarest tenth of a survey's galaxies are all taken."""
    if not len(depth):
        return depth
    return (depth / np.quantile(depth, 0.9, weights=depth, method="inverted_cdf")).clip(max=1)


def smoothed_masses(mass: np.ndarray, width: float) -> np.ndarray:
    """The share of the galaxies in each of MASS_BINS, under a Gaussian kernel of that many dex."""
    counts = np.histogram(np.log10(mass).clip(MASS_BINS[0], MASS_BINS[-1]), MASS_BINS)[0]
    smooth = np.exp(-0.5 * (np.subtract.outer(MASS_BINS[1:], MASS_BINS[1:]) / width) ** 2) @ counts
    return smooth / smooth.sum()


def library(array: Array) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def _log10(array: Array) -> Array:
    return library(array).log10(array)
