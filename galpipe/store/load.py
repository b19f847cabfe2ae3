"""A dataset of the store as one table."""

import hashlib
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from galpipe.catalog.galaxies import above_cut
from galpipe.errors import GalpipeError
from galpipe.hardware import cores
from galpipe.store.manifest import Dataset, Manifest, Shard, StoredSimulation
from galpipe.store.shards import read_shard

SIGNATURE_GALAXIES = 3
MOST_READERS = 4  # threads; more would only wait for the memory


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
    wanted = dataset.counts.keys() if simulations is None else dataset.counts.keys() & simulations
    numbers = [number for number in dataset.counts if number in wanted]
    counts = np.array([dataset.counts[number] for number in numbers], int)
    first_row = dict(zip(numbers, (counts.cumsum() - counts).tolist(), strict=True))

    # Filled in place, a shard in each thread, so that the galaxies are in memory only once.
    identifiers = np.empty((2, counts.sum()), np.int64)
    properties = np.empty((len(dataset.properties), counts.sum()), np.float32)
    parameters = np.empty((len(dataset.parameters), counts.sum()))

    def fill(shard: Shard) -> None:
        for entry, subhalo, values in _stored_simulations(manifest, dataset, shard, wanted):
            rows = slice(first_row[entry.simulation], first_row[entry.simulation] + entry.galaxies)
            identifiers[0, rows], identifiers[1, rows] = entry.simulation, subhalo
            properties[:, rows] = values
            parameters.T[rows] = dataset.values[entry.simulation]

    with ThreadPoolExecutor(min(cores(), MOST_READERS)) as readers:
        list(readers.map(fill, dataset.shards))

    parts = [
        pd.DataFrame(identifiers.T, columns=["simulation", "subhalo"], copy=False),
        pd.DataFrame(properties.T, columns=list(dataset.properties), copy=False),
        pd.DataFrame(parameters.T, columns=list(dataset.parameters), copy=False),
    ]
    frame = pd.concat(parts, axis=1)
    if mass_cut > dataset.mass_cut:
        frame = frame[above_cut(frame["Mstar"].to_numpy(), mass_cut)].reset_index(drop=True)
    frame.attrs.update(
        suite=dataset.suite, set=dataset.set, z=dataset.z, mass_cut=mass_cut, synthetic=dataset.synthetic
    )
    return frame


def signatures(manifest: Manifest, dataset: Dataset) -> dict[int, str]:
    """For each simulation that has galaxies, a digest of its three largest stellar masses.

    A simulation keeps it under another name or number, from a table or from a catalog, with other properties, and
    under any cut that leaves it those three galaxies. So equal signatures mean one simulation at one redshift.
    """
    found, mstar = {}, list(dataset.properties).index("Mstar")
    for shard in dataset.shards:
        for entry, _, values in _stored_simulations(manifest, dataset, shard, dataset.counts):
            if entry.galaxies:
                largest = np.sort(values[mstar])[-SIGNATURE_GALAXIES:]
                found[entry.simulation] = hashlib.sha256(largest.astype("<f4").tobytes()).hexdigest()[:12]
    return found


def _stored_simulations(
    manifest: Manifest, dataset: Dataset, shard: Shard, numbers: Collection[int]
) -> list[StoredSimulation]:
    """Those of `numbers` that the shard holds. It is not read if there are none."""
    if not any(entry.simulation in numbers for entry in shard.entries):
        return []
    if manifest.in_memory:
        simulations = manifest.in_memory[dataset.label]
    else:
        simulations = read_shard(dataset.folder(manifest.work) / shard.name).simulations
    return [stored for stored in simulations if stored.entry.simulation in numbers]
