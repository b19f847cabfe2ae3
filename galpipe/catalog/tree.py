"""Finding the sets of simulations, and their parameter tables, in a raw tree of any CAMELS layout."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from galpipe.catalog.layout import SET, SUITES, VOLUME, canonical_suite, name_key, table_folders, table_path
from galpipe.catalog.parameters import simulation_name
from galpipe.errors import GalpipeError

MAX_DEPTH = 7  # folders below the raw tree's root; the public tree has 5
VOLUME_FOLDER = re.compile(r"L\d+n\d+")
PUBLISHED_FILE = re.compile(r"galaxies_(?P<suite>.+)_z=(?P<z>\d+\.\d+)\.txt")
GENERIC_FOLDERS = ("fofsubfind", "sims")


@dataclass
class Holding:
    """What a raw tree has of one set of one suite."""

    suite: str
    set: str
    folders: dict[str, list[Path]] = field(default_factory=dict)  # by simulation
    published: dict[Path, float] = field(default_factory=dict)  # text files, and their redshifts
    homes: list[Path] = field(default_factory=list)  # the folders that hold these

    @property
    def label(self) -> str:
        return f"{self.suite} {self.set}"

    @property
    def unsuitable(self) -> str | None:
        """What it is, if it is nothing to train on."""
        if _is_dark(self.suite):
            return "dark-matter-only"
        if self.set.startswith("GZ") and any("zoom" in home.parts for home in self.homes):
            return "zooms of single halos"
        return None

    def table(self) -> Path:
        """The parameter table: the one most exactly named, and of those the nearest."""
        suite = name_key(self.suite)
        anywhere = [f"cosmoastroseed{suite}{self.set.lower()}", f"cosmoastroseed{suite}"]
        within_suite = [f"cosmoastroseed{self.set.lower()}", "cosmoastroseedparams", "cosmoastroseed"]
        if self.set == "LH":
            anywhere.append(f"latinhypercubeparams{suite}")
            within_suite.append("latinhypercubeparams")
        found = [
            (names.index(key), order, path)
            for order, (place, own) in enumerate(self._places())
            for names in [anywhere + within_suite if own else anywhere]
            for path in _entries(place)
            if path.suffix.lower() in (".txt", ".csv", ".tsv")
            and (key := name_key(path.stem.replace(VOLUME, ""))) in names
        ]
        if not found:
            raise GalpipeError(
                f"{self.homes[0]} has no parameter table. Download {table_path(self.suite, self.set)} into the "
                "raw tree, or put it beside the simulations' folders."
            )
        return min(found)[-1]

    def _places(self) -> Iterator[tuple[Path, bool]]:
        """Where a table may lie, nearest first, and whether that place is this suite's alone."""
        for home in dict.fromkeys([*self.homes, *map(Path.resolve, self.homes)]):
            depth = len(home.parts) - len(_suite_folder(home).parts)
            for level, folder in enumerate([home, *home.parents][: depth + 3]):
                yield folder, level <= depth
                yield folder / "Parameters", level <= depth
                for entry in _entries(folder / "Parameters"):
                    if name_key(self.suite).startswith(name_key(entry.name)) or entry.name in table_folders(self.suite):
                        yield entry, True


def find_holdings(raw: Path) -> list[Holding]:
    """Every set under `raw`, which may be a tree's root, a suite's folder, a set's or a simulation's."""
    if not raw.is_dir():
        raise GalpipeError(
            f"{raw} is not a folder. Name a table or the folder of CAMELS catalogs, or make one with "
            "`galpipe fetch` or `galpipe mock`."
        )
    holdings: dict[tuple[str, str], Holding] = {}
    suite_of = cache(_suite)

    def holding(suite: str, set: str, home: Path) -> Holding:
        found = holdings.get((suite, set)) or holdings.setdefault((suite, set), Holding(suite, set))
        if home not in found.homes:
            found.homes.append(home)
        return found

    for path in _walk(Path(os.path.normpath(raw.absolute())), MAX_DEPTH, set()):
        home = path.parent
        if match := PUBLISHED_FILE.fullmatch(path.name):
            holding(canonical_suite(match["suite"]), "LH", home).published[path] = float(match["z"])
        elif name := simulation_name(path.name):
            holding(suite_of(home), name.partition("_")[0], home).folders.setdefault(name, []).append(path)
    if not holdings:
        raise GalpipeError(
            f"{raw} holds no simulation folders, such as LH_0, within {MAX_DEPTH} levels. "
            "Name the folder of CAMELS catalogs, or fill this one with `galpipe fetch`."
        )
    return [holdings[key] for key in sorted(holdings)]


def holds_more_than(raw: Path, simulations: int) -> bool:
    """Whether the tree has more simulation folders than that. The search ends as soon as it is known."""
    return any(islice(_walk(raw.absolute(), MAX_DEPTH, set()), simulations, None))


def _entries(folder: Path) -> list[Path]:
    """Nothing, for a folder that is absent or closed to this user."""
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]  # noqa: PTH208
    except OSError:
        return []


def _walk(path: Path, depth: int, seen: set[Path]) -> Iterator[Path]:
    """Simulation folders and published galaxy files. Links are followed, each target once."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a link into a private folder)
        if PUBLISHED_FILE.fullmatch(path.name):
            yield path
    elif simulation_name(path.name):
        yield path
    elif depth and (target := path.resolve()) not in seen:
        seen.add(target)
        for entry in _entries(path):
            yield from _walk(entry, depth - 1, seen)


def _suite_folder(home: Path) -> Path:
    def is_generic(name: str) -> bool:
        return bool(SET.fullmatch(name) or VOLUME_FOLDER.fullmatch(name)) or name_key(name) in GENERIC_FOLDERS

    return next(folder for folder in (home, *home.parents) if not is_generic(folder.name))


def _suite(home: Path) -> str:
    """The CAMELS suite that the folders name, or else a table beside them; or else the folder's own name."""
    folder = _suite_folder(home)
    inside = [home, *home.parents][: len(home.parts) - len(folder.parts) + 1]
    tables = (path.stem for place in inside for path in _entries(place) if path.name.startswith(("Cosmo", "latin")))
    in_tables = {canonical_suite(word) for stem in tables for word in stem.split("_")}.intersection(SUITES)
    names = [folder.name, _suite_folder(home.resolve()).name]
    if len(in_tables) == 1 and not _is_dark(folder.name):
        names += in_tables
    suite = next((suite for suite in map(canonical_suite, names) if suite in SUITES), folder.name)
    volumes = [place.name for place in inside if VOLUME_FOLDER.fullmatch(place.name) and place.name != VOLUME]
    return "-".join([suite, *volumes])


def _is_dark(suite: str) -> bool:
    """Whether this is how CAMELS names a suite's dark-matter-only twin."""
    return "_DM" in suite
