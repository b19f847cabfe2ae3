"""Ingest against the two-pass baseline, and loading against numpy.loadtxt."""

import subprocess
import sys
from statistics import median

from benchmarks.harness import GALPIPE, SIZES, Bench, Cost, command

REPEATS = 3  # of the quick side; the median counts
# In a process of its own, so that nothing is remembered from an earlier call. Imports are not timed.
TIME_CALL = "import sys, time, {}; start = time.perf_counter(); {}; print(time.perf_counter() - start)"
LOAD = TIME_CALL.format("galpipe.dataset.sources", "table = galpipe.load(sys.argv[1], 'Astrid')")
LOADTXT = TIME_CALL.format("numpy", "table = numpy.loadtxt(sys.argv[1])")
PEAK = "; import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)"


def call(script: str, *arguments: object) -> Cost:
    output = subprocess.check_output([sys.executable, "-c", script + PEAK, *map(str, arguments)])
    return Cost(*map(float, output.split()))


def typical(costs: list[Cost]) -> Cost:
    return Cost(median(cost.seconds for cost in costs), max(cost.megabytes for cost in costs))


def measure(bench: Bench) -> None:
    seconds = {}
    for size in SIZES:
        raw, text, work = bench.raw(size), bench.scratch / "plain.txt", bench.scratch / "ingest"
        ingest = (*GALPIPE, "ingest", raw, "--ranks", 2, "--work")
        command(*ingest, bench.fresh(work.name))  # so that both sides find the files in the page cache
        plain = command(sys.executable, "-m", "benchmarks.plain_ingest", raw, text)
        first = typical([command(*ingest, bench.fresh(work.name)) for _ in range(REPEATS)])
        again = typical([command(*ingest, work) for _ in range(REPEATS)])
        loadtxt, load = call(LOADTXT, text), typical([call(LOAD, work) for _ in range(REPEATS)])
        text.unlink()
        seconds[size] = {"Ingest": first.seconds, "Load": load.seconds}

        gain, load_gain = plain.seconds / first.seconds, loadtxt.seconds / load.seconds
        rows = [
            ("Ingest, 2 ranks", f"{first}; two passes {plain}: {gain:.1f}x", "at least 5x", gain >= 5),
            ("Ingest, the largest rank", f"{first.megabytes:.0f} MB", "under 300 MB", first.megabytes < 300),
            ("Ingest with nothing to do", again, "under 1 s", again.seconds < 1),
            ("Load", f"{load}; loadtxt {loadtxt}: {load_gain:.0f}x", "at least 20x", load_gain >= 20),
        ]
        for operation, measured, target, met in rows:
            judged = size == "real" or "MB" in target  # the other targets are stated for the real galaxies
            bench.record(f"{operation} ({size})", measured, *((target, met) if judged else ()))
    for operation in seconds["real"]:
        growth = seconds["tenfold"][operation] / seconds["real"][operation]
        bench.record(f"{operation}, ten times the galaxies", f"{growth:.1f}x the time", "at most 12x", growth <= 12)
