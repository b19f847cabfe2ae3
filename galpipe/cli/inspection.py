"""What `galpipe inspect` says about a raw tree, a store, a catalog, a table or a model."""

from collections.abc import Iterator
from pathlib import Path

from galpipe import paths
from galpipe.catalog.layout import list_redshifts
from galpipe.catalog.parameters import read_table
from galpipe.catalog.properties import MASS_CUT
from galpipe.catalog.snapshots import Snapshots
from galpipe.catalog.subfind import held_properties, is_catalog, read_catalog, read_header
from galpipe.catalog.tree import Holding, find_holdings
from galpipe.errors import GalpipeError, explain
from galpipe.store.manifest import Manifest
from galpipe.store.shards import read_shard

PAPER_JOB = Path("jobs/paper.toml")


def describe(path: Path, job: Path | None) -> Iterator[str]:
    if not path.exists():
        raise GalpipeError(f"{path} does not exist. Name a raw tree, a work folder, a catalog, a table or a model.")
    work = path.parent if path == paths.store(path.parent) else path
    if paths.manifest(work).exists():
        yield from _store(work, job or PAPER_JOB)
    elif not path.is_file():
        for holding in find_holdings(path):
            yield from _holding(holding)
    elif is_catalog(path):
        yield _catalog(path)
    elif _is_model(path):
        from galpipe.model.model import Model

        yield Model.load(path).describe()
    else:
        from galpipe.tables.draft import draft_survey

        yield from draft_survey(path)


def _is_model(path: Path) -> bool:
    """A safetensors file begins with the length of its header in eight bytes, and then JSON."""
    with path.open("rb") as file:
        return path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{"


def _catalog(path: Path) -> str:
    properties = held_properties(path, whole=False)
    catalog, chunks = read_catalog(path, MASS_CUT, properties, whole=False), read_header(path).chunks
    return (
        f"{path}: {'a catalog' if chunks == 1 else f'one of {chunks} chunks'} at z = {catalog.redshift:.2f} with "
        f"Omega_m = {catalog.omega_m:g}; {len(catalog.subhalo):,} {'synthetic ' * catalog.synthetic}galaxies with "
        f"Mstar >= {MASS_CUT:g} Msun/h, and {catalog.spurious:,} more with SubhaloFlag = 0\n"
        f"  of the paper's properties, it has {', '.join(properties)}"
    )


def _holding(holding: Holding) -> Iterator[str]:
    yield f"{holding.label}, in {', '.join(map(str, holding.homes))}"
    if holding.unsuitable:
        yield f"  {holding.unsuitable}, so ingest passes over it"
        return
    of_rows = ""
    try:
        table = read_table(holding.table(), holding.set)
        of_rows = f" of {len(table.values):,}"
        yield f"  parameters: {_parameters(table.ranges)}; from {table.path}"
    except (GalpipeError, OSError) as error:
        yield f"  {explain(error)}"
    snapshots = Snapshots.of(holding)
    by_count: dict[int, list[float]] = {}
    for z, copies in snapshots.by_redshift.items():
        by_count.setdefault(len(copies), []).append(z)
    for count, redshifts in sorted(by_count.items(), reverse=True):
        yield f"  {count:,}{of_rows} simulations at {list_redshifts(redshifts)}"
    yield from (f"  {fault}" for fault in snapshots.unreadable)
    chosen = snapshots.choose(())
    yield f"  without --z, ingest takes {list_redshifts(chosen) if chosen else 'nothing'}"


def _store(work: Path, job: Path) -> Iterator[str]:
    faults = []
    for dataset in Manifest.read(work).datasets:
        yield dataset.describe()
        yield f"  properties: {', '.join(dataset.properties)}"
        yield f"  parameters: {_parameters(dataset.ranges)}"
        if renumbered := [
            f"{number} is {name}" for number, name in dataset.names.items() if name != f"{dataset.set}_{number}"
        ]:
            yield f"  simulations: {', '.join(renumbered)}"
        for shard in dataset.shards:
            try:
                read_shard(dataset.folder(work) / shard.name)
            except GalpipeError as error:
                faults.append(str(error))
    if faults:
        raise GalpipeError("\n".join(faults))
    yield from _campaign(work, job)


def _campaign(work: Path, job: Path) -> Iterator[str]:
    from galpipe.campaign.job import JobFile
    from galpipe.campaign.plan import Plan
    from galpipe.templates import locate

    plan = Plan.make(work, JobFile.read(locate(job)))
    yield f"{job}: {len(plan.studies)} of its {len(plan.job.studies)} studies can run"
    yield from (f"  {sentence}" for sentence in plan.left_out)


def _parameters(ranges: dict[str, tuple[float, float]]) -> str:
    return ", ".join(
        f"{name} fixed at {low:g}" if low == high else f"{name} {low:.3g} to {high:.3g}"
        for name, (low, high) in ranges.items()
    )
