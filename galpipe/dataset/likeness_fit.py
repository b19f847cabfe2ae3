"""From a survey's table to its `Likeness`."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from galpipe.catalog.layout import SAME_EPOCH, list_redshifts, nearest
from galpipe.catalog.properties import Property
from galpipe.dataset.likeness import LATENTS, LEAST_ERROR, Likeness, Measured, Trend, smoothed_masses
from galpipe.errors import GalpipeError
from galpipe.tables.galaxies import Source, open_galaxies, read_numbers
from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.survey import SurveySource
from galpipe.tables.table import TableReader, as_numbers, describe_assumed, redshift_column
from galpipe.wording import Notify

FIT_ROWS = 20_000
RIDGE = 2.0  # pulls each slope towards zero as strongly as this many galaxies, a dex away, would
EM_STEPS = 40
LEAST_SCATTER = 0.05  # of a limit's threshold
STEEPEST = 1.5  # of an error or a threshold, in dex for each dex of Mstar

_normal_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])
_erfc = np.vectorize(math.erfc, otypes=[float])


def read_likeness(
    source: Source,
    survey: SurveySource,
    offered: Mapping[str, Property],
    mass_cut: float,
    redshifts: Sequence[float],
    notify: Notify,
) -> Likeness:
    """Of those `offered` properties that the table has, from its galaxies that are not under the mass cut."""
    reader = open_galaxies(source, offered, survey=survey, mass_cut=mass_cut, notify=notify)
    _require_redshift(reader, redshifts)
    table = read_numbers(reader, offered, redshifts[0], notify).astype(float)
    if units := reader.assumed_units(offered):
        notify(f"{reader.name}: {describe_assumed(units)}.")
    if "Mstar" not in table:
        raise GalpipeError(
            f"{reader.name} has no column for Mstar. Name it in a survey file: `galpipe inspect` drafts one."
        )
    if not (table["Mstar"] >= mass_cut).any():
        raise GalpipeError(
            f"{reader.name} has no galaxy with Mstar >= {mass_cut:.3g} Msun/h. Check that column's unit."
        )
    table = table[~(table["Mstar"] < mass_cut)].replace([np.inf, -np.inf], np.nan)
    rows, table = len(table), table.sample(min(len(table), FIT_ROWS), random_state=0)

    mass = table["Mstar"].dropna().to_numpy()
    pivot = float(np.median(np.log10(mass)))
    m = np.nan_to_num(np.log10(table["Mstar"].to_numpy()) - pivot)
    fits = [
        _measured(column, table, m) for name, column in offered.items() if name in table and table[name].notna().any()
    ]
    latents = np.stack([latent for _, latent in fits], axis=-1)  # (rows, LATENTS, properties)
    smoothing = max(0.1, 0.5 * len(mass) ** -0.2)
    return Likeness(
        source=Path(reader.name).name,
        rows=rows,
        masses=tuple(smoothed_masses(mass, smoothing).round(6)),
        smoothing=smoothing,
        pivot=pivot,
        mass_range=(m.min(), m.max()),
        properties=tuple(measured for measured, _ in fits),
        cholesky=np.linalg.cholesky(_correlations(latents)).round(6).tolist(),
        systematics=reader.systematics,
    )


def _require_redshift(reader: TableReader, redshifts: Sequence[float]) -> None:
    z, index = reader.redshift, redshift_column(reader)
    if z is None and index is not None:
        z = pd.Series(as_numbers(reader.all_cells()[index], reader.decimal)[0]).quantile(0.5, "lower")
    if z is not None and math.isfinite(z) and nearest(redshifts, z, SAME_EPOCH) is None:
        raise GalpipeError(f"{reader.name} is at z = {z:.2f}, not {list_redshifts(redshifts)}. Train there, with --z.")


def _measured(column: Property, table: pd.DataFrame, m: np.ndarray) -> tuple[Measured, np.ndarray]:
    """And each row's latent draws, as far as it shows them: (rows, LATENTS)."""
    name, values = column.name, table[column.name].to_numpy()
    side = table[f"l_{name}"].to_numpy() if f"l_{name}" in table else np.zeros(len(table))
    latents = np.full((len(table), LATENTS), np.nan)
    found = Measured(
        name=name, logarithmic=column.logarithmic, additive=f"std_{name}" in table or not column.logarithmic
    )
    update: dict[str, object] = {}

    errors = table[found.error_name].to_numpy() if found.error_name in table else np.zeros(len(table))
    if (rows := errors > 0).any():
        faintest = max(float(np.quantile(abs(values[rows]), 0.02)), float(errors[rows].min()))
        follows = np.log10(abs(values[rows]).clip(faintest)) if found.additive and column.logarithmic else 0 * m[rows]
        log_errors = np.log10(errors[rows] if found.additive else errors[rows].clip(LEAST_ERROR))
        trend, latents[rows, 0] = _error_trend(log_errors, m[rows], follows)
        update |= {"errors": trend, "faintest": faintest}
    if (is_missing := np.isnan(values)).any():
        update["gaps"], latents[:, 1] = _gap_trend(is_missing, m), -1.0 * is_missing

    with np.errstate(divide="ignore", invalid="ignore"):
        scaled = np.log10(values) if column.logarithmic else values
    for key, sign in {"upper": UPPER, "lower": LOWER}.items():
        if (rows := (side == sign) & np.isfinite(scaled)).any():
            update[key] = trend = _threshold_trend(scaled, m, rows, (side == 0) & np.isfinite(scaled), sign)
            latents[rows, 2] = scaled[rows] - trend.centre(m[rows])
    return found.model_copy(update=update), latents


