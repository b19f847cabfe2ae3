"""`python -m galpipe.launch`, the same as `galpipe launch`."""

import typer

from galpipe.cli.campaign import launch
from galpipe.cli.common import run

if __name__ == "__main__":
    app = typer.Typer(add_completion=False)
    app.command()(launch)
    run(app)
