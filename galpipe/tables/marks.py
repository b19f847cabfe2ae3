"""Numbers that catalogs write for "not measured", such as -99, where no galaxy could have that value."""

import re

import numpy as np

from galpipe.catalog.properties import Property
from galpipe.tables.units import Conversion

UPPER, LOWER = -1, 1  # the values of l_X for a limit; it is 0 for a measurement
USUAL_MARKS = (-99, -999, -9999, -99999)
LARGEST_LOGARITHM = 90  # or magnitude
LARGEST_ERROR = 9  # dex, or magnitudes
_NINES = (9.9, 9.99, 9.999)
_POSSIBLE = {  # by unit: far beyond any galaxy, both ways
    "Msun/h": (10, 1e18),
    "km/s": (1e-4, 1e6),
    "kpc/h": (1e-6, 1e6),
    "kpc/h km/s": (1e-6, 1e8),
    "Msun/yr": (1e-8, 1e6),
    "mass fraction": (1e-8, 1),
}


def is_logarithm(definition: Property) -> bool:
    """Whether a signed property is itself a logarithm or a magnitude."""
    is_named_so = re.match(r"mag$|dex|log|\[", definition.unit) or definition.name.lower().startswith("log")
    return not definition.logarithmic and bool(is_named_so)


def evident_marks(definition: Property, convert: Conversion, values: np.ndarray) -> np.ndarray:
    """True for the marks in a column of logarithms or magnitudes, where they would otherwise pass for faint galaxies.

    A mark is a whole number or a run of nines that is also impossible, so a log Mstar of 9.99 is a measurement.

    >>> sfr = Property("SFR", unit="Msun/yr")
    >>> evident_marks(sfr, Conversion(logarithmic=True), np.array([-99, -9.99, -3, -np.inf])).tolist()
    [True, True, False, False]
    """
    size = np.where(np.isfinite(values), np.abs(values), np.nan)  # -inf is the logarithm of a true zero
    marks = size >= LARGEST_LOGARITHM
    if convert.logarithmic and definition.unit in _POSSIBLE:
        least, most = _POSSIBLE[definition.unit]
        converted = convert(values)
        is_round = (size == np.round(size)) | np.isin(size.astype(float).round(4), _NINES)
        marks |= is_round & ((converted < least) | (converted > most))
    return marks
