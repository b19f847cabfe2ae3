"""Ingest: rank 0 plans the work, all ranks build shards, and rank 0 then replaces the manifest."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from galpipe import paths
from galpipe.catalog.tree import find_holdings
from galpipe.errors import GalpipeError
from galpipe.store.blocks import Block, Built
from galpipe.store.manifest import Dataset
from galpipe.store.plan import IngestPlan, Update
from galpipe.store.request import Request
from galpipe.store.world import World
from galpipe.store.writing import commit, locked_store
from galpipe.wording import Notify, counted

PROGRESS_SECONDS = 2


def ingest(request: Request, world: World | None = None, notify: Notify = print) -> None:
    """Bring the store up to date with the raw tree. Every rank of `world` calls this."""
    with world or World() as world:
        if world.rank:
            world.serve()
            return
        with _planned(request, notify) as plan:
            _carry_out(plan, world, notify)


def ingest_if_few(request: Request, most_catalogs: int, notify: Notify = print) -> bool:
    """Ingest in this process if at most so many catalogs are to be read; otherwise change nothing and return False."""
    with _planned(request, notify) as plan:
        if few := plan.changed <= most_catalogs:
            _carry_out(plan, World(), notify)
    return few


@contextmanager
def _planned(request: Request, notify: Notify) -> Iterator[IngestPlan]:
    """The plan, which stays true while this holds the store's lock."""
    holdings = find_holdings(request.raw)
    with locked_store(request.work, notify) as stored:
        yield IngestPlan.of(request, holdings, stored)


def _carry_out(plan: IngestPlan, world: World, notify: Notify) -> None:
    request = plan.request
    for note in plan.notes:
        notify(note)
    results = _build(plan.blocks, world, notify)
    remaining = iter(results)
    datasets = [_dataset(update, list(islice(remaining, len(update.blocks))), request) for update in plan.updates]
    datasets = [dataset for dataset in datasets if dataset.shards]
    _stop_at_faults(plan.faults + [fault for result in results for fault in result.faults], datasets, request, notify)
    commit(request.work, list(plan.stored.values()), datasets)
    for dataset in datasets:
        notify(dataset.describe())
    read = sum(result.read for result in results)
    done = f"Read {counted(read, 'catalog')} on {counted(world.size, 'rank')}" if read else "No catalog had to be read"
    notify(f"{done}; {paths.store(request.work)} is up to date.")


def _build(blocks: list[Block], world: World, notify: Notify) -> list[Built]:
    results: dict[int, Built] = {}
    done, total = 0, sum(map(len, blocks))
    last_report = time.monotonic()
    for index, result in world.share(Block.build, blocks):
        results[index] = result
        done += len(blocks[index])
        if time.monotonic() - last_report > PROGRESS_SECONDS:
            notify(f"{done:,} of {total:,} catalogs ({done / total:.0%})")
            last_report = time.monotonic()
    return [results[index] for index in range(len(blocks))]


def _dataset(update: Update, results: list[Built], request: Request) -> Dataset:
    shards = [result.shard for result in results if result.shard]
    entries = [entry for shard in shards for entry in shard.entries]
    # Where most headers disagree the table is the wrong one, and the few that agree do so by chance.
    if (disputed := sum(result.disputed for result in results)) > len(entries):
        example = next(fault for result in results for fault in result.faults if update.table.path.name in fault)
        raise GalpipeError(
            f"{update.table.path} disagrees with the headers of {disputed:,} catalogs of {update.dataset.label}, so it "
            f"is not their table. For one: {example}"
        )
    kinds = {entry.synthetic for entry in entries}
    if update.earlier and not request.prune:
        kinds.add(update.earlier.synthetic)
    if len(kinds) > 1:
        raise GalpipeError(
            f"{update.dataset.label} would mix synthetic galaxies with real ones. "
            "Give mock catalogs a raw tree and a --work folder of their own."
        )
    values = {entry.simulation: update.table.values[entry.simulation] for entry in entries}
    return replace(update.dataset, values=values, shards=shards)


def _stop_at_faults(faults: list[str], datasets: list[Dataset], request: Request, notify: Notify) -> None:
    """They are all listed at once. Ingest goes on only if they may be skipped and something is left."""
    faults = list(dict.fromkeys(faults))
    listing = "".join(f"\n  {line}" for line in _grouped(faults))
    count = f"{counted(len(faults), 'fault')} in {request.raw}"
    if faults and not datasets:
        raise GalpipeError(f"Nothing could be ingested, for {count}:{listing}")
    if faults and not request.skip_bad:
        raise GalpipeError(
            f"{count}:{listing}\nThe store is as it was. Fix them and repeat the command, which reads only what is "
            "left, or add --skip-bad to go on without them."
        )
    if faults:
        notify(f"Skipped {count}:{listing}")


def _grouped(faults: list[str]) -> Iterator[str]:
    """One line for all the catalogs that lack the same field. A damaged one keeps its own, to be found by."""
    alike: dict[str, list[str]] = {}
    for fault in faults:
        missing_field = fault.partition(".hdf5 lacks ")[2]
        alike.setdefault(missing_field or fault, []).append(fault)
    for first, *others in alike.values():
        yield f"{first} The same holds for {counted(len(others), 'more catalog')}." if others else first
