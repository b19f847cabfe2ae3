"""Which settings mattered in a search, from its trials alone."""

import numpy as np
import pandas as pd

from galpipe.analysis.metrics import Floats

NOT_SETTINGS = ["number", "state", "value", "seconds", "study", "recipe", "synthetic"]
SPARE_TRIALS = 8  # beyond one for each coefficient of the fit
CLEAR = 5.0  # Fisher's F. A setting without effect passes it in one search of 25 or fewer


def setting_effects(history: pd.DataFrame) -> pd.DataFrame:
    """For each setting, the `share` of the variance in the trials' order that only it explains. Empty for few trials.

    The trials are put in order of their loss, with the pruned ones last, and that order is fitted by a sum of
    parabolas, one in each setting's own order. A setting is then left out of the fit. Fitting all at once matters: a
    search narrows every setting as it improves, so each alone would seem to count.
    """
    trials = history[history["state"] != "failed"]
    place = trials["value"].astype(float).where(trials["state"] == "complete", np.inf).rank(pct=True).to_numpy()
    settings = trials.drop(columns=NOT_SETTINGS, errors="ignore")
    terms = {name: _terms(values) for name, values in settings.items() if values.nunique() > 1}
    spare = len(trials) - 1 - sum(columns.shape[1] for columns in terms.values())
    if spare < SPARE_TRIALS or not terms or not place.var():
        return pd.DataFrame(columns=["setting", "share", "clear", "best"])

    def unexplained(without: object = None) -> float:
        design = np.column_stack(
            [np.ones(len(place)), *(columns for name, columns in terms.items() if name != without)]
        )
        return float(np.mean((place - design @ np.linalg.lstsq(design, place)[0]) ** 2))

    rows, rest = [], unexplained()
    for name, columns in terms.items():
        gain = unexplained(without=name) - rest
        clear = gain / columns.shape[1] > CLEAR * rest / spare
        best = settings[name].iloc[place.argmin()]
        rows.append({"setting": name, "share": gain / place.var(), "clear": clear, "best": best})
    return pd.DataFrame(rows).sort_values("share", ascending=False, ignore_index=True)


def _terms(values: pd.Series) -> Floats:
    """With shape (trials, coefficients)."""
    if not pd.api.types.is_numeric_dtype(values) or values.nunique() == 2:
        return pd.get_dummies(values, drop_first=True).to_numpy(float)
    order = values.rank(pct=True).fillna(0.5).to_numpy() - 0.5
    return np.column_stack([order, order**2])
