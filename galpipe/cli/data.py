"""Commands for the data: ingest, mock and inspect."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from galpipe.cli.common import RAW, WORK, Raw, Work
from galpipe.store.request import Request


def ingest(
    raw: Raw = RAW,
    work: Work = WORK,
    suite: Annotated[list[str] | None, typer.Option(help="Only this suite. May be repeated.")] = None,
    set: Annotated[list[str] | None, typer.Option(help="Only this set, such as LH. May be repeated.")] = None,
    z: Annotated[list[float] | None, typer.Option(min=0, help="The snapshot nearest this. May be repeated.")] = None,
    mass_cut: Annotated[
        float | None, typer.Option(help="The least stellar mass in Msun/h: as before, or else 5e8.")
    ] = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Go on without absent or damaged catalogs.")] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Drop simulations whose catalogs are gone.")] = False,
    ranks: Annotated[
        int | None, typer.Option(min=1, max=1024, help="MPI ranks to start: one a core, at most 8 outside a job.")
    ] = None,
) -> None:
    """Read CAMELS catalogs into the work folder's store. Also runs under mpiexec or srun."""
    from galpipe.store.start import start

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the ranks end with this process
    if not start(Request(raw, work, suite or (), set or (), z or (), mass_cut, skip_bad, prune), ranks):
        raise typer.Exit(1)


def start_ingest(raw: Path, work: Path) -> None:
    """What a plain `galpipe ingest RAW --work WORK` does."""
    from galpipe.store.start import start

    if not start(Request(raw, work)):
        raise typer.Exit(1)


def mock(
    raw: Raw = RAW,
    simulations: Annotated[int, typer.Option(min=3, max=1000, help="In each suite; Magneticum has up to 50.")] = 200,
) -> None:
    """Write synthetic catalogs of four suites at z = 0 to 3, laid out as CAMELS is."""
    from galpipe.catalog.mock import write_mock

    written = write_mock(raw, simulations)
    print(
        f"Wrote {written:,} synthetic catalogs to {raw}." if written else f"{raw} has its synthetic catalogs already."
    )


def inspect(
    path: Annotated[
        Path | None, typer.Argument(help="A raw tree, a work folder, a catalog or a model. Default: the work folder.")
    ] = None,
    work: Work = WORK,
    job: Annotated[
        Path | None, typer.Option(help="The campaign to check a store against. Default: the paper's.")
    ] = None,
) -> None:
    """Show what a raw tree, a store or a model holds, and what a campaign would lack."""
    from galpipe.cli.inspection import describe

    for line in describe(path or work, job):
        print(line)
