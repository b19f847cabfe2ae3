"""The manifest: what the store holds, and what it was made from."""

from dataclasses import dataclass, field, fields
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from galpipe import paths
from galpipe.catalog.layout import canonical_suite, list_redshifts, name_key, nearest
from galpipe.catalog.properties import PROPERTIES, Property
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint, read_json, write_json

if TYPE_CHECKING:
    import numpy as np

FORMAT = 2
PLAIN_FORMAT = 1  # holds only the paper's 14 properties, from catalogs. Written where that will do, for older readers
SINCE_FORMAT_2 = ("properties", "names", "from_table")


class NotIngested(GalpipeError):
    """The store lacks what was asked for."""


class Entry(NamedTuple):
    """One simulation in a shard."""

    simulation: int
    galaxies: int
    spurious: int
    omega_m: float | None  # in the catalog's header
    synthetic: bool
    # Of its galaxies, exactly as stored. To know a simulation that was ingested with other properties, another cut or
    # from a table, compare `store.load.signatures(manifest, dataset)[simulation]` instead.
    digest: str
    sources: list[list[Any]]  # each file's name, size and time of change; none for a table


class StoredSimulation(NamedTuple):
    """One simulation's galaxies."""

    entry: Entry
    subhalo: "np.ndarray"
    properties: "np.ndarray"  # (properties, galaxies), in the order of the dataset's


class Shard(NamedTuple):
    name: str  # <block>-<checksum>.h5
    entries: list[Entry]


@dataclass(frozen=True)
class Dataset:
    """The galaxies of one suite, set and redshift."""

    suite: str
    set: str
    z: float
    mass_cut: float
    rows: int  # in the parameter table, downloaded or not
    ranges: dict[str, tuple[float, float]]  # each parameter's least and greatest value in the whole table
    values: dict[int, tuple[float, ...]]  # each simulation's parameters
    shards: list[Shard]
    properties: dict[str, Property] = field(default_factory=lambda: PROPERTIES)
    names: dict[int, str] = field(default_factory=dict)  # what a table calls its simulations, if not by their numbers
    from_table: bool = False

    @staticmethod
    def label_of(suite: str, set: str, z: float) -> str:
        return f"{suite} {set} z={z:g}"

    @property
    def label(self) -> str:
        return self.label_of(self.suite, self.set, self.z)

    @property
    def is_plain(self) -> bool:
        """Whether format 1 can hold it."""
        return self.properties == PROPERTIES and not self.from_table

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(self.ranges)

    @property
    def fixed(self) -> dict[str, float]:
        return {name: low for name, (low, high) in self.ranges.items() if low == high}

    @cached_property
    def entries(self) -> dict[int, Entry]:
        return {entry.simulation: entry for shard in self.shards for entry in shard.entries}

    @cached_property
    def counts(self) -> dict[int, int]:
        return {simulation: entry.galaxies for simulation, entry in self.entries.items()}

    @property
    def synthetic(self) -> bool:
        return any(entry.synthetic for entry in self.entries.values())

    @cached_property
    def checksum(self) -> str:
        """Of the galaxies and their parameters, whichever files they came from."""
        content = [(number, entry.digest, self.values[number]) for number, entry in self.entries.items()]
        if self.properties == PROPERTIES:
            return fingerprint(self.parameters, content)
        return fingerprint(self.parameters, content, list(self.properties.values()))

    def name(self, simulation: int) -> str:
        return self.names.get(simulation, str(simulation))

    def folder(self, work: Path) -> Path:
        return paths.shards(work, self.suite, self.set, self.z)

    def describe(self) -> str:
        kind = "synthetic galaxies" if self.synthetic else "galaxies"
        text = (
            f"{self.label}: {sum(self.counts.values()):,} {kind} with Mstar >= {self.mass_cut:g} Msun/h, "
            f"from {len(self.counts):,} of {self.rows:,} simulations"
        )
        spurious = sum(entry.spurious for entry in self.entries.values())
        return f"{text}; {spurious:,} with SubhaloFlag = 0 dropped" if spurious else text

    def to_json(self) -> dict[str, Any]:
        content = {part.name: getattr(self, part.name) for part in fields(self)}
        if self.is_plain:
            return {key: value for key, value in content.items() if key not in SINCE_FORMAT_2}
        return content | {"properties": properties_to_json(self.properties)}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        restored: dict[str, Any] = {
            "ranges": {name: tuple(limits) for name, limits in content["ranges"].items()},
            "values": {int(number): tuple(row) for number, row in content["values"].items()},
            "shards": [Shard(name, [Entry(*entry) for entry in entries]) for name, entries in content["shards"]],
            "names": {int(number): name for number, name in content.get("names", {}).items()},
        }
        if "properties" in content:
            restored["properties"] = properties_from_json(content["properties"])
        return cls(**content | restored)