def _line(target: np.ndarray, *regressors: np.ndarray) -> tuple[float, np.ndarray]:
    """The level and the slopes, by ridge regression."""
    design = np.column_stack(regressors)
    centred = design - design.mean(0)
    slopes = np.linalg.solve(
        centred.T @ centred + RIDGE * np.eye(len(regressors)), centred.T @ (target - target.mean())
    )
    slopes = slopes.clip(-STEEPEST, STEEPEST)
    return float(target.mean() - design.mean(0) @ slopes), slopes


def _error_trend(log_errors: np.ndarray, m: np.ndarray, log_values: np.ndarray) -> tuple[Trend, np.ndarray]:
    """And the normal score of each residual."""
    level, (per_mass, per_value) = _line(log_errors, m, log_values)
    trend = Trend(level, per_mass.round(4), per_value.round(4))
    residuals = (log_errors - trend.centre(m, log_values)).round(4)
    scores = _normal_quantile((pd.Series(residuals).rank() - 0.5) / len(residuals))
    grid = np.linspace(0.005, 0.995, 199)
    cubic = np.polyfit(_normal_quantile(grid), np.quantile(residuals, grid), 3)[::-1].round(5)
    return trend._replace(cubic=tuple(cubic), least=residuals.min(), most=residuals.max()), scores


def _gap_trend(is_missing: np.ndarray, m: np.ndarray) -> Trend:
    """A probit line, through the shares that a straight one gives a standard deviation to either side."""
    level, (slope,) = _line(1.0 * is_missing, m)
    masses = m.mean() + max(m.std(), 0.1) * np.array([-1, 1])
    shares = (level + slope * masses).clip(is_missing.mean() / 10, 0.99)
    per_mass, level = np.polyfit(masses, _normal_quantile(shares), 1)
    return Trend(level, per_mass)


def _threshold_trend(
    values: np.ndarray, m: np.ndarray, is_limit: np.ndarray, is_measured: np.ndarray, sign: int
) -> Trend:
    """A limit shows its galaxy's threshold. A measurement shows only that the threshold lay beyond it.

    That is a censored regression (Tobin 1958), here solved by expectation-maximisation.
    """
    masses, bounds = np.concatenate([m[is_limit], m[is_measured]]), sign * values[is_measured]
    known = sign * values[is_limit]  # with this sign, each unknown threshold lies above its bound
    level, slope, scatter = known.mean(), 0.0, max(known.std(), LEAST_SCATTER)
    for _ in range(EM_STEPS):
        centre = level + slope * m[is_measured]
        z = ((bounds - centre) / scatter).clip(max=20)
        hazard = np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2) / _erfc(z / np.sqrt(2))
        expected = np.concatenate([known, centre + scatter * hazard])
        level, (slope,) = _line(expected, masses)
        unexplained = scatter**2 * (1 + z * hazard - hazard**2).sum()
        squares = ((expected - level - slope * masses) ** 2).sum()
        scatter = max(math.sqrt((squares + unexplained) / len(masses)), LEAST_SCATTER)
    return Trend(sign * level, sign * slope, cubic=(0, scatter, 0, 0))


def _correlations(latents: np.ndarray) -> np.ndarray:
    """Between all the latent draws, from the rows that show both of a pair, and made positive definite."""
    rows, _, properties = latents.shape
    found = pd.DataFrame(latents.reshape(rows, -1)).corr(min_periods=10).fillna(0).to_numpy(copy=True)
    gaps = slice(properties, 2 * properties)
    found[gaps, gaps] = np.sin(np.pi / 2 * found[gaps, gaps])  # two yes-or-no answers understate what lies behind them
    np.fill_diagonal(found, 1)
    values, axes = np.linalg.eigh(found)
    found = axes * values.clip(1e-3) @ axes.T
    return found / np.sqrt(np.outer(found.diagonal(), found.diagonal()))
