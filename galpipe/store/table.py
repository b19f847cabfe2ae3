"""Ingest of a table of simulated galaxies: into the store, or into memory."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from galpipe import paths
from galpipe.catalog.layout import canonical_suite, name_key
from galpipe.catalog.properties import KNOWN, MASS_CUT, Property
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Dataset, Manifest
from galpipe.store.request import Request
from galpipe.store.shards import BLOCK, write_shard
from galpipe.store.simulated import Galaxies, SimulatedTable
from galpipe.store.writing import commit, locked_store
from galpipe.tables.galaxies import Source, open_galaxies
from galpipe.wording import Notify

DEFAULT_SET = "LH"  # the one that commands and jobs take when none is named
NOWHERE = Path(os.devnull)  # the work folder of galaxies in memory

_NAME = re.compile(r"[^\W_]([\w .+-]{0,58}[\w+])?")
_HEADER = KNOWN | {name: Property(name) for name in ("simulation", "Omega_m")}  # how a text table's header is known


def ingest_table(request: Request, notify: Notify = print) -> None:
    """Store the table `request.raw` as the suite that `request` names."""
    if len(request.suites) != 1 or len(request.sets) > 1:
        raise GalpipeError(f"{request.raw} is a table, which is stored as one suite and set. Give one --suite NAME.")
    _check_names(request)
    table = SimulatedTable(open_galaxies(request.raw, _HEADER, survey=request.survey, notify=notify), request, notify)
    with locked_store(request.work, notify) as stored:
        parts = _datasets(table, request, stored, notify)
        for dataset, _ in parts:
            _check_replacement(dataset, stored, request)
        datasets = [_written(part, request.work) for part in parts]
        commit(request.work, stored, datasets)
    for dataset in datasets:
        notify(dataset.describe())
    notify(f"{paths.store(request.work)} is up to date.")


def in_memory(
    source: Source,
    suite: str = "Table",
    set: str | None = None,
    z: float | None = None,
    mass_cut: float | None = None,
    *,
    properties: Sequence[str] = (),
    parameters: Sequence[str] = (),
    notify: Notify = print,
) -> Manifest:
    """What `ingest_table` would store, with nothing written. `load_dataset` reads it as it reads a store.

    `properties` and `parameters` are the items of those options. Without them, all that the table has are taken.
    """
    request = Request(
        NOWHERE,
        NOWHERE,
        suites=[suite],
        sets=[set] if set else [],
        redshifts=[] if z is None else [z],
        mass_cut=mass_cut,
        properties=properties,
        parameters=parameters,
    )
    _check_names(request)
    table = SimulatedTable(open_galaxies(source, _HEADER, notify=notify), request, notify)
    parts = _datasets(table, request, [], notify)
    return Manifest(NOWHERE, [part.dataset for part in parts], {part.dataset.label: part.simulations for part in parts})


def _check_names(request: Request) -> None:
    """They become parts of file names."""
    for name in (*request.suites, *request.sets):
        if not _NAME.fullmatch(name):
            raise GalpipeError(
                f"{name!r:.80} cannot name a suite or a set. Use up to 60 letters and digits, with - _ + . or a blank "
                "between them."
            )


def _datasets(table: SimulatedTable, request: Request, stored: list[Dataset], notify: Notify) -> list[Galaxies]:
    of_suite = [dataset for dataset in stored if name_key(dataset.suite) == name_key(request.suites[0])]
    suite = of_suite[0].suite if of_suite else canonical_suite(request.suites[0])
    set = request.sets[0].upper() if request.sets else table.camels_set or DEFAULT_SET
    earlier_cuts = [dataset.mass_cut for dataset in of_suite if dataset.set == set]
    mass_cut = request.mass_cut or table.reader.mass_cut or max(earlier_cuts, default=MASS_CUT)

    redshifts = table.redshifts()
    roles = table.roles(mass_cut)
    notify(f"{table.reader.name} is read as follows; --properties and --parameters choose otherwise.")
    for line in roles.describe():
        notify(line)
    if assumed := table.reader.assumed_units(roles.properties):
        notify(f"  units assumed: {', '.join(f'{name} in {unit}' for name, unit in assumed.items())}")
    return [table.galaxies(suite, set, z, rows, mass_cut, roles) for z, rows in redshifts.items()]


def _check_replacement(dataset: Dataset, stored: list[Dataset], request: Request) -> None:
    """A table replaces its dataset whole, so it must not drop what other files brought."""
    earlier = next((other for other in stored if other.label == dataset.label), None)
    if earlier is None:
        return
    if not earlier.from_table:
        raise GalpipeError(f"The store has {dataset.label} from catalogs. Give {request.raw} another --suite or --set.")
    names = {dataset.name(number) for number in dataset.counts}
    lost = [earlier.name(number) for number in earlier.counts if earlier.name(number) not in names]
    if lost and not request.prune:
        raise GalpipeError(
            f"The store's {dataset.label} has {len(lost):,} simulations that {request.raw} lacks, such as {lost[0]}. "
            "Join the tables, give this one another --suite or --set, or drop those simulations with --prune."
        )


def _written(galaxies: Galaxies, work: Path) -> Dataset:
    dataset, simulations = galaxies
    shards = [
        write_shard(dataset.folder(work), block, dataset.mass_cut, dataset.properties, list(members))
        for block, members in groupby(simulations, lambda stored: stored.entry.simulation // BLOCK)
    ]
    return replace(dataset, shards=shards)
