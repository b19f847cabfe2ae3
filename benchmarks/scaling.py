"""Training, ranking and a whole launch on small, real and tenfold inputs."""

import shutil
import sys

from benchmarks.harness import GALPIPE, SIZES, Bench, command
from galpipe.templates import TEMPLATES

JOB = '[[study]]\nname = "sb7"\nsuites = ["Astrid"]\ngiven = ["Omega_b"]\nepochs = 0.5\nfigures = [1, 2, 5]\n'


def measure(bench: Bench) -> None:
    seconds: dict[str, list[float]] = {}
    for size in SIZES:
        work = bench.fresh("scaling")
        shutil.copytree(bench.work(size) / "store", work / "store")
        (work / "job.toml").write_text(JOB)
        launch = "-m", "galpipe.launch", "--job", work / "job.toml", "--site", TEMPLATES / "hpc/local.toml"
        stages = {
            "a launch of one half-epoch trial, with its final model and report": (
                sys.executable,
                *launch,
                "--trials",
                1,
            ),
            "`galpipe report`": (*GALPIPE, "report"),
            "`galpipe rank`": (*GALPIPE, "rank", "--suite", "Astrid", "--given", "Omega_b"),
        }
        for name, words in stages.items():
            shutil.rmtree(work / "report", ignore_errors=True)  # or else there is nothing to redraw
            bench.record(f"{size}: {name}", cost := command(*words, "--work", work))
            seconds.setdefault(name, []).append(cost.seconds)
    for name, (_, real, tenfold) in seconds.items():
        bench.check(f"Time for ten times the galaxies: {name}", tenfold / real, high=12)
