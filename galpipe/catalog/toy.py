"""A toy model of galaxies, for mock catalogs. It shows how the pipeline works, and nothing about the Universe.

Omega_m enters through the baryon fraction Omega_b / Omega_m, which scales every baryonic mass, and weakly, with
sigma_8, through the number and concentration of halos. Feedback moves galaxies, and each suite has its own habits.
"""

from typing import NamedTuple

import numpy as np

from galpipe.catalog.parameters import OMEGA_B

G = 4.301e-6  # kpc km^2 / s^2 / Msun
LOWEST_MSTAR = 1e8
FREAKS = 0.01  # the share of galaxies with one property far off


class Code(NamedTuple):
    """How a suite differs: offsets in dex, and the strength of its feedback."""

    stars: float = 0
    gas: float = 0
    metals: float = 0
    sizes: float = 0
    holes: float = 0
    feedback: float = 1
    odd_share: float = 0  # of galaxies of a kind that Astrid lacks
    odd_kind: tuple[tuple[str, float], ...] = ()


COMPACT = (("Mstar", 0.25), ("Mg", 0.2), ("MBH", 0.8), ("Rstar", -0.45), ("sigma_v", 0.06))
BLOWN_OUT = (("Mstar", -0.15), ("Mg", -0.3), ("SFR", 0.7), ("Rstar", 0.4), ("Zg", 0.35))
CODES = {
    "Astrid": Code(feedback=1.3),
    "IllustrisTNG": Code(stars=0.01, gas=0.02, metals=0.05, sizes=-0.05, holes=0.2, odd_share=0.1, odd_kind=COMPACT),
    "SIMBA": Code(
        stars=0.03, gas=-0.04, metals=-0.1, sizes=0.07, holes=-0.15, feedback=0.8, odd_share=0.1, odd_kind=BLOWN_OUT
    ),
    "Magneticum": Code(gas=0.04, metals=0.05, sizes=0.1, holes=0.1, feedback=0.9, odd_share=0.15, odd_kind=COMPACT),
}


def draw_subhalos(code: Code, parameters: np.ndarray, z: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """The 14 properties of one simulation's subhalos, down to Mstar = 1e8 Msun/h."""
    omega_m, sigma_8 = parameters[:2]
    sn1, agn1, sn2, agn2 = code.feedback * np.log10(parameters[2:])
    matter, clustering, age = np.log10([omega_m / 0.3, sigma_8 / 0.8, 1 / (1 + z)])
    count = rng.poisson(420 * 10 ** (1.05 * matter + 0.3 * clustering + 0.45 * age))

    def scatter(dex: float) -> np.ndarray:
        return rng.normal(0, dex, count)

    def chance(probability: float | np.ndarray) -> np.ndarray:
        return rng.random(count) < probability

    # From here on, quantities are log10, and `mass` is relative to 1e11 Msun/h.
    mass = -0.65 + rng.exponential(0.55 + 0.2 * age, count) % 3.5
    baryons = 11 + mass + np.log10(OMEGA_B / omega_m)
    heavy = 1 / (1 + 10 ** (1.5 * (0.8 - mass)))  # where black holes take over from supernovae
    satellite, odd = chance(0.3), chance(code.odd_share)
    stripped = satellite * rng.exponential(0.2, count)
    concentration = 0.25 * matter + 0.5 * clustering + 0.3 * age - 0.08 * mass + scatter(0.09)
    efficiency = -1.35 + 0.45 * mass - 0.75 * heavy * mass.clip(0) + code.stars + scatter(0.1)
    efficiency -= (1 - heavy) * (0.22 * sn1 + 0.2 * sn2) + 0.15 * heavy * agn2
    mstar = baryons + efficiency + 0.15 * age
    gas = baryons - 0.45 + code.gas - 0.3 * sn2 * (1 - heavy) - 0.15 * agn1 * heavy - 1.5 * stripped + scatter(0.06)
    zstar = -2.05 + 0.7 * (efficiency + 1.35) + 0.1 * mass - 0.2 * sn1 + 0.3 * age + code.metals + scatter(0.03)
    vmax = 1.95 + mass / 3 + 0.2 * concentration - 0.3 * age + scatter(0.008)
    total = 11 + mass - stripped
    radius = np.log10(G) + total - 2 * vmax - 0.3 - age
    spin = scatter(0.2)
    logs = {
        "Mg": gas,
        "MBH": mstar - 2.8 + 0.25 * mass - 0.35 * agn2 - 0.1 * agn1 + code.holes + scatter(0.2),
        "Mstar": mstar,
        "Mt": total,
        "Vmax": vmax,
        "sigma_v": vmax - 0.27 - 0.1 * stripped + scatter(0.015),
        "Zg": zstar + 0.05 - 0.35 * sn2 - 0.2 * sn1 + scatter(0.08),
        "Zstar": zstar,
        "SFR": 0.6 * gas + 0.4 * mstar - 10.2 - 1.2 * age + 0.15 * sn1 - 0.4 * agn1 * heavy + scatter(0.25),
        "J": radius + vmax - 1.1 + spin + scatter(0.1),
        "V": 2.2 + 0.55 * matter + clustering + 0.3 * age + 0.25 * satellite + scatter(0.22),
        "Rstar": 0.55 + 0.2 * mass + 0.3 * spin + 0.22 * sn1 + code.sizes + scatter(0.06),
        "Rt": radius + scatter(0.03),
        "Rmax": radius - 0.4 - concentration + scatter(0.06),
    }
    logs |= {name: logs[name] + odd * shift for name, shift in code.odd_kind}
    freak = np.where(chance(FREAKS), rng.choice([name for name in logs if name not in ("Mstar", "Mt")], count), "")
    offset = scatter(0.5)
    subhalos = {name: 10 ** (values + offset * (freak == name)) for name, values in logs.items()}
    gasless = satellite & chance(0.55 * 10**age)
    zeros = {
        "Mg": gasless,
        "Zg": gasless,
        "SFR": gasless | chance((0.15 + 0.5 * heavy) * 10**age),
        "MBH": mass + scatter(0.2) < -0.1 - code.holes,
    }
    for name, absent in zeros.items():
        subhalos[name][absent] = 0
    subhalos["Mt"] = np.maximum(subhalos["Mt"], subhalos["Mg"] + subhalos["Mstar"] + subhalos["MBH"])
    order = np.argsort(-total)
    return {name: values[order[subhalos["Mstar"][order] >= LOWEST_MSTAR]] for name, values in subhalos.items()}
