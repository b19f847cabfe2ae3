"""A whole launch, and its report, on small, real and tenfold inputs."""

import shutil
import sys
from pathlib import Path

from benchmarks.harness import GALPIPE, SIZES, Bench, Cost, Size, command
from galpipe.templates import TEMPLATES

JOB = '[[study]]\nname = "sb7"\nsuites = ["Astrid"]\ngiven = ["Omega_b"]\nepochs = 0.5\nfigures = [1, 2, 5]\n'
LAUNCH, REPORT = "a launch of one half-epoch trial, with its final model and report", "`galpipe report`"


def one_study(bench: Bench, size: Size, of_release: bool = False) -> tuple[Path, Cost]:
    """A work folder in which a launch of one short trial has run to its report."""
    work = bench.fresh(f"one-study{'-release' * of_release}")
    shutil.copytree(bench.work(size, of_release) / "store", work / "store")
    (work / "job.toml").write_text(JOB)
    site = (bench.release if of_release else TEMPLATES) / "hpc/local.toml"
    options = "--work", work, "--job", work / "job.toml", "--site", site, "--trials", 1
    return work, command(sys.executable, "-m", "galpipe.launch", *options, cwd=bench.release if of_release else None)


def measure(bench: Bench) -> None:
    costs: dict[str, dict[Size, Cost]] = {LAUNCH: {}, REPORT: {}}
    for size in SIZES:
        work, costs[LAUNCH][size] = one_study(bench, size)
        shutil.rmtree(work / "report")  # or else there is nothing to redraw
        costs[REPORT][size] = command(*GALPIPE, "report", "--work", work)
        for name, cost in costs.items():
            bench.record(f"{size}: {name}", cost[size])
    for name, cost in costs.items():
        bench.check(f"Time for ten times the galaxies: {name}", cost["tenfold"].seconds / cost["real"].seconds, high=12)
