"""What all commands share: their folders, and how a fault reaches the user."""

from pathlib import Path
from typing import Annotated

import typer

from galpipe.process import as_command

RAW = Path("data")
WORK = Path("work")
Raw = Annotated[Path, typer.Argument(envvar="GALPIPE_RAW", help="The tree of CAMELS catalogs.")]
Work = Annotated[Path, typer.Option(envvar="GALPIPE_WORK", help="The folder for everything that galpipe makes.")]
Given = Annotated[list[str] | None, typer.Option(help="A known parameter, such as Omega_b=0.049.")]
SurveyFile = Annotated[Path | None, typer.Option(help="How to read the table: `galpipe inspect TABLE` drafts one.")]
SiteFile = Annotated[
    Path | None,
    typer.Option(envvar="GALPIPE_SITE", help="Where to run.", show_default="hpc/slurm.toml, or hpc/local.toml"),
]


def run(app: typer.Typer) -> None:
    app.pretty_exceptions_enable = False
    with as_command():
        app()
