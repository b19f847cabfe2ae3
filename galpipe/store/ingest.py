"""Ingest: rank 0 surveys the raw tree, all ranks build shards, and rank 0 then replaces the manifest."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from galpipe import paths
from galpipe.catalog.tree import find_holdings
from galpipe.errors import GalpipeError
from galpipe.store.blocks import Block, Built
from galpipe.store.manifest import Dataset, Manifest
from galpipe.store.plan import IngestPlan, Update
from galpipe.store.request import Request
from galpipe.store.shards import BLOCK, NAME
from galpipe.store.world import World

Say = Callable[[str], None]
PROGRESS_SECONDS = 2


def ingest(request: Request, world: World | None = None, say: Say = print) -> None:
    """Bring the store up to date with the raw tree. Every rank of `world` calls this."""
    with world or World() as world:
        if world.rank:
            world.serve()
            return
        with _surveyed(request, say) as survey:
            _carry_out(survey, world, say)


def ingest_if_quick(request: Request, say: Say = print) -> bool:
    """Ingest in this process if that is quicker than starting ranks; otherwise change nothing and return False."""
    with _surveyed(request, say) as survey:
        if quick := survey.changed <= BLOCK:
            _carry_out(survey, World(), say)
    return quick


def _carry_out(survey: IngestPlan, world: World, say: Say) -> None:
    request = survey.request
    for note in survey.notes:
        say(note)
    results = _build(survey.blocks, world, say)
    built = iter(results)
    datasets = [_dataset(order, [next(built) for _ in order.blocks], request) for order in survey.orders]
    datasets = [dataset for dataset in datasets if dataset.shards]
    _judge(survey.faults + [fault for result in results for fault in result.faults], datasets, request, say)
    merged = survey.stored | {dataset.label: dataset for dataset in datasets}
    manifest = Manifest(
        request.work, sorted(merged.values(), key=lambda dataset: (dataset.suite, dataset.set, dataset.z))
    )
    if manifest.datasets != list(survey.stored.values()):
        manifest.write()
    _remove_orphans(manifest)
    for dataset in datasets:
        say(dataset.describe())
    read, ranks = sum(result.read for result in results), f"{world.size} rank{'s' * (world.size > 1)}"
    done = f"Read {read:,} catalog{'s' * (read > 1)} on {ranks}" if read else "No catalog had to be read"
    say(f"{done}; {paths.store(request.work)} is up to date.")


@contextmanager
def _surveyed(request: Request, say: Say) -> Iterator[IngestPlan]:
    """The survey, which stays true while this holds the store's lock."""
    from filelock import FileLock, Timeout  # slow to import, and only rank 0 needs it

    holdings = find_holdings(request.raw)
    paths.store(request.work).mkdir(parents=True, exist_ok=True)
    lock = FileLock(paths.store(request.work) / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        say(f"Another ingest is writing to {request.work}; waiting for it to end.")
        held = lock.acquire()
    with held:
        stored = Manifest.read(request.work).datasets if paths.manifest(request.work).exists() else []
        yield IngestPlan.of(request, holdings, stored)


def _build(blocks: list[Block], world: World, say: Say) -> list[Built]:
    results: dict[int, Built] = {}
    done, total, said = 0, sum(map(len, blocks)), time.monotonic()
    for index, results[index] in world.share(Block.build, blocks):
        done += len(blocks[index])
        if time.monotonic() - said > PROGRESS_SECONDS:
            say(f"{done:,} of {total:,} catalogs ({done / total:.0%})")
            said = time.monotonic()
    return [results[index] for index in range(len(blocks))]


def _dataset(order: Update, results: list[Built], request: Request) -> Dataset:
    shards = [result.shard for result in results if result.shard]
    entries = [entry for shard in shards for entry in shard.entries]
    # Where most headers disagree the table is the wrong one, and the few that agree do so by chance.
    if (disputed := sum(result.disputed for result in results)) > len(entries):
        example = next(fault for result in results for fault in result.faults if order.table.path.name in fault)
        raise GalpipeError(
            f"{order.table.path} disagrees with the headers of {disputed:,} catalogs of {order.dataset.label}, so it "
            f"is not their table. For one: {example}"
        )
    kinds = {entry.synthetic for entry in entries}
    if len(kinds | ({order.earlier.synthetic} if order.earlier and not request.prune else kinds)) > 1:
        raise GalpipeError(
            f"{order.dataset.label} would mix synthetic galaxies with real ones. "
            "Give mock catalogs a raw tree and a --work folder of their own."
        )
    values = {entry.simulation: order.table.values[entry.simulation] for entry in entries}
    return replace(order.dataset, values=values, shards=shards)


def _judge(faults: list[str], datasets: list[Dataset], request: Request, say: Say) -> None:
    """Stop at faults, all listed at once, unless they may be skipped and something is left."""
    faults = list(dict.fromkeys(faults))
    listing = "".join(f"\n  {fault}" for fault in faults)
    count = f"{len(faults):,} fault{'s' * (len(faults) > 1)} in {request.raw}"
    if faults and not datasets:
        raise GalpipeError(f"Nothing could be ingested, for {count}:{listing}")
    if faults and not request.skip_bad:
        raise GalpipeError(
            f"{count}:{listing}\nThe store is as it was. Mend them and repeat the command, which reads only what is "
            "left, or add --skip-bad to go on without them."
        )
    if faults:
        say(f"Skipped {count}:{listing}")


def _remove_orphans(manifest: Manifest) -> None:
    """Shards that the manifest no longer names, and the scratch files of killed writers."""
    store = paths.store(manifest.work)
    named = {dataset.folder(manifest.work) / shard.name for dataset in manifest.datasets for shard in dataset.shards}
    for path in [*store.glob("*/*.h5"), *store.rglob(".*.part")]:
        if path not in named and (NAME.fullmatch(path.name) or path.suffix == ".part"):
            path.unlink(missing_ok=True)
