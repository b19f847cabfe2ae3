"""Metrics as text."""

import math

import pandas as pd

from galpipe.analysis.metrics import FEWEST_SIMULATIONS

NAMES = {"rmse": "RMSE", "epsilon": "ε", "r2": "R²", "chi2": "χ²"}
PERCENTAGES = ("epsilon", "kept", "removed", "in_distribution", "share")


def number(value: float, metric: str = "") -> str:
    """Three significant digits, or the decimals that suit `metric`.

    >>> number(0.0874, "epsilon"), number(0.030812), number(1234.5)
    ('8.7%', '0.0308', '1,234')
    """
    if math.isnan(value):
        return "n/a"
    if metric in PERCENTAGES:
        text = f"{value:.1%}"
    elif metric == "loss_percent":
        text = f"{value:.1f}%"
    elif metric == "r2" and value > -1:
        text = f"{value:.3f}"
    else:
        text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e6 else f"{value:#.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def with_interval(row: pd.Series, metric: str) -> str:
    """The interval is left out where the row says that it comes from too few `simulations`."""
    if math.isnan(row[f"{metric}_low"]) or row.get("simulations", math.inf) < FEWEST_SIMULATIONS:
        return number(row[metric], metric)
    low, high = (number(row[f"{metric}_{end}"], metric).removesuffix("%") for end in ("low", "high"))
    return f"{number(row[metric], metric)} [{low}, {high}]"


def with_removed(row: pd.Series) -> pd.Series:
    removed = {"removed": 1 - row["kept"], "removed_low": 1 - row["kept_high"], "removed_high": 1 - row["kept_low"]}
    return pd.concat([row, pd.Series(removed)])
