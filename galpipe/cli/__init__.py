"""The `galpipe` command. Each command imports its work when it runs, so that start-up stays quick."""

import typer

from galpipe.cli import data, fetch, predict, results, train
from galpipe.cli.common import run

app = typer.Typer(help="Cosmology from single galaxies.", no_args_is_help=True, add_completion=False)
for command in (
    data.mock,
    fetch.fetch,
    data.ingest,
    data.inspect,
    train.train,
    predict.predict,
    results.rank,
    results.report,
):
    app.command()(command)


def main() -> None:
    run(app)
