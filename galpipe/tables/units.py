"""The units that a table states, and how its values become galpipe's."""

import math
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError

HUBBLE = 0.6711  # h, in every CAMELS set that does not vary it
LN10 = math.log(10)  # times X and an error in dex, it gives that error in X's unit
MAX_UNIT = 100  # characters

_PURE_NUMBER = re.compile(r"(?i)|-+|none|dimensionless|(mass )?fraction")
_LOGARITHM = re.compile(r"\[(.+)\]|(?:dex|log|log10|lg) ?\((.+)\)")  # the CDS's; astropy's, FITS's and the VO's
_FRAME = re.compile(r"\b(c|comoving |p|physical |proper )(?=[kM]pc)")
_SPELLINGS = {
    r"(?<![A-Za-z_])(little)?h(?![A-Za-z_])": "little_h",  # astropy would read h as an hour
    r" */ *little_h(?= [A-Za-z])": " little_h-1",  # and kpc/h km/s as kpc/(h km s)
    r"\bMsol\b": "Msun",
}


class Conversion(NamedTuple):
    factor: float = 1.0
    logarithmic: bool = False
    assumes_h: bool = False
    uses_z: bool = False

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.factor == 1 and not self.logarithmic:
            return values
        values = values.astype(float, copy=False)
        with np.errstate(over="ignore"):
            return self.factor * (10**values if self.logarithmic else values)


def states_no_unit(unit: str) -> bool:
    return bool(_PURE_NUMBER.fullmatch(unit))


def conversion(definition: Property, unit: str, z: float) -> Conversion:
    """From `unit` to the unit of a property or parameter. Raises ValueError where that is not certain.

    >>> conversion(Property("Rstar", unit="kpc/h"), "Mpc/h", z=0).factor
    1000.0
    """
    unit, target = " ".join(unit.split()), definition.unit
    if unit == target or states_no_unit(unit):
        return Conversion()
    if unit == f"dex({target})":
        return Conversion(logarithmic=True)
    frame = _FRAME.search(unit) if target == "kpc/h" else None
    try:
        stated, power_of_h, logarithmic = _parse(_FRAME.sub("", unit) if frame else unit)
        wanted, wanted_power_of_h, kept_as_logarithm = _parse("" if states_no_unit(target) else target)
        if kept_as_logarithm:
            raise ValueError(target)
        factor = stated.to(wanted) * HUBBLE ** (power_of_h - wanted_power_of_h)
    except (ValueError, TypeError, ArithmeticError) as error:
        raise ValueError(f"cannot be converted with certainty to {target or 'a pure number'}") from error
    ambiguous = target == "kpc/h" and not frame and not power_of_h
    physical = bool(frame and frame[1].startswith("p"))
    if ambiguous and z > 0:
        raise ValueError(f"may be comoving or physical, which differ at z = {z:g}; ckpc or pkpc would say which")
    if physical:
        factor *= 1 + z
    return Conversion(float(f"{factor:.12g}"), logarithmic, power_of_h != wanted_power_of_h, ambiguous or physical)


def astropy_header(path: Path, lines: Sequence[str]) -> tuple[dict[str, str], str, dict[str, Any]]:
    """Each column's unit, the separator and the metadata, from astropy's YAML in ECSV and Parquet files."""
    from astropy.table.meta import YamlParseError, get_header_from_yaml

    try:
        header = get_header_from_yaml(lines)
        units = {column["name"]: column.get("unit") or "" for column in header["datatype"]}
        separator = header.get("delimiter", " ")
        metadata = dict(header.get("meta", {}))
        if not units or separator not in (" ", ",") or not all(isinstance(x, str) for x in (*units, *units.values())):
            raise ValueError
    except (YamlParseError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise GalpipeError(f"{path} has a damaged description of its columns. Export the table again.") from error
    return units, separator, metadata


def _parse(text: str) -> tuple[Any, float, bool]:
    """The unit without h, the power of h, and whether the values are its decimal logarithm."""
    from astropy import units

    if len(text) > MAX_UNIT or text == "dex":  # dex of what?
        raise ValueError(text)
    if logarithm := _LOGARITHM.fullmatch(text):
        text = logarithm[1] or logarithm[2]
    little_h = units.def_unit("little_h")
    for pattern, spelling in _SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    with units.add_enabled_units([little_h]), warnings.catch_warnings(action="ignore"):
        unit = units.Unit(text)
    logarithmic = bool(logarithm)
    if not isinstance(unit, units.UnitBase) or (logarithmic and not unit.bases):
        raise ValueError(text)
    power = dict(zip(unit.bases, unit.powers, strict=True)).get(little_h, 0)
    return unit / little_h**power, float(power), logarithmic
