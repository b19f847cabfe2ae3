"""`predict` and `combine`, through the command and through Python, beside the last release with a model of its own."""

import subprocess
import sys
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import galpipe
from benchmarks.harness import GALPIPE, Bench, Cost, command
from benchmarks.training import TRAIN
from galpipe.catalog.properties import PROPERTIES
from galpipe.model.combine.catalogs import MAX_CATALOGS
from galpipe.tables.output import as_columns, csv_writer

MILLION = 10**6
REPEATS = {1: 5, 1000: 5, MILLION: 3}  # the median counts
ORIGINS = {"by default": False, "for the same code": True}
CALL = """
import sys, time, galpipe, pandas
model, frame = galpipe.Model.load(sys.argv[1]), pandas.read_parquet(sys.argv[2])
start = time.perf_counter()
model.{}
print(time.perf_counter() - start)
"""


def write_tables(galaxies: pd.DataFrame, rows: int, folder: Path) -> pd.DataFrame:
    frame = galaxies.iloc[np.arange(rows) % len(galaxies)].reset_index(drop=True)
    frame["V"] *= np.random.default_rng(0).lognormal(0, 0.01, rows).astype(np.float32)  # or repeats would count once
    frame.attrs = {}  # which would tell the model whose galaxies they are
    frame.to_parquet(folder / "galaxies.parquet")
    with csv_writer(folder / "galaxies.csv", list(frame.columns)) as append:
        for start in range(0, rows, 100_000):
            append(as_columns(frame[start : start + 100_000]))
    return frame


def predict(folder: Path, model: str, suffix: str, *options: str, cwd: Path | None = None) -> Cost:
    """The release reads Parquet, but writes only CSV."""
    table, out = folder / f"galaxies.{suffix}", folder / f"out.{'csv' if model == 'release' else suffix}"
    return command(*GALPIPE, "predict", folder / model, table, "--out", out, *options, cwd=cwd)


def call(folder: Path, model: str, method: str, cwd: Path | None = None) -> float:
    """The seconds in one method of `Model`, in a process of its own."""
    words = sys.executable, "-c", CALL.format(method), folder / model, folder / "galaxies.parquet"
    return float(subprocess.check_output(words, cwd=cwd).splitlines()[-1])


def compare(bench: Bench, folder: Path, rows: int) -> None:
    goal, repeats = 2 if rows == MILLION else 1, range(REPEATS[rows])

    def record(name: str, ours: float, theirs: float) -> None:
        found = f"{theirs / ours:.2f}x ({ours:.2f} s against {theirs:.2f} s)"
        bench.record(f"{name}, {rows:,} rows", found, f"{goal}x the release", theirs / ours >= goal)

    commands = {"`predict`, CSV": ("csv",)}
    methods = {}
    if rows == MILLION:
        commands["`predict`, Parquet"] = ("parquet",)
        commands["`predict --combine --by`, CSV"] = ("csv", "--combine", "--by", "simulation")
        methods = {"`Model.predict`": "predict(frame{})", "`Model.combine`": "combine(frame, by='simulation'{})"}
    for name, words in commands.items():
        theirs = median(predict(folder, "release", *words, cwd=bench.release).seconds for _ in repeats)
        for origin, same_code in ORIGINS.items():
            ours = median(predict(folder, "model", *words, *["--same-code"] * same_code).seconds for _ in repeats)
            record(f"{name} {origin}", ours, theirs)
    for name, method in methods.items():
        theirs = median(call(folder, "release", method.format(""), bench.release) for _ in repeats)
        for origin, same_code in ORIGINS.items():
            ours = median(call(folder, "model", method.format(f", same_code={same_code}")) for _ in repeats)
            record(f"{name} {origin}", ours, theirs)


def measure_size(bench: Bench, folder: Path, galaxies: pd.DataFrame) -> None:
    frame = write_tables(galaxies, MILLION, folder)
    usual = {suffix: predict(folder, "model", suffix) for suffix in ("csv", "parquet")}
    groups = frame.assign(group=np.arange(MILLION) % MAX_CATALOGS, Omega_b=0.049).drop(columns="simulation")
    groups.to_parquet(folder / "galaxies.parquet")
    for origin, same_code in ORIGINS.items():
        cost = predict(folder, "model", "parquet", "--combine", "--by", "group", *["--same-code"] * same_code)
        bench.record(f"`--by` with {MAX_CATALOGS:,} values, {origin}", cost, "under 2 GB", cost.megabytes < 2000)
    write_tables(galaxies, 10 * MILLION, folder)
    for suffix, million in usual.items():
        cost = predict(folder, "model", suffix)
        bench.record(f"`predict`, ten million rows of {suffix}", cost, "under 700 MB", cost.megabytes < 700)
        bench.check(f"Its time over that for a million ({million})", cost.seconds / million.seconds, high=12)


def measure(bench: Bench) -> None:
    folder, work = bench.fresh("predict"), bench.work("real")
    folder.mkdir()
    ours = command(*GALPIPE, *TRAIN, "--work", work, "--out", folder / "model")
    their_work = bench.work("real", of_release=True)
    theirs = command(*GALPIPE, *TRAIN, "--work", their_work, "--out", folder / "release", cwd=bench.release)
    bench.record("`train`", f"{ours}; the release, which fits no answer for other codes: {theirs}")
    galaxies = galpipe.load(work)[["simulation", *PROPERTIES, "Omega_b"]]
    for rows in REPEATS:
        write_tables(galaxies, rows, folder)
        compare(bench, folder, rows)
    measure_size(bench, folder, galaxies)
    bench.fresh("predict")  # gigabytes
