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
from galpipe.store.shards import BLOCK
from galpipe.store.world import World
from galpipe.store.writing import Say, commit, locked_store

PROGRESS_SECONDS = 2


def ingest(request: Request, world: World | None = None, say: Say = print) -> None:
    """Bring the store up to date with the raw tree. Every rank of `world` calls this."""
    with world or World() as world:
        if world.rank:
            world.serve()
            return
        with _planned(request, say) as plan:
            _carry_out(plan, world, say)


def ingest_if_quick(request: Request, say: Say = print) -> bool:
    """Ingest in this process if that is quicker than starting ranks; otherwise change nothing and return False."""
    with _planned(request, say) as plan:
        if quick := plan.changed <= BLOCK:
            _carry_out(plan, World(), say)
    return quick


@contextmanager
def _planned(request: Request, say: Say) -> Iterator[IngestPlan]:
    """The plan, which stays true while this holds the store's lock."""
    holdings = find_holdings(request.raw)
    with locked_store(request.work, say) as stored:
        yield IngestPlan.of(request, holdings, stored)


def _carry_out(plan: IngestPlan, world: World, say: Say) -> None:
    request = plan.request
    for note in plan.notes:
        say(note)
    results = _build(plan.blocks, world, say)
    remaining = iter(results)
    datasets = [_dataset(update, list(islice(remaining, len(update.blocks))), request) for update in plan.updates]
    datasets = [dataset for dataset in datasets if dataset.shards]
    _judge(plan.faults + [fault for result in results for fault in result.faults], datasets, request, say)
    commit(request.work, list(plan.stored.values()), datasets)
    for dataset in datasets:
        say(dataset.describe())
    read = sum(result.read for result in results)
    done = (
        f"Read {_counted(read, 'catalog')} on {_counted(world.size, 'rank')}" if read else "No catalog had to be read"
    )
    say(f"{done}; {paths.store(request.work)} is up to date.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _build(blocks: list[Block], world: World, say: Say) -> list[Built]:
    results: dict[int, Built] = {}
    done, total = 0, sum(map(len, blocks))
    last_report = time.monotonic()
    for index, result in world.share(Block.build, blocks):
        results[index] = result
        done += len(blocks[index])
        if time.monotonic() - last_report > PROGRESS_SECONDS:
            say(f"{done:,} of {total:,} catalogs ({done / total:.0%})")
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


def _judge(faults: list[str], datasets: list[Dataset], request: Request, say: Say) -> None:
    """Stop at faults, all listed at once, unless they may be skipped and something is left."""
    faults = list(dict.fromkeys(faults))
    listing = "".join(f"\n  {fault}" for fault in faults)
    count = f"{_counted(len(faults), 'fault')} in {request.raw}"
    if faults and not datasets:
        raise GalpipeError(f"Nothing could be ingested, for {count}:{listing}")
    if faults and not request.skip_bad:
        raise GalpipeError(
            f"{count}:{listing}\nThe store is as it was. Fix them and repeat the command, which reads only what is "
            "left, or add --skip-bad to go on without them."
        )
    if faults:
        say(f"Skipped {count}:{listing}")
