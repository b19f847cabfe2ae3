"""How far a whole catalog may be shifted when it comes from another code, or from the sky."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from galpipe.catalog.properties import Property

if TYPE_CHECKING:
    import pandas as pd

HUBBLE = "h"  # as a name among the sizes: one shift of everything whose unit carries h

# In dex. `analysis.departures` measured them on IllustrisTNG, Illustris and EAGLE, against Astrid. Since codes are
# compared at one stellar mass, the sizes of Mstar and h are assumed, and not measured.
SIZES = {
    "Mg": 0.20,
    "MBH": 0.20,
    "Mstar": 0.15,
    "Mt": 0.11,
    "Vmax": 0.07,
    "sigma_v": 0.09,
    "Zg": 0.19,
    "Zstar": 0.11,
    "SFR": 0.18,
    "J": 0.21,
    "V": 0.34,
    "Rstar": 0.14,
    "Rt": 0.22,
    "Rmax": 0.09,
    HUBBLE: 0.10,
}
SHARE_OF_SCATTER = 0.5  # for any other property: what those codes' departures typically are
MASS_BIN = 0.25  # dex


def shift_sizes(
    properties: Sequence[Property], chosen: Mapping[str, float], survey: Mapping[str, float], galaxies: "pd.DataFrame"
) -> dict[str, float]:
    """The user's size for each property, or else the measured one, or else a share of its scatter in `galaxies`.

    A `survey`'s own systematics come on top, in quadrature: its zero points are independent of the code's faults.
    """
    sizes = SIZES | dict(chosen)
    for column in properties:
        if column.name not in sizes:
            sizes[column.name] = round(SHARE_OF_SCATTER * scatter(galaxies, column), 4)
    names = [*(column.name for column in properties), HUBBLE]
    return {name: round(float(np.hypot(sizes[name], survey.get(name, 0))), 4) for name in names}


def scatter(galaxies: "pd.DataFrame", column: Property) -> float:
    """At one stellar mass within a simulation: in dex, or in its unit if it is signed. A flag has none."""
    values = galaxies[column.name]
    if not column.logarithmic and (values == values.round()).all():
        return 0.0
    if column.logarithmic:
        values = values.where(values > 0).transform(np.log10)
    alike = values.groupby([galaxies["catalog_index"], np.log10(galaxies["Mstar"]) // MASS_BIN])
    residuals = (values - alike.transform("mean"))[alike.transform("count") > 1]
    return float(np.nan_to_num(residuals.std()))
