"""A dataset of the store as one table."""

import hashlib
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pandas as pd

from galpipe.catalog.galaxies import above_cut
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Dataset, Manifest, StoredSimulation
from galpipe.store.shards import read_shard

SIGNATURE_GALAXIES = 3


def load_dataset(
    manifest: Manifest, dataset: Dataset, *, simulations: Iterable[int] | None = None, mass_cut: float | None = None
) -> pd.DataFrame:
    """Each galaxy's simulation, subhalo, properties and parameters, ordered by simulation and then subhalo.

    `simulations` keeps only those of them that were ingested. `mass_cut` raises the store's cut, in Msun/h.
    """
    mass_cut = dataset.mass_cut if mass_cut is None else mass_cut
    if not mass_cut >= dataset.mass_cut:
        raise GalpipeError(
            f"{dataset.label} was ingested with Mstar >= {dataset.mass_cut:g} Msun/h, so it lacks the galaxies down to "
            f"{mass_cut:g}. Run `galpipe ingest --mass-cut {mass_cut:g}`."
        )
    numbers = dataset.counts.keys() if simulations is None else dataset.counts.keys() & simulations

    # Filled in place, one shard at a time, so that the galaxies are in memory only once.
    subhalo = np.empty(sum(dataset.counts[number] for number in numbers), np.int64)
    properties = np.empty((len(dataset.properties), len(subhalo)), np.float32)
    filled, counts = 0, {}
    for stored in _stored_simulations(manifest, dataset, numbers):
        rows = above_cut(_mstar(dataset, stored), mass_cut) if mass_cut > dataset.mass_cut else slice(None)
        count = len(stored.subhalo[rows])
        subhalo[filled : filled + count] = stored.subhalo[rows]
        properties[:, filled : filled + count] = stored.properties[:, rows]
        counts[stored.entry.simulation] = count
        filled += count

    repeats = np.array(list(counts.values()), int)
    simulation = np.array(list(counts), int).repeat(repeats)
    parameters = np.array([dataset.values[number] for number in counts]).reshape(len(counts), len(dataset.parameters))
    parts = [
        pd.DataFrame({"simulation": simulation, "subhalo": subhalo[:filled]}, copy=False),
        pd.DataFrame(properties[:, :filled].T, columns=list(dataset.properties), copy=False),
        pd.DataFrame(parameters.T.repeat(repeats, axis=1).T, columns=list(dataset.parameters), copy=False),
    ]
    frame = pd.concat(parts, axis=1)
    frame.attrs.update(
        suite=dataset.suite, set=dataset.set, z=dataset.z, mass_cut=mass_cut, synthetic=dataset.synthetic
    )
    return frame


def signatures(manifest: Manifest, dataset: Dataset) -> dict[int, str]:
    """For each simulation that has galaxies, a digest of its three largest stellar masses.

    A simulation keeps it under another name or number, from a table or from a catalog, with other properties, and
    under any cut that leaves it those three galaxies. So equal signatures mean one simulation at one redshift.
    """
    found = {}
    for stored in _stored_simulations(manifest, dataset, dataset.counts):
        if stored.entry.galaxies:
            largest = np.sort(_mstar(dataset, stored))[-SIGNATURE_GALAXIES:]
            found[stored.entry.simulation] = hashlib.sha256(largest.astype("<f4").tobytes()).hexdigest()[:12]
    return found


def _mstar(dataset: Dataset, stored: StoredSimulation) -> np.ndarray:
    return stored.properties[list(dataset.properties).index("Mstar")]


def _stored_simulations(manifest: Manifest, dataset: Dataset, numbers: Collection[int]) -> Iterator[StoredSimulation]:
    for shard in dataset.shards:
        if any(entry.simulation in numbers for entry in shard.entries):
            if manifest.in_memory:
                simulations = manifest.in_memory[dataset.label]
            else:
                simulations = read_shard(dataset.folder(manifest.work) / shard.name).simulations
            yield from (stored for stored in simulations if stored.entry.simulation in numbers)
