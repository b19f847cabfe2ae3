"""The commands that should feel instant. The Slurm rows need hpc/test-cluster.sh around this benchmark."""

import os
from statistics import median

from benchmarks.harness import GALPIPE, Bench, command
from benchmarks.search import prepare
from galpipe.templates import TEMPLATES


def measure(bench: Bench) -> None:
    def seconds(*words: object) -> float:
        return median(command(*GALPIPE, *words).seconds for _ in range(5))

    bench.check("Seconds for `galpipe --help`", seconds("--help"), high=0.5)
    if "GALPIPE_TEST_CLUSTER" not in os.environ:
        bench.record("`status` and a Slurm launch", "not measured outside hpc/test-cluster.sh")
        return
    work, launch = prepare(bench, "commands", site=TEMPLATES / "hpc/test-cluster.toml")
    bench.check("Seconds for a Slurm launch of 16 workers", command(*launch, "--workers", 16).seconds, high=5)
    bench.check("Seconds for `galpipe status` while they start", seconds("status", "--work", work), high=1.5)
    command(*GALPIPE, "cancel", "--work", work)
