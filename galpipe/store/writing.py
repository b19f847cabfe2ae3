"""Changing the store: one writer at a time, and the manifest last."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from galpipe import paths
from galpipe.store.manifest import Dataset, Manifest
from galpipe.store.shards import NAME
from galpipe.wording import Notify


@contextmanager
def locked_store(work: Path, notify: Notify) -> Iterator[list[Dataset]]:
    """The store's datasets, which nobody else changes until the block ends."""
    from filelock import Timeout  # slow to import, and only rank 0 needs it

    from galpipe.locks import file_lock

    paths.store(work).mkdir(parents=True, exist_ok=True)
    lock = file_lock(paths.store(work) / ".lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        notify(f"Another ingest is writing to {work}; waiting for it to end.")
        held = lock.acquire()
    with held:
        yield Manifest.read(work).datasets if paths.manifest(work).exists() else []


def commit(work: Path, stored: list[Dataset], new: list[Dataset]) -> None:
    """Add datasets whose shards are written. Each replaces any of the same suite, set and redshift."""
    by_label = {dataset.label: dataset for dataset in stored + new}
    manifest = Manifest(work, sorted(by_label.values(), key=lambda dataset: (dataset.suite, dataset.set, dataset.z)))
    if manifest.datasets != stored:
        manifest.write()
    _remove_orphans(manifest)


def _remove_orphans(manifest: Manifest) -> None:
    """Shards that the manifest no longer names, and the scratch files of killed writers."""
    store = paths.store(manifest.work)
    named = {dataset.folder(manifest.work) / shard.name for dataset in manifest.datasets for shard in dataset.shards}
    for path in [*store.glob("*/*.h5"), *store.rglob(".*.part")]:
        if path not in named and (NAME.fullmatch(path.name) or path.suffix == ".part"):
            path.unlink(missing_ok=True)
