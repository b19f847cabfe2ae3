"""Commands for the results: report, compare and rank."""

from pathlib import Path
from typing import Annotated

import typer

from galpipe.cli.common import WORK, Work
from galpipe.errors import GalpipeError
from galpipe.files import check_output


def report(
    work: Work = WORK,
    style: Annotated[
        str | None, typer.Option(help="A matplotlib style file, or a style's name, for the figures.")
    ] = None,
    footer: Annotated[bool, typer.Option(help="Name the recipe under each figure. Synthetic ones stay marked.")] = True,
) -> None:
    """Score the last launch's models and redraw its report, without training."""
    from galpipe.report.making import make_report

    print(make_report(work, style=style, footer=footer))


def compare(
    first: Annotated[str, typer.Argument(help="A study's name, a work folder, or FOLDER:STUDY.")],
    second: Annotated[str, typer.Argument(help="Likewise. The studies of two folders are paired by name.")],
    work: Work = WORK,
    out: Annotated[Path | None, typer.Option(help="Also write the comparison to this CSV file.")] = None,
) -> None:
    """Compare two studies, or two work folders, on the test galaxies that both have scored."""
    from galpipe.analysis import comparison
    from galpipe.report.text import comparison_lines, write_csv

    if out:
        check_output(out)
    table = comparison.compare(first, second, work)
    print(*comparison_lines(table), sep="\n")
    if out:
        write_csv(out, table)


def rank(
    work: Work = WORK,
    suite: Annotated[str | None, typer.Option(help="Rank this suite, instead of the last launch's studies.")] = None,
    set: Annotated[str | None, typer.Option(help="Default: the suite's only ingested set, or else LH.")] = None,
    z: Annotated[float | None, typer.Option(help="The snapshot nearest this redshift. Default: 0.")] = None,
    given: Annotated[str | None, typer.Option(help="Known parameters, kept in every set: Omega_b.")] = None,
    parameter: Annotated[str | None, typer.Option(help="The parameter to infer. Default: Omega_m.")] = None,
    properties: Annotated[str | None, typer.Option(help="Rank only these: Mstar,Vmax,Zstar.")] = None,
    select: Annotated[str | None, typer.Option(help='Only these galaxies: "SFR>0,central=1".')] = None,
    split: Annotated[str | None, typer.Option(help="Train, validate, test: 0-767,768-799,800-895.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the ranking to this CSV file.")] = None,
) -> None:
    """Order the properties by backward elimination with gradient-boosted trees. Needs no model, and resumes."""
    import pandas as pd
    from rich.console import Console

    from galpipe.analysis import ranking
    from galpipe.campaign.plan import Plan
    from galpipe.dataset.sources import scope_of
    from galpipe.report.text import ranking_lines, write_csv

    if out:
        check_output(out)
    options = {"suites": suite, "set": set, "z": z, "given": given, "parameters": parameter}
    options |= {"properties": properties, "select": select, "split": split}
    if suite:
        scopes = [scope_of(work, options, "galpipe rank")]
    elif any(value is not None for value in options.values()):
        raise GalpipeError("Name the suite to rank with --suite, or give no options to rank the last launch's studies.")
    else:
        scopes = ranking.ranked_scopes(Plan.of_last_launch(work))
    if not scopes:
        raise GalpipeError(f"No study of the last launch in {work} feeds Figure 3. Name a suite to rank with --suite.")

    tables, console = [], Console(stderr=True)
    for scope in scopes:
        with console.status("Ranking") as status:
            tables.append(ranking.rank_scope(scope, status.update))
        print(*ranking_lines(tables[-1]), sep="\n")
    if out:
        write_csv(out, pd.concat(tables))
