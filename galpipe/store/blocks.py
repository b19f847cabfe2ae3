"""A rank's unit of work: bringing one block's shard up to date."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from galpipe.catalog.galaxies import Source
from galpipe.catalog.parameters import OMEGA_TOLERANCE
from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError, explain
from galpipe.store.manifest import Entry, Shard, StoredSimulation
from galpipe.store.shards import DamagedShard, galaxy_digest, read_shard, shard_paths, write_shard

SCALE_FACTOR_TOLERANCE = 0.01


class Built(NamedTuple):
    shard: Shard | None
    read: int  # catalogs that had to be read
    faults: list[str]
    disputed: int  # of the faults, those where the table and the header disagree


@dataclass
class Block:
    folder: Path
    index: int
    z: float
    mass_cut: float
    properties: dict[str, Property]
    table: Path
    sources: dict[int, tuple[Source, float]] = field(default_factory=dict)  # with the table's Omega_m
    vanished: list[Entry] = field(default_factory=list)  # to keep, though their catalogs are gone

    def __len__(self) -> int:
        return len(self.sources) + len(self.vanished)

    def changed(self, earlier: dict[int, Entry]) -> int:
        """How many of its catalogs are not as these entries record them."""
        same = 0
        for simulation, (source, _) in self.sources.items():
            with suppress(OSError, KeyError):
                same += earlier[simulation].sources == _stamps(source)
        return len(self.sources) - same

    def build(self) -> Built:
        """Read the catalogs that no shard of this block holds as they now are."""
        shards = self._intact_shards()
        at_hand = [stored for simulations in shards.values() for stored in simulations]
        kept, faults, read, disputed = [], [], 0, 0
        for number, (source, omega_m) in self.sources.items():
            try:
                stamps = _stamps(source)
                unchanged = [old for old in at_hand if old.entry.simulation == number and old.entry.sources == stamps]
                stored = unchanged[0] if unchanged else self._read(number, source, stamps)
            except (GalpipeError, OSError) as error:
                faults.append(explain(error))
                continue
            read += not unchanged
            if stored.entry.omega_m is None or abs(stored.entry.omega_m - omega_m) <= OMEGA_TOLERANCE:
                kept.append(stored)
            else:
                disputed += 1
                faults.append(
                    f"{source.files[0]} has Omega0 = {stored.entry.omega_m:g}, but {self.table.name} says {omega_m:g}. "
                    "Download the table and the catalog again."
                )
        for entry in self.vanished:
            if copies := [old for old in at_hand if old.entry == entry]:
                kept.append(copies[0])
            else:
                faults.append(
                    f"{entry.sources[0][0]} is gone from the raw tree, and its shard in {self.folder} is damaged. "
                    "Download it again."
                )
        return Built(self._shard(kept, shards), read, faults, disputed)

    def _intact_shards(self) -> dict[str, list[StoredSimulation]]:
        """The manifest's, and any that an interrupted ingest left."""
        shards = {}
        for path in shard_paths(self.folder, self.index):
            with suppress(DamagedShard):
                contents = read_shard(path)
                if (contents.mass_cut, contents.properties) == (self.mass_cut, self.properties):
                    shards[path.name] = contents.simulations
        return shards

    def _read(self, simulation: int, source: Source, stamps: list[list]) -> StoredSimulation:
        catalog = source.read(self.mass_cut, self.properties)
        if abs(catalog.redshift - self.z) > SCALE_FACTOR_TOLERANCE * (1 + self.z):
            raise GalpipeError(
                f"{source.files[0]} is at z = {catalog.redshift:.2f}, but others of its name are at z = {self.z:g}. "
                "Download it again."
            )
        properties = np.array([catalog.properties[name] for name in self.properties])
        digest = galaxy_digest(catalog.subhalo, properties)
        count = len(catalog.subhalo)
        entry = Entry(simulation, count, catalog.spurious, catalog.omega_m, catalog.synthetic, digest, stamps)
        return StoredSimulation(entry, catalog.subhalo, properties)

    def _shard(self, kept: list[StoredSimulation], shards: dict[str, list[StoredSimulation]]) -> Shard | None:
        """One of `shards` if it holds just these simulations, or else a new one."""
        kept = sorted(kept, key=lambda stored: stored.entry.simulation)
        entries = [stored.entry for stored in kept]
        for name, simulations in shards.items():
            if [stored.entry for stored in simulations] == entries:
                return Shard(name, entries)
        return write_shard(self.folder, self.index, self.mass_cut, self.properties, kept) if kept else None


def _stamps(source: Source) -> list[list]:
    """Without the tree's own path, so that moving it changes nothing."""
    statuses = {"/".join(path.parts[-2:]): path.stat() for path in source.files}
    return [[name, status.st_size, status.st_mtime_ns] for name, status in statuses.items()]
