"""Galaxy properties: what each is called, its unit, and where SUBFIND keeps it."""

from typing import NamedTuple

MASS_CUT = 5e8
MASS_UNIT = 1e10
FIRST_SUBHALO = "GroupFirstSub"  # a galaxy is a central if this field of some halo points to it
BANDS = "UBVKgriz"  # the columns of SubhaloStellarPhotometrics


class Property(NamedTuple):
    """One quantity that galaxies have. Stores and model files keep these as JSON, through `_asdict()`."""

    name: str
    field: str = ""  # SUBFIND's: Subhalo* is the galaxy's own, Group* its host's. Empty for a table's own column
    unit: str = ""
    symbol: str = ""  # in LaTeX
    particle_type: int | None = None  # or the band: which of the field's columns. Without it, a vector gives its norm
    logarithmic: bool = True  # never negative, and models take its logarithm; otherwise they take it as it is

    @property
    def scale(self) -> float:
        """What turns the file's value into `unit`."""
        return MASS_UNIT if self.unit == "Msun/h" else 1.0


_PAPER = [
    Property("Mg", "SubhaloMassType", "Msun/h", r"M_\mathrm{g}", particle_type=0),
    Property("MBH", "SubhaloBHMass", "Msun/h", r"M_\mathrm{BH}"),
    Property("Mstar", "SubhaloMassType", "Msun/h", r"M_*", particle_type=4),
    Property("Mt", "SubhaloMass", "Msun/h", r"M_\mathrm{t}"),
    Property("Vmax", "SubhaloVmax", "km/s", r"V_\mathrm{max}"),
    Property("sigma_v", "SubhaloVelDisp", "km/s", r"\sigma_v"),
    Property("Zg", "SubhaloGasMetallicity", "mass fraction", r"Z_\mathrm{g}"),
    Property("Zstar", "SubhaloStarMetallicity", "mass fraction", r"Z_*"),
    Property("SFR", "SubhaloSFR", "Msun/yr", r"\mathrm{SFR}"),
    Property("J", "SubhaloSpin", "kpc/h km/s", r"J"),
    Property("V", "SubhaloVel", "km/s", r"V"),
    Property("Rstar", "SubhaloHalfmassRadType", "kpc/h", r"R_*", particle_type=4),
    Property("Rt", "SubhaloHalfmassRad", "kpc/h", r"R_\mathrm{t}"),
    Property("Rmax", "SubhaloVmaxRad", "kpc/h", r"R_\mathrm{max}"),
]
PROPERTIES = {definition.name: definition for definition in _PAPER}  # the paper's 14

_OTHERS = [
    *(
        Property(f"mag_{band}", "SubhaloStellarPhotometrics", "mag", f"M_{band}", column, logarithmic=False)
        for column, band in enumerate(BANDS)
    ),
    Property("central", FIRST_SUBHALO, symbol=r"\mathrm{central}", logarithmic=False),
    Property("Mhost", "Group_M_Crit200", "Msun/h", r"M_\mathrm{200c}"),
]
KNOWN = PROPERTIES | {definition.name: definition for definition in _OTHERS}
_BY_LOWER_CASE = {name.lower(): definition for name, definition in KNOWN.items()}


def known_property(name: str) -> Property | None:
    return _BY_LOWER_CASE.get(name.lower())
