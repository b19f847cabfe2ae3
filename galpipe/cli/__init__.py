"""The `galpipe` command. Each command imports its work when it runs, so that start-up stays quick."""

import typer

from galpipe.cli import campaign, data, fetch, predict, results, setup, train
from galpipe.cli.common import run

PANELS = {
    "Set-up": (campaign.demo, setup.init, setup.doctor),
    "Data": (fetch.fetch, data.mock, data.ingest, data.inspect),
    "Campaigns": (campaign.launch, campaign.status, campaign.dashboard, campaign.cancel, results.rank, results.report),
    "Models": (train.train, predict.predict),
}

app = typer.Typer(help="Cosmology from single galaxies.", no_args_is_help=True, add_completion=False)
for panel, commands in PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
app.command(hidden=True, context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(setup.ingest_job)
app.command(hidden=True)(setup.database_job)


def main() -> None:
    run(app)
