"""The `galpipe` command. Each command imports its work when it runs, so that start-up stays quick."""

from typing import Annotated

import typer

from galpipe import __version__
from galpipe.cli import campaign, data, fetch, predict, results, setup, train
from galpipe.cli.common import run

PANELS = {
    "Set-up": (campaign.demo, setup.init, setup.doctor),
    "Data": (fetch.fetch, data.mock, data.ingest, data.inspect),
    "Campaigns": (
        campaign.launch,
        campaign.status,
        campaign.dashboard,
        campaign.cancel,
        results.rank,
        results.report,
        results.compare,
    ),
    "Models": (train.train, train.adapt, predict.predict),
}

app = typer.Typer(no_args_is_help=True, add_completion=False)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command(hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(setup.ingest_job)
for helper in (setup.job_commands, setup.database_job, setup.mpi_mode, setup.find_postgres):
    app.command(hidden=True)(helper)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"galpipe {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """Cosmology from single galaxies."""


def main() -> None:
    run(app)