@dataclass(frozen=True)
class Manifest:
    work: Path
    datasets: list[Dataset]
    in_memory: dict[str, list[StoredSimulation]] = field(default_factory=dict, repr=False)  # by label, in no shards

    @classmethod
    def read(cls, work: Path | str) -> Self:
        path = paths.manifest(Path(work))
        if not path.exists():
            raise NotIngested(f"{work} holds no galaxies. Run `galpipe ingest` first, or name another --work folder.")
        status = path.stat()
        return cls(Path(work), list(_read_datasets(path, (status.st_ino, status.st_size, status.st_mtime_ns))))

    def write(self) -> None:
        content = {
            "units": {name: definition.unit for name, definition in PROPERTIES.items()},
            "entry_fields": Entry._fields,
            "samples": [dataset.to_json() for dataset in self.datasets],
            "checksums": [dataset.checksum for dataset in self.datasets],
        }
        is_plain = all(dataset.is_plain for dataset in self.datasets)
        write_json(paths.manifest(self.work), content, PLAIN_FORMAT if is_plain else FORMAT)

    def find(self, suite: str, set: str | None = None, z: float = 0.0) -> Dataset:
        """Without `set`, the suite's only one, or else LH."""
        spellings = name_key(suite), name_key(canonical_suite(suite, set or ""))
        of_suite = [dataset for dataset in self.datasets if name_key(dataset.suite) in spellings]
        if not of_suite:
            suites = ", ".join(dict.fromkeys(dataset.suite for dataset in self.datasets))
            raise NotIngested(f"{suite} is not ingested; the store has {suites}.")
        suite, sets = of_suite[0].suite, list(dict.fromkeys(dataset.set for dataset in of_suite))
        set = set.upper() if set else sets[0] if len(sets) == 1 else "LH"
        held = {dataset.z: dataset for dataset in of_suite if dataset.set == set}
        if not held:
            raise NotIngested(f"{suite} {set} is not ingested; of {suite} the store has {', '.join(sets)}.")
        if (found := nearest(held, z)) is None:
            raise NotIngested(f"{suite} {set} is not ingested at z = {z:g}; the store has {list_redshifts(held)}.")
        return held[found]


def properties_to_json(properties: dict[str, Property]) -> list[dict[str, Any]]:
    return [definition._asdict() for definition in properties.values()]


def properties_from_json(content: list[dict[str, Any]]) -> dict[str, Property]:
    return {definition["name"]: Property(**definition) for definition in content}


@lru_cache(maxsize=4)
def _read_datasets(path: Path, version: object) -> list[Dataset]:
    """Parsed once for each `version` of the file: a campaign asks for it hundreds of times."""
    content = read_json(path, FORMAT)
    try:
        datasets = [Dataset.from_json(dataset) for dataset in content["samples"]]
        if [dataset.checksum for dataset in datasets] != content["checksums"]:
            raise ValueError("wrong checksum")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise GalpipeError(f"{path} is damaged ({error!r}). Delete it and run `galpipe ingest` again.") from error
    return datasets
