"""Where simulated galaxies come from: a work folder's store, or a table that stands in for one."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from galpipe.dataset.likeness import Likeness
from galpipe.dataset.scope import SCATTER_MARGIN, Scope
from galpipe.dataset.splits import SPLITS, Split, Splits
from galpipe.dataset.task import Task
from galpipe.errors import GalpipeError
from galpipe.store.load import load_dataset
from galpipe.store.manifest import Manifest
from galpipe.tables.galaxies import Source

WorkOrTable: TypeAlias = Source
TABLE_SUITE = "Table"  # of a table that is given no name


def load(
    work: str | PathLike[str],
    suite: str | None = None,
    set: str | None = None,
    z: float = 0.0,
    *,
    split: Split | None = None,
    splits: str | None = None,
    split_seed: int = 0,
    simulations: Iterable[int] | None = None,
    mass_cut: float | None = None,
) -> pd.DataFrame:
    """Ingested galaxies: each one's simulation, subhalo, properties and parameters.

    Args:
        work: The work folder.
        suite: By default, the only one.
        set: By default the suite's only set, or else LH.
        z: The redshift, to within 0.1.
        split: Just the "train", "valid" or "test" simulations.
        splits: Which those are, for a model that was trained with ranges: "0-767,768-799,800-895".
        split_seed: Or for one that was trained with another seed.
        simulations: Just those with these numbers.
        mass_cut: A higher cut than the store's, in Msun/h.
    """
    manifest = Manifest.read(Path(work))
    dataset = manifest.find(suite or _only_suite(manifest), set, z)
    if split is not None:
        if split not in SPLITS:
            raise GalpipeError(f"There is no split {split!r}. Choose train, valid or test, and give ranges as splits=.")
        assigned = Splits.parse(splits, split_seed)
        simulations = [n for n in (dataset.counts if simulations is None else simulations) if assigned.of(n) == split]
    return load_dataset(manifest, dataset, simulations=simulations, mass_cut=mass_cut)


def is_work_folder(source: WorkOrTable) -> bool:
    return isinstance(source, str | PathLike) and (
        Path(source).is_dir() or not (Path(source).suffix or Path(source).exists())
    )


def scope_of(source: WorkOrTable, options: Mapping[str, Any], caller: str, likeness: Likeness | None = None) -> Scope:
    """`options` are fields of `Task`, where None stands for the default, and `like` and `survey` need be no paths."""
    options = {name: value for name, value in options.items() if value is not None}
    like = likeness or (options.get("like"), options.get("survey"))
    for name in options.keys() & {"like", "survey"}:  # a model's file names no folder of its maker's
        options[name] = Path(options[name]).name if isinstance(options[name], str | PathLike) else "in memory"
    if is_work_folder(source):
        manifest = Manifest.read(Path(source))  # type: ignore[arg-type]
        suites = options.get("suites") or _only_suite(manifest)
        return Scope.of(manifest, Task.parse(options | {"suites": suites}, caller), like)

    from galpipe.store.table import in_memory

    task = Task.parse({"suites": getattr(source, "attrs", {}).get("suite", TABLE_SUITE)} | options, caller)
    if len(task.suites) > 1:
        raise GalpipeError("A table holds one suite. Give it one name, or ingest each suite into a work folder.")
    z = task.z if "z" in options and not isinstance(task.z, tuple) else None
    lowest = task.mass_cut and task.mass_cut / 10 ** (SCATTER_MARGIN * task.errors.get("Mstar", 0))
    manifest = in_memory(source, task.suites[0], task.set, z, lowest)
    if "z" not in options:
        task = Task.parse(dict(task) | {"z": [dataset.z for dataset in manifest.datasets]}, caller)
    return Scope.of(manifest, task, like)


def _only_suite(manifest: Manifest) -> str:
    suites = list(dict.fromkeys(dataset.suite for dataset in manifest.datasets))
    if len(suites) != 1:
        raise GalpipeError(f"{manifest.work} holds {' and '.join(suites) or 'no suite'}. Name the suite to use.")
    return suites[0]
