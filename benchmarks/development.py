"""The development sets: real galaxies of other codes, and the sizes of the shifts that follow from them."""

from pathlib import Path
from typing import NamedTuple

import h5py
import pandas as pd

import galpipe
from benchmarks.harness import Bench
from galpipe.analysis.departures import departures, measured_sizes
from galpipe.catalog.properties import PROPERTIES

STAR_FORMING = "SFR>0,central=1"
TRAINING = "simulation < 768"


class DevelopmentSet(NamedTuple):
    name: str
    code: str
    galaxies: pd.DataFrame
    select: str = ""
    mass_cut: float = 5e8

    @property
    def properties(self) -> list[str]:
        return [name for name in PROPERTIES if name in self.galaxies]

    @property
    def task(self) -> dict:
        return {"properties": self.properties, "select": self.select, "mass_cut": self.mass_cut}

    def selected(self, galaxies: pd.DataFrame) -> pd.DataFrame:
        heavy = galaxies.query(f"Mstar >= {self.mass_cut}")
        return heavy.query("SFR > 0 and central == 1") if self.select else heavy


def tng100_2(data: Path) -> pd.DataFrame:
    """With its spurious objects."""
    galaxies = pd.read_csv(data / "tng100/tng100-2_galaxies.csv")
    return galaxies.assign(simulation="TNG100-2", Omega_m=0.3089, Omega_b=0.0486)


def read(data: Path) -> list[DevelopmentSet]:
    def table(name: str) -> pd.DataFrame:
        return pd.read_parquet(data / f"other-codes/{name}.parquet")

    return [
        DevelopmentSet("CAMELS-TNG 1P", "TNG", table("camels_tng_1p"), mass_cut=6.8e8),
        DevelopmentSet("TNG100-1", "TNG", table("tng100_sf"), STAR_FORMING),
        DevelopmentSet("TNG100-2", "TNG", tng100_2(data).query("SubhaloFlag != 0")),
        DevelopmentSet("Illustris-1", "Illustris", table("illustris1_sf"), STAR_FORMING),
        DevelopmentSet("EAGLE", "EAGLE", table("eagle_massive"), mass_cut=6.78e9),
    ]


def sb7(bench: Bench) -> pd.DataFrame:
    """With `central`."""
    with h5py.File(bench.data / "astrid_sb7_central.h5") as file:
        return galpipe.load(bench.work("real")).assign(central=file["central"][:])


def sizes(astrid: pd.DataFrame, sets: list[DevelopmentSet]) -> pd.Series:
    """Against Astrid's training simulations. A code with several sets counts once."""
    training, squares = astrid.query(TRAINING), {}
    for one in sets:
        fiducial = one.selected(one.galaxies.query("abs(Omega_m - 0.3) < 0.03"))
        squares[one.code, one.name] = departures(fiducial, one.selected(training), one.properties)["rms"] ** 2
    return measured_sizes(pd.DataFrame(squares).T.groupby(level=0).mean() ** 0.5, training)


def measure(bench: Bench) -> None:
    astrid, sets = sb7(bench), read(bench.data)
    for left_out in ("none", *dict.fromkeys(one.code for one in sets)):
        found = sizes(astrid, [one for one in sets if one.code != left_out])
        bench.record(
            f"Sizes in dex, leaving out {left_out}", ", ".join(f"{name} {size:.2f}" for name, size in found.items())
        )
