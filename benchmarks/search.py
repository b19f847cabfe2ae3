"""A search of 200 trials, against runs of the plain baseline and against the default model."""

import shutil
import sys
from pathlib import Path

import galpipe
from benchmarks.harness import SPLIT, Bench, Cost, command
from benchmarks.scoring import describe
from benchmarks.training import plain_run
from galpipe.campaign.plan import Plan
from galpipe.catalog.properties import PROPERTIES
from galpipe.search.history import history
from galpipe.templates import TEMPLATES

TRIALS, FEW_TRIALS = 200, 40


def prepare(
    bench: Bench, name: str, extra: str = "", site: Path = TEMPLATES / "hpc/local.toml", split: str = SPLIT
) -> tuple[Path, list[object]]:
    """A new work folder of real galaxies, and the command that launches one study in it."""
    work = bench.fresh(name)
    shutil.copytree(bench.work("real") / "store", work / "store")
    job = work / "job.toml"
    job.write_text(f'[[study]]\nname = "sb7"\nsuites = ["Astrid"]\ngiven = ["Omega_b"]\nsplit = "{split}"\n{extra}\n')
    return work, [sys.executable, "-m", "galpipe.launch", "--work", work, "--job", job, "--site", site]


def search(bench: Bench, *options: object) -> tuple[Path, Cost]:
    work, launch = prepare(bench, "search")
    return work, command(*launch, "--trials", TRIALS, *options)


def tuned_and_default(bench: Bench, name: str, options: dict) -> tuple[dict[str, float], dict[str, float]]:
    """Their scores on the test simulations, after a search of FEW_TRIALS."""
    task = {"given": "Omega_b", "split": SPLIT} | options
    errors = ", ".join(f"{key} = {dex}" for key, dex in task.get("errors", {}).items())
    work, launch = prepare(bench, "search", f"errors = {{ {errors} }}", split=task["split"])
    cost = command(*launch, "--trials", FEW_TRIALS)
    tuned, default = galpipe.Model.load(work / "models/sb7.safetensors"), galpipe.train(work, **task)
    ours, theirs = (galpipe.score(model, work).iloc[0].to_dict() for model in (tuned, default))
    provenance = tuned.card.provenance
    found = (
        f"{describe(ours)}; {provenance['settings_from']}, gain {provenance.get('search_gain')}; {tuned.card.settings}"
    )
    bench.record(f"{name}, after {FEW_TRIALS} trials ({cost})", f"{found}. By default: {describe(theirs)}")
    return ours, theirs


def measure_gain(bench: Bench) -> None:
    ours, _ = tuned_and_default(bench, "The benchmark split", {})
    bench.check("Its RMSE, in thousandths", 1000 * ours["rmse"], high=31.9)
    bench.check("Its mean sigma/mu, in per cent", 100 * ours["epsilon"], high=8.6)
    bench.check("Its chi2", ours["chi2"], 0.9, 1.2)
    for name, options in {
        "70 training simulations": {"split": "0-69,70-79,800-895"},
        "0.1 dex of noise": {"errors": dict.fromkeys(PROPERTIES, 0.1)},
    }.items():
        ours, theirs = tuned_and_default(bench, name, options)
        bench.check(f"{name}: RMSE over the default model's", ours["rmse"] / theirs["rmse"], high=1)


def measure_cost(bench: Bench) -> None:
    (work, cost), real = search(bench), bench.work("real")
    trials = history(Plan.of_last_launch(work).studies[0])
    pruned = f"{(trials['state'] == 'pruned').sum()} pruned, {trials['seconds'].mean():.1f} s each"
    bench.record(f"Launch of {TRIALS} trials, final model and report included", f"{cost}; {pruned}")
    bench.check("That search, in runs of the plain baseline", cost.seconds / plain_run(real)[-1].seconds, high=3)


def measure(bench: Bench) -> None:
    measure_gain(bench)
    measure_cost(bench)
