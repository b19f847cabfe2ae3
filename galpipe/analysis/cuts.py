"""Ways to drop outliers: the paper's, which needs the true value, and the model's flag, which does not."""

import numpy as np
import pandas as pd

from galpipe.analysis.metrics import galaxy_chi2, triple

ALL, FLAG = "none", "flag"
CHI2_LIMITS = {"chi2<3": 3, "chi2<5": 5, "chi2<7": 7}
PAPERS_CUT = "chi2<7"
CUTS = (ALL, *CHI2_LIMITS, FLAG)


def kept_by(cut: str, predictions: pd.DataFrame, parameter: str) -> pd.Series:
    if cut in CHI2_LIMITS:
        return galaxy_chi2(predictions, parameter) < CHI2_LIMITS[cut]
    return ~predictions["outlier"] if cut == FLAG else pd.Series(True, predictions.index)


def cut_curves(predictions: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """RMSE and chi2 against the fraction kept, dropping galaxies by outlier score, by chi2, or at random."""
    truth, mean, _ = (predictions[column].to_numpy(float) for column in triple(parameter))
    chi2 = galaxy_chi2(predictions, parameter).to_numpy(float)
    orders = {
        "outlier_score": np.argsort(predictions["outlier_score"].to_numpy()),
        "chi2": np.argsort(chi2),
        "random": np.random.default_rng(0).permutation(len(chi2)),
    }
    counts = np.unique(np.ceil(np.arange(20, 101) * len(chi2) / 100).astype(int))
    return pd.concat(
        pd.DataFrame(
            {
                "dropped_by": name,
                "kept": counts / len(chi2),
                "rmse": np.sqrt(np.cumsum((truth - mean)[order] ** 2)[counts - 1] / counts),
                "chi2": np.cumsum(chi2[order])[counts - 1] / counts,
            }
        )
        for name, order in orders.items()
    )
