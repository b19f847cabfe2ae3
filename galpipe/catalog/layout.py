"""CAMELS's names: suites, simulations, snapshots, the public tree's paths, and the redshift rule."""

import re
from collections.abc import Iterable
from pathlib import Path

from galpipe.errors import GalpipeError

SUITES = ("Astrid", "IllustrisTNG", "SIMBA", "Magneticum", "Swift-EAGLE", "Ramses", "Enzo", "CROCODILE", "Obsidian")
PRIVATE_SUITES = ("Magneticum", "Ramses", "Enzo", "CROCODILE", "Obsidian")
VOLUME = "L25n256"  # the first generation's. A suite in another volume is named like IllustrisTNG-L50n512
SET_VOLUMES = {"SB35": "L50n512"}  # sets that exist in no other
PAPER_REDSHIFTS = (0.0, 1.0, 2.0, 3.0)
Z_TOLERANCE = 0.1  # between the redshift that a user asks for and a snapshot's
SAME_EPOCH = 0.06  # between a model's and its galaxies': z = 1 in one suite meets z = 1.05 in another
SET = re.compile(r"(?i:LH|CV|EX|BE|SB\d+|1P)|[A-Z]{2}\d*", re.ASCII)

# By snapshot number, as of 2024. Astrid has them all.
REDSHIFTS = (
    14.99, 13.34, 11.98, 11.20, 10.48, 9.69, 9.00, 8.49, 8.01, 7.60, 7.24, 6.89, 6.56, 6.28, 6.01, 5.75, 5.50,
    5.23, 5.00, 4.80, 4.61, 4.45, 4.30, 4.15, 4.01, 3.87, 3.73, 3.62, 3.49, 3.36, 3.24, 3.12, 3.01, 2.90, 2.80,
    2.72, 2.63, 2.54, 2.46, 2.38, 2.30, 2.22, 2.15, 2.07, 2.00, 1.93, 1.86, 1.80, 1.73, 1.67, 1.60, 1.54, 1.48,
    1.43, 1.37, 1.30, 1.26, 1.20, 1.14, 1.09, 1.05, 1.00, 0.95, 0.90, 0.86, 0.82, 0.77, 0.73, 0.69, 0.65, 0.61,
    0.58, 0.54, 0.50, 0.47, 0.43, 0.40, 0.37, 0.34, 0.30, 0.27, 0.24, 0.21, 0.18, 0.15, 0.13, 0.10, 0.07, 0.05,
    0.02, 0.00,
)  # fmt: skip
COMMON_SNAPSHOTS = (14, 18, 24, 28, *range(32, 91, 2))


def name_key(name: str) -> str:
    """What is left of a name without its letter case and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def canonical_suite(name: str, set: str = "") -> str:
    """A CAMELS suite as its folder is spelt, with the volume that it or `set` implies; any other name as it is.

    >>> canonical_suite("swifteagle"), canonical_suite("illustristng", "SB35")
    ('Swift-EAGLE', 'IllustrisTNG-L50n512')
    """
    code, volume = split_volume(name)
    suite = next((suite for suite in SUITES if name_key(suite) == name_key(code)), None)
    if suite is None:
        return name
    volume = SET_VOLUMES.get(set.upper(), volume)
    return suite if volume == VOLUME else f"{suite}-{volume}"


def split_volume(suite: str) -> tuple[str, str]:
    """The names of the suite's folder and of the volume's.

    >>> split_volume("IllustrisTNG-L50n512"), split_volume("Astrid")
    (('IllustrisTNG', 'L50n512'), ('Astrid', 'L25n256'))
    """
    match = re.fullmatch(r"(?i)(.+)[-_]L(\d+)n(\d+)", suite)
    return (match[1], f"L{match[2]}n{match[3]}") if match else (suite, VOLUME)


def nearest(redshifts: Iterable[float], z: float, within: float = Z_TOLERANCE) -> float | None:
    """The redshift that stands for `z`: the nearest in reach, and of two equally near, the higher.

    >>> nearest([0.0, 0.95, 1.05], 1)
    1.05
    """
    distances = {found: round(abs(found - z), 6) for found in redshifts}
    near = [found for found, distance in distances.items() if distance <= within]
    return min(near, key=lambda found: (distances[found], -found), default=None)


def list_redshifts(redshifts: Iterable[float]) -> str:
    return "z = " + ", ".join(f"{z:g}" for z in sorted(redshifts))


def snapshot(suite: str, z: float) -> tuple[int, float]:
    """The number and true redshift of the public snapshot that stands for `z`."""
    numbers = range(len(REDSHIFTS)) if canonical_suite(suite) == "Astrid" else COMMON_SNAPSHOTS
    held = {REDSHIFTS[number]: number for number in numbers}
    found = nearest(held, z)
    if found is None:
        raise GalpipeError(f"{suite} has no snapshot within {Z_TOLERANCE} of z = {z:g}. It has {list_redshifts(held)}.")
    return held[found], found


def catalog_path(suite: str, set: str, simulation: str, snapshot: int) -> Path:
    return Path("FOF_Subfind", *split_volume(suite), set, simulation, f"groups_{snapshot:03d}.hdf5")


def table_folders(suite: str) -> list[str]:
    """The folders of Parameters/ that may hold a suite's tables."""
    code = split_volume(suite)[0]
    return [code, "EAGLE"] if code == "Swift-EAGLE" else [code]


def table_path(suite: str, set: str) -> Path:
    code, volume = split_volume(suite)
    return Path("Parameters", code, f"CosmoAstroSeed_{code.replace('-', '')}_{volume}_{set}.txt")


def info_path(suite: str, set: str) -> Path:
    """The file that names the columns of a Sobol set's table, which those of SB26 and SB28 do not."""
    code, volume = split_volume(suite)
    spelling = {"CROCODILE": "crocodile", "Swift-EAGLE": "EAGLE"}.get(code, code)
    suffix = "txt" if suite == "IllustrisTNG" else "csv"
    return Path("Parameters", code, f"Info_{spelling}_{volume}_{set.removeprefix('SB')}params.{suffix}")
