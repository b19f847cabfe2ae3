"""Ingest against the two-pass baseline, loading against numpy.loadtxt, and how both grow."""

import subprocess
import sys
from pathlib import Path
from statistics import median

import pandas as pd

import galpipe
from benchmarks.harness import GALPIPE, Bench, Cost, Size, command
from galpipe.tables.output import write_frame

REPEATS = 3  # of what takes a few seconds at most; the median counts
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
    against_the_baseline(bench, "small", least_gain=1)
    real = against_the_baseline(bench, "real", least_gain=6)
    tenfold = ingest_and_load(bench, "tenfold")
    for operation, cost in tenfold.items():
        _record_growth(bench, f"{operation}, ten times the galaxies", real[operation], cost)
    tables(bench)


def ingest_and_load(bench: Bench, size: Size) -> dict[str, Cost]:
    """The plain command, which takes the cores that it finds worth starting."""
    ingest, work = (*GALPIPE, "ingest", bench.raw(size), "--work"), bench.scratch / "ingest"
    command(*ingest, bench.fresh(work.name))  # so that both sides find the files in the page cache
    first = typical([command(*ingest, bench.fresh(work.name)) for _ in range(REPEATS)])
    again = typical([command(*ingest, work) for _ in range(REPEATS)])
    bench.record(
        f"Ingest, the largest rank ({size})", f"{first.megabytes:.0f} MB", "under 300 MB", first.megabytes < 300
    )
    target = ("under 1 s", again.seconds < 1) if size == "real" else ()
    bench.record(f"Ingest with nothing to do ({size})", again, *target)
    return {"Ingest": first, "Load": typical([call(LOAD, work) for _ in range(REPEATS)])}


def against_the_baseline(bench: Bench, size: Size, least_gain: float) -> dict[str, Cost]:
    ours, text = ingest_and_load(bench, size), bench.scratch / "plain.txt"
    two_passes = sys.executable, "-m", "benchmarks.plain_ingest", bench.raw(size), text
    plain = typical([command(*two_passes) for _ in range(REPEATS if size == "small" else 1)])
    loadtxt = call(LOADTXT, text)
    text.unlink()

    gain, load_gain = plain.seconds / ours["Ingest"].seconds, loadtxt.seconds / ours["Load"].seconds
    measured = f"{ours['Ingest']}; two passes {plain}: {gain:.1f}x"
    bench.record(f"Ingest ({size})", measured, f"at least {least_gain}x", gain >= least_gain)
    target = ("at least 20x", load_gain >= 20) if size == "real" else ()
    bench.record(f"Load ({size})", f"{ours['Load']}; loadtxt {loadtxt}: {load_gain:.0f}x", *target)
    return ours


def tables(bench: Bench) -> None:
    """Parquet grows from the real galaxies, and CSV, whose tenfold would be gigabytes of text, up to them."""
    real = galpipe.load(bench.work("real"), "Astrid")
    for suffix, galaxies in ((".csv", real.query("simulation % 10 == 0")), (".parquet", real)):
        simulations = galaxies["simulation"].max() + 1
        copies = [galaxies.assign(simulation=galaxies["simulation"] + copy * simulations) for copy in range(10)]
        path = bench.scratch / f"table{suffix}"
        once, tenfold = (_ingest_table(bench, frame, path) for frame in (galaxies, pd.concat(copies)))
        _record_growth(
            bench, f"Ingest of a {suffix} table of {len(galaxies):,} rows, ten times the size", once, tenfold
        )


def _ingest_table(bench: Bench, galaxies: pd.DataFrame, path: Path) -> Cost:
    write_frame(path, galaxies)
    cost = command(*GALPIPE, "ingest", path, "--suite", "Mine", "--work", bench.fresh("ingest"))
    path.unlink()
    return cost


def _record_growth(bench: Bench, operation: str, once: Cost, tenfold: Cost) -> None:
    growth = tenfold.seconds / once.seconds
    bench.record(operation, f"{tenfold} against {once}: {growth:.1f}x the time", "at most 12x", growth <= 12)
