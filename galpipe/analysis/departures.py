"""How far another code's galaxies lie from the training code's, and the sizes of the shifts that follow."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.systematics import scatter
from galpipe.dataset.task import COSMOLOGY

TOLERANCE = 0.1  # dex: the departure that is worth moving one feedback parameter by one standard deviation
SMALL_SIMULATION = 100  # galaxies; one with fewer counts for less


def departures(code: pd.DataFrame, training: pd.DataFrame, properties: Sequence[str]) -> pd.DataFrame:
    """Each logarithmic property's departure, in dex, at the same cosmology and stellar mass.

    A model marginalises over feedback in any case, so the comparison is with the feedback that matches best. With m
    the log of Mstar less its mean in `code`, and theta the standardised log of the parameters about the code's,

        log p = a + b m + c m^2 + theta . (d + e m) + f . theta^2

    is fitted to the training simulations near theta = 0, and a straight line in m to what the code leaves of that.
    The last term is for the cosmological parameters alone. Without it, their curvature would pass for a zero point.

    Args:
        code: Galaxies at about one cosmology, which its columns give.
        training: From `galpipe.load`, with the same selection and mass cut. Its A_* columns are the feedback.
        properties: Those to compare. Mstar is passed over.

    Returns:
        For each property, that line's `zero_point`, its `tilt` for each dex of Mstar, and its `rms` over the galaxies.
    """
    cosmology = [name for name in COSMOLOGY if name in code and name in training and training[name].nunique() > 1]
    feedback = [name for name in training.columns if name.startswith("A_") and training[name].nunique() > 1]
    theta, weight = _nearness(training, code[cosmology].median().to_dict() | dict.fromkeys(feedback, 1.0))

    pivot, spread = np.log10(code["Mstar"].to_numpy(float)).mean(), np.log10(code["Mstar"].to_numpy(float)).std()
    m, code_m = (np.log10(frame["Mstar"].to_numpy(float)) - pivot for frame in (training, code))
    design = np.column_stack([m**0, m, m**2, theta, theta * m[:, None], theta[:, : len(cosmology)] ** 2])
    to_dex = np.array([1, spread])  # a tilt counts by what it does across the code's masses

    names, lines, responses = [name for name in properties if name != "Mstar"], [], []
    for name in names:
        values, code_values = training[name].to_numpy(float), code[name].to_numpy(float)
        rows, code_rows = values > 0, code_values > 0
        weighted = design[rows].T * weight[rows]
        fit = np.linalg.lstsq(weighted @ design[rows], weighted @ np.log10(values[rows]))[0]
        residuals = np.log10(code_values[code_rows]) - np.polyval(fit[2::-1], code_m[code_rows])
        lines.append(np.polyfit(code_m[code_rows], residuals, 1)[::-1] * to_dex)
        d_and_e = fit[3 : 3 + 2 * theta.shape[1]].reshape(2, -1)
        responses.append(d_and_e[:, len(cosmology) :] * to_dex[:, None])  # of the feedback

    line, response = np.concatenate(lines), np.concatenate(responses)  # (2 properties,) and (2 properties, feedback)
    best = np.linalg.solve(response.T @ response + TOLERANCE**2 * np.eye(len(feedback)), response.T @ line)
    zero_point, rise = (line - response @ best).reshape(-1, 2).T
    return pd.DataFrame({"zero_point": zero_point, "tilt": rise / spread, "rms": np.hypot(zero_point, rise)}, names)


def measured_sizes(measured: pd.DataFrame, training: pd.DataFrame) -> pd.Series:
    """The rms over codes. `measured` has a row of rms departures for each code, with NaN for a property that it lacks.

    Few codes have every property, so one more is imagined, which departs by the median share of each one's scatter.
    """
    catalogs = training.assign(catalog_index=training["simulation"])
    scatters = pd.Series({name: scatter(catalogs, column) for name, column in PROPERTIES.items() if name != "Mstar"})
    imagined = np.nanmedian(measured / scatters) * scatters
    return (pd.concat([measured, imagined.to_frame().T]) ** 2).mean()[scatters.index] ** 0.5


def _nearness(training: pd.DataFrame, point: dict) -> tuple[np.ndarray, np.ndarray]:
    """Each galaxy's theta, and a weight that falls with its length and gives large simulations no more say."""
    logs = np.log(training[list(point)].to_numpy(float) / list(point.values()))
    theta = logs / logs[~training["simulation"].duplicated()].std(0)
    count = training.groupby("simulation")["Mstar"].transform("size").clip(lower=SMALL_SIMULATION).to_numpy()
    return theta, np.exp(-0.5 * (theta**2).sum(1)) / count
