"""A set's catalogs sorted by redshift, which only their headers can tell: old snapshot 033 is z = 0, new 033 is not."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_low

from galpipe.catalog.galaxies import Source
from galpipe.catalog.layout import PAPER_REDSHIFTS, nearest
from galpipe.catalog.published import published_sources
from galpipe.catalog.subfind import SubfindFiles
from galpipe.catalog.tree import Holding
from galpipe.errors import GalpipeError, explain

CATALOG = re.compile(r"((?:groups|fof_subhalo_tab)_\d+)(\.\d+)?\.hdf5")
CHUNK_FOLDER = re.compile(r"groups_\d+")
MANY = 8  # snapshots; of more, only the paper's are taken unasked
PROBES = 3  # headers that settle a snapshot's redshift, so that one misfiled catalog cannot

Copies = dict[str, list[Source]]  # by simulation


@dataclass
class Snapshots:
    by_redshift: dict[float, Copies] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)  # the faults of snapshots without one good header

    @classmethod
    def of(cls, holding: Holding) -> "Snapshots":
        snapshots = cls()
        by_name: dict[str, Copies] = defaultdict(lambda: defaultdict(list))
        for simulation, folders in holding.folders.items():
            for folder in folders:
                try:
                    for name, source in _catalogs(folder):
                        by_name[name][simulation].append(source)
                except OSError as error:
                    snapshots.unreadable.append(explain(error))
        for path, z in holding.published.items():
            try:
                for simulation, rows in published_sources(path, z).items():
                    by_name[path.name][simulation].append(rows)
            except GalpipeError as error:
                snapshots.unreadable.append(str(error))
        for copies in by_name.values():
            snapshots._place(copies)
        return snapshots

    def standing_for(self, redshifts: Iterable[float]) -> list[float]:
        return sorted({found for z in redshifts if (found := nearest(self.by_redshift, z)) is not None})

    def choose(self, asked: Sequence[float]) -> list[float]:
        """Those asked for; or else those that most simulations have, unless they are many."""
        if asked:
            return self.standing_for(asked)
        fullest = max(map(len, self.by_redshift.values()), default=0)
        common = sorted(z for z, copies in self.by_redshift.items() if 2 * len(copies) > fullest)
        return common if len(common) <= MANY else self.standing_for(PAPER_REDSHIFTS)

    def _place(self, copies: Copies) -> None:
        redshifts, faults = [], []
        for sources in copies.values():
            try:
                redshifts.append(sources[0].redshift())
            except (GalpipeError, OSError) as error:
                faults.append(explain(error))
            if len(redshifts) == PROBES:
                break
        if not redshifts:
            self.unreadable += faults
            return
        held = self.by_redshift.setdefault(round(median_low(redshifts), 2), {})
        for simulation, sources in copies.items():
            held.setdefault(simulation, []).extend(sources)


def _catalogs(folder: Path) -> Iterator[tuple[str, SubfindFiles]]:
    """Each catalog in a simulation's folder, with the name that its snapshot has in every such folder."""
    files = defaultdict(list)
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (a Path for each of 200 entries would triple the time)
        if match := CATALOG.fullmatch(name):
            files[match[1], bool(match[2])].append(folder / name)
        elif CHUNK_FOLDER.fullmatch(name) and (folder / name).is_dir():
            yield from _catalogs(folder / name)
    for (name, _), paths in files.items():
        yield name, SubfindFiles(tuple(paths))
