"""Accuracy for each kind of galaxy: by stellar mass, by star formation, and for centrals and satellites."""

from typing import Any

import numpy as np
import pandas as pd

from galpipe.analysis.metrics import scores_of

NEEDS = {"Mstar": ["Mstar"], "SFR": ["SFR", "Mstar"], "central": ["central"]}  # the columns for each way to divide
MASS_BIN = 0.5  # dex
FEWEST_GALAXIES = 10


def subset_scores(predictions: pd.DataFrame, parameter: str, by: str) -> pd.DataFrame:
    """A row for each `subset` that has ten galaxies: the metrics, and the mean error bar as `sigma`."""
    rows = []
    for subset, galaxies in predictions.groupby(pd.CategoricalIndex(_subsets(predictions, by)), observed=True):
        if len(galaxies) < FEWEST_GALAXIES:
            continue
        row = {"by": by, "subset": subset, "galaxies": len(galaxies), "simulations": galaxies["simulation"].nunique()}
        rows.append(row | {"sigma": galaxies[f"{parameter}_std"].mean()} | scores_of(galaxies, parameter))
    return pd.DataFrame(rows).drop(columns=["kept", "kept_low", "kept_high"], errors="ignore")


def _subsets(galaxies: pd.DataFrame, by: str) -> "pd.Categorical[Any]":
    if by == "central":
        return pd.Categorical(galaxies["central"].map({0: "satellites", 1: "centrals"}), ["satellites", "centrals"])
    if by == "SFR":
        names = ["zero", "< -11", "-10.5", "-9.5", "> -9"]  # log10 of SFR / Mstar, at the bin's centre
        specific = galaxies["SFR"].to_numpy(float) / galaxies["Mstar"].to_numpy(float)
        return pd.cut(specific, [-np.inf, 0, 1e-11, 1e-10, 1e-9, np.inf], labels=names)
    centres = (np.log10(galaxies["Mstar"].to_numpy(float)) // MASS_BIN + 0.5) * MASS_BIN
    return pd.Categorical(centres).rename_categories(lambda centre: f"{centre:g}")
