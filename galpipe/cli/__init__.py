"""The `galpipe` command. Each command imports its work when it runs, so that start-up stays quick."""

import typer

from galpipe.cli.common import run

app = typer.Typer(help="Cosmology from single galaxies.", no_args_is_help=True, add_completion=False)
for command in ():
    app.command()(command)


def main() -> None:
    run(app)
