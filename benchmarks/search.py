"""A search of 200 trials, against runs of the plain baseline and against the default model."""

import shutil
import sys
from pathlib import Path

import galpipe
from benchmarks.harness import GALPIPE, SPLIT, Bench, Cost, command
from benchmarks.scoring import describe
from benchmarks.training import TRAIN, galaxies, model_scores, plain_run
from galpipe.campaign.plan import Plan
from galpipe.search.history import history
from galpipe.templates import TEMPLATES

TRIALS = 200


def prepare(
    bench: Bench, name: str, extra: str = "", site: Path = TEMPLATES / "hpc/local.toml"
) -> tuple[Path, list[object]]:
    """A new work folder of real galaxies, and the command that launches one study in it."""
    work = bench.fresh(name)
    shutil.copytree(bench.work("real") / "store", work / "store")
    job = work / "job.toml"
    job.write_text(f'[[study]]\nname = "sb7"\nsuites = ["Astrid"]\ngiven = ["Omega_b"]\nsplit = "{SPLIT}"\n{extra}\n')
    return work, [sys.executable, "-m", "galpipe.launch", "--work", work, "--job", job, "--site", site]


def search(bench: Bench, *options: object) -> tuple[Path, Cost]:
    work, launch = prepare(bench, "search")
    return work, command(*launch, "--trials", TRIALS, *options)


def measure(bench: Bench) -> None:
    (work, cost), real = search(bench), bench.work("real")
    trials = history(Plan.of_last_launch(work).studies[0])
    pruned = f"{(trials['state'] == 'pruned').sum()} pruned, {trials['seconds'].mean():.1f} s each"
    bench.record(f"Launch of {TRIALS} trials, final model and report included", f"{cost}; {pruned}")
    bench.check("That search, in runs of the plain baseline", cost.seconds / plain_run(real)[-1].seconds, high=3)

    command(*GALPIPE, *TRAIN, "--work", real, "--out", work / "default")
    path = work / "models/sb7.safetensors"
    tuned, default = (model_scores(model, galaxies(real)[1]) for model in (path, work / "default"))
    origin = galpipe.Model.load(path).card.provenance["settings_from"]
    bench.record(f"Its model, with the settings of {origin}", describe(tuned))
    bench.check("Its RMSE over the default model's", round(tuned["rmse"] / default["rmse"], 3), high=1)
