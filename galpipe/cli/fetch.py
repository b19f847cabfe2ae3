"""`galpipe fetch`."""

from contextlib import closing
from typing import Annotated

import typer

from galpipe.cli.common import RAW, Raw
from galpipe.errors import GalpipeError
from galpipe.options import parse_ranges

PUBLIC_URL = "https://users.flatironinstitute.org/~camels"


def fetch(
    suite: Annotated[str, typer.Option(help="Such as Astrid, SIMBA, IllustrisTNG or IllustrisTNG-L50n512.")],
    raw: Raw = RAW,
    more_z: Annotated[list[float] | None, typer.Argument(hidden=True, metavar="Z")] = None,
    set: Annotated[str, typer.Option(help="Such as LH, CV, 1P, SB7 or SB35.")] = "LH",
    z: Annotated[list[float] | None, typer.Option(help="Redshifts, as in --z 0 1 2.", show_default="0")] = None,
    sims: Annotated[str | None, typer.Option(help="Simulations, such as 0-99.", show_default="all")] = None,
    url: Annotated[str, typer.Option(envvar="GALPIPE_URL", help="The root of the CAMELS tree.")] = PUBLIC_URL,
    workers: Annotated[int, typer.Option(min=1, max=16, help="Files to fetch at a time.")] = 4,
) -> None:
    """Download just the parts of CAMELS catalogs that galpipe reads. Repeat the command to resume."""
    from rich.console import Console
    from rich.filesize import decimal
    from rich.progress import MofNCompleteColumn, Progress

    from galpipe.catalog.fetch import Download
    from galpipe.catalog.layout import list_redshifts
    from galpipe.catalog.remote.mirror import Mirror

    if (more_z and not z) or (z and str(raw).replace(".", "", 1).isdigit() and not raw.exists()):
        raise GalpipeError("Name the folder first and the redshifts after --z: galpipe fetch data --suite S --z 0 1 2.")
    ranges = parse_ranges(sims) if sims is not None else None
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    with closing(Mirror(url, console.print)) as mirror:
        download = Download.plan(mirror, raw, suite, set, [*(z or [0]), *(more_z or [])], ranges)
        wanted = len(download.pending)
        console.print(
            f"{download.suite} {download.set} at {list_redshifts(download.redshifts)}: "
            f"{wanted:,} catalogs to fetch from {mirror.url}, {len(download.present):,} already in {raw}."
        )
        if size := download.fetch_first():
            console.print(f"Judging by the first, that is about {decimal(size)}.")
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console, transient=True) as bar, closing(download.run(workers)) as results:
            task = bar.add_task("Fetching", total=wanted)
            for done, _ in enumerate(results, start=wanted - len(download.pending) + 1):
                bar.update(task, completed=done)
                if not console.is_terminal and done % 100 == 0:
                    console.print(f"{done:,} of {wanted:,}")
        console.print(f"Fetched {wanted:,} catalogs in {decimal(mirror.received)}. Next, run galpipe ingest on {raw}.")
