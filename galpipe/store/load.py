"""A dataset of the store as one table."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from galpipe.catalog.galaxies import above_cut
from galpipe.catalog.properties import PROPERTIES
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Manifest
from galpipe.store.shards import read_shard

MSTAR = list(PROPERTIES).index("Mstar")


def load(
    work: Path | str,
    suite: str,
    set: str | None = None,
    z: float = 0.0,
    *,
    mass_cut: float | None = None,
    simulations: Iterable[int] | None = None,
) -> pd.DataFrame:
    """Each galaxy's simulation, subhalo, 14 properties and parameters, ordered by simulation and then subhalo.

    `mass_cut` raises the store's cut, in Msun/h. `simulations` keeps only those of them that were ingested.
    """
    dataset = Manifest.read(work).find(suite, set, z)
    mass_cut = dataset.mass_cut if mass_cut is None else mass_cut
    if not mass_cut >= dataset.mass_cut:
        raise GalpipeError(
            f"{dataset.label} was ingested with Mstar >= {dataset.mass_cut:g} Msun/h, so it lacks the galaxies down to "
            f"{mass_cut:g}. Run `galpipe ingest --mass-cut {mass_cut:g}`."
        )
    counts = dataset.counts
    if simulations is not None:
        counts = {number: counts[number] for number in sorted(counts.keys() & simulations)}

    subhalo = np.empty(sum(counts.values()), np.int64)
    properties = np.empty((len(PROPERTIES), len(subhalo)), np.float32)
    stop, kept = 0, {}
    for shard in dataset.shards:
        if not any(entry.simulation in counts for entry in shard.entries):
            continue
        for box in read_shard(dataset.folder(Path(work)) / shard.name)[1]:
            if box.entry.simulation in counts:
                rows = above_cut(box.properties[MSTAR], mass_cut) if mass_cut > dataset.mass_cut else slice(None)
                count = kept[box.entry.simulation] = len(box.subhalo[rows])
                span = slice(stop, stop := stop + count)
                subhalo[span], properties[:, span] = box.subhalo[rows], box.properties[:, rows]

    repeats = np.array(list(kept.values()), int)
    values = np.array([dataset.values[number] for number in kept]).reshape(len(kept), len(dataset.parameters))
    parts = [
        pd.DataFrame({"simulation": np.array(list(kept), int).repeat(repeats), "subhalo": subhalo[:stop]}, copy=False),
        pd.DataFrame(properties[:, :stop].T, columns=list(PROPERTIES), copy=False),
        pd.DataFrame(values.T.repeat(repeats, axis=1).T, columns=list(dataset.parameters), copy=False),
    ]
    frame = pd.concat(parts, axis=1)
    frame.attrs.update(
        suite=dataset.suite, set=dataset.set, z=dataset.z, mass_cut=mass_cut, synthetic=dataset.synthetic
    )
    return frame
