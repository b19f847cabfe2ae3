"""Names of properties and parameters, as matplotlib typesets them."""

from galpipe.catalog.properties import KNOWN

PARAMETER_SYMBOLS = {"Omega_m": r"\Omega_\mathrm{m}", "Omega_b": r"\Omega_\mathrm{b}", "sigma_8": r"\sigma_8"} | {
    f"A_{process}": rf"A_\mathrm{{{process}}}" for process in ("SN1", "SN2", "AGN1", "AGN2")
}
UNITS = {"Msun/h": r"h^{-1}\,\mathrm{M}_\odot", "km/s": r"\mathrm{km\,s^{-1}}", "kpc/h": r"h^{-1}\,\mathrm{kpc}"}
UNITS["Msun/yr"] = r"\mathrm{M_\odot\,yr^{-1}}"


def plain(text: str) -> str:
    """Names from users' files are never read as mathematics."""
    return text.replace("$", r"\$")


def symbol(name: str) -> str:
    latex = KNOWN[name].symbol if name in KNOWN else PARAMETER_SYMBOLS.get(name)
    return f"${latex}$" if latex else plain(name)


def log_label(name: str) -> str:
    if name not in KNOWN:
        return rf"$\log_{{10}}$ {plain(name)}"
    latex, unit = KNOWN[name].symbol, UNITS.get(KNOWN[name].unit)
    return rf"$\log_{{10}}({latex}\,/\,{unit})$" if unit else rf"$\log_{{10}} {latex}$"
