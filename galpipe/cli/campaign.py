"""Commands that start, watch and end a campaign."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from galpipe import paths
from galpipe.cli.common import WORK, SiteFile, Work
from galpipe.errors import GalpipeError


def launch(
    trials: Annotated[int, Option(min=1, max=100_000, help="Finished trials in each study; more extends it.")] = 200,
    work: Work = WORK,
    job: Annotated[Path, Option(help="The job file: which studies to run.")] = Path("jobs/paper.toml"),
    site: SiteFile = None,
    workers: Annotated[
        int | None, Option(min=1, max=1000, help="Jobs that run trials.", show_default="the site file's")
    ] = None,
    wait: Annotated[
        bool, Option("--wait", help="On Slurm, show progress and exit with the campaign's status.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print the plan and the sbatch scripts; start nothing.")] = False,
) -> None:
    """Search, train, evaluate and report: on Slurm where it is installed, or else on this machine."""
    from galpipe.cluster.start import Proposal
    from galpipe.cluster.watch import Watch

    planned = Proposal.prepare(work, job, site, trials, workers)
    print(*planned.describe(), *(planned.rehearse() if dry_run else ()), sep="\n", flush=True)
    if dry_run:
        return
    with Watch(planned.launch) as watch:
        started = planned.start(watch.tick)
        was_running = started != planned.launch
        if was_running:
            print("This campaign is running already, so nothing more was started.")
        if not wait and (started.on_slurm or was_running):
            print("Follow it with `galpipe status` or `galpipe dashboard`; end it with `galpipe cancel`.")
            return
        outcome = watch.wait(started)
    if outcome.state != "done":
        raise GalpipeError(f"The campaign ended as {outcome.state}. {outcome}")
    print(outcome)


def demo(work: Annotated[Path, Option(help="A folder for the mock catalogs and results.")] = Path("work-demo")) -> None:
    """Run the whole pipeline on this machine, on synthetic galaxies."""
    from galpipe.cli.data import mock, start_ingest
    from galpipe.templates import TEMPLATES

    mock(paths.mock_catalogs(work))
    start_ingest(paths.mock_catalogs(work), work)
    launch(trials=4, work=work, job=TEMPLATES / "jobs/demo.toml", site=TEMPLATES / "hpc/local.toml")


def status(
    work: Work = WORK, as_json: Annotated[bool, Option("--json", help="Print JSON, for programs.")] = False
) -> None:
    """Show the campaign's stages, jobs and trials, and the cause of any failure."""
    from galpipe.cluster import status

    report = status.status(work)
    print(json.dumps(report, indent=2) if as_json else "\n".join(status.describe(report)))


def cancel(work: Work = WORK) -> None:
    """End the campaign's jobs. Finished trials and models are kept."""
    from galpipe.cluster.cancel import cancel

    print("Cancelled." if cancel(work) else f"Nothing is running in {work}.")


def dashboard(
    work: Work = WORK,
    port: Annotated[int, Option(min=0, max=65535, help="To listen on.", show_default="a free one")] = 0,
) -> None:
    """Serve Optuna dashboard on the studies, to you alone."""
    import getpass
    import socket

    from galpipe.cluster.dashboard import Dashboard

    app = Dashboard(work)
    with app.listen(port) as server:
        port = server.server_port
        print(
            f"From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} {getpass.getuser()}@{socket.getfqdn()}"
        )
        print(f"Open http://127.0.0.1:{port}/?token={app.token}", flush=True)
        server.serve_forever()
