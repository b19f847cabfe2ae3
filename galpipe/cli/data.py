"""Commands for the data: ingest, mock and inspect."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from galpipe.cli.common import RAW, WORK, Raw, SurveyFile, Work
from galpipe.errors import GalpipeError
from galpipe.options import split_commas
from galpipe.store.choice import catalog_properties
from galpipe.store.request import Request

DEFAULT_RANKS = "one a core, at most 8 outside a job; none for a few catalogs"


def ingest(
    raw: Annotated[
        Path, typer.Argument(envvar="GALPIPE_RAW", help="The tree of CAMELS catalogs, or a table of galaxies.")
    ] = RAW,
    work: Work = WORK,
    suite: Annotated[
        list[str] | None,
        typer.Option(help="Only this suite; may be repeated. For a table: the name to store it under."),
    ] = None,
    set: Annotated[list[str] | None, typer.Option(help="Only this set, such as LH. May be repeated.")] = None,
    z: Annotated[list[float] | None, typer.Option(min=0, help="The snapshot nearest this. May be repeated.")] = None,
    mass_cut: Annotated[
        float | None, typer.Option(help="The least stellar mass in Msun/h: as before, or else 5e8.")
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Go on without absent or damaged catalogs, or rows with gaps.")
    ] = False,
    prune: Annotated[bool, typer.Option("--prune", help="Drop simulations whose catalogs or rows are gone.")] = False,
    ranks: Annotated[
        int | None, typer.Option(min=1, max=1024, help="MPI ranks to start.", show_default=DEFAULT_RANKS)
    ] = None,
    properties: Annotated[
        list[str] | None,
        typer.Option(
            help="What to keep, such as paper,central,mag_r,Mdm=SubhaloMassType[1], or a table's columns.",
            show_default="as before, or the paper's 14; all that a table has",
        ),
    ] = None,
    parameters: Annotated[
        list[str] | None,
        typer.Option(help="A table's parameters.", show_default="the columns that are constant in each simulation"),
    ] = None,
    survey: SurveyFile = None,
) -> None:
    """Read CAMELS catalogs, or a table, into the work folder's store. Also runs under mpiexec or srun."""
    request = Request(
        raw,
        work,
        suites=suite or (),
        sets=set or (),
        redshifts=z or (),
        mass_cut=mass_cut,
        skip_bad=skip_bad,
        prune=prune,
        properties=split_commas(properties or ()),
        parameters=split_commas(parameters or ()),
        survey=survey,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the ranks end with this process
    if raw.is_file():
        from galpipe.store.table import ingest_table

        ingest_table(request)
        return
    from galpipe.store.start import start

    if parameters and raw.is_dir():
        raise GalpipeError("--parameters is for tables. Drop it: catalogs take all those of their parameter table.")
    if survey and raw.is_dir():
        raise GalpipeError("--survey is for tables. Drop it: catalogs have SUBFIND's names and units.")
    catalog_properties(request.properties)  # refuses a mistake once, before any rank starts
    if not start(request, ranks):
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
        Path | None,
        typer.Argument(
            help="A raw tree, a work folder, a catalog, a table or a model.", show_default="the work folder"
        ),
    ] = None,
    work: Work = WORK,
    job: Annotated[
        Path | None, typer.Option(help="The campaign to check a store against. Default: the paper's.")
    ] = None,
) -> None:
    """Show what a raw tree, a store or a model holds. For a table, print a survey file to start from."""
    from galpipe.cli.inspection import describe

    for line in describe(path or work, job):
        print(line)
