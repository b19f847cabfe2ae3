"""The paper's 14 galaxy properties: where SUBFIND keeps each, and its unit."""

from typing import NamedTuple

MASS_CUT = 5e8
MASS_UNIT = 1e10


class Property(NamedTuple):
    field: str  # in the catalog's Subhalo group; a vector stands for its norm
    unit: str
    symbol: str  # in LaTeX
    particle_type: int | None = None

    @property
    def scale(self) -> float:
        """What turns the file's value into `unit`."""
        return MASS_UNIT if self.unit == "Msun/h" else 1.0


PROPERTIES = {
    "Mg": Property("SubhaloMassType", "Msun/h", r"M_\mathrm{g}", particle_type=0),
    "MBH": Property("SubhaloBHMass", "Msun/h", r"M_\mathrm{BH}"),
    "Mstar": Property("SubhaloMassType", "Msun/h", r"M_*", particle_type=4),
    "Mt": Property("SubhaloMass", "Msun/h", r"M_\mathrm{t}"),
    "Vmax": Property("SubhaloVmax", "km/s", r"V_\mathrm{max}"),
    "sigma_v": Property("SubhaloVelDisp", "km/s", r"\sigma_v"),
    "Zg": Property("SubhaloGasMetallicity", "mass fraction", r"Z_\mathrm{g}"),
    "Zstar": Property("SubhaloStarMetallicity", "mass fraction", r"Z_*"),
    "SFR": Property("SubhaloSFR", "Msun/yr", r"\mathrm{SFR}"),
    "J": Property("SubhaloSpin", "kpc/h km/s", r"J"),
    "V": Property("SubhaloVel", "km/s", r"V"),
    "Rstar": Property("SubhaloHalfmassRadType", "kpc/h", r"R_*", particle_type=4),
    "Rt": Property("SubhaloHalfmassRad", "kpc/h", r"R_\mathrm{t}"),
    "Rmax": Property("SubhaloVmaxRad", "kpc/h", r"R_\mathrm{max}"),
}
