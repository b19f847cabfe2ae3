"""Galaxy properties: what each is called, its unit, and where SUBFIND keeps it."""

from typing import NamedTuple

MASS_CUT = 5e8
MASS_UNIT = 1e10


class Property(NamedTuple):
    name: str
    field: str = ""  # in the catalog's Subhalo group; a vector stands for its norm. Empty for a table's own column
    unit: str = ""
    symbol: str = ""  # in LaTeX
    particle_type: int | None = None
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
