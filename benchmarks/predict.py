"""`predict` on a table, against pandas reading and writing that table."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

import galpipe
from benchmarks.harness import GALPIPE, SPLIT, Bench, command, timed
from galpipe.catalog.properties import PROPERTIES
from galpipe.tables.output import csv_writer

SMALL, MILLION, TEN_MILLION = 1000, 10**6, 10**7
API = "import sys, galpipe, pandas; galpipe.Model.load(sys.argv[1]).predict(pandas.read_parquet(sys.argv[2]))"


def measure(bench: Bench) -> None:
    folder = bench.fresh("predict")
    model, table, out = folder / "model", folder / "galaxies.csv", folder / "out.csv"
    galpipe.train(bench.work("real"), "Astrid", given=["Omega_b"], split=SPLIT).save(model)
    galaxies = galpipe.load(bench.work("real"), "Astrid")[["simulation", *PROPERTIES, "Omega_b"]]

    costs = {}
    for rows in (SMALL, MILLION, TEN_MILLION):
        frame = galaxies.iloc[np.arange(rows) % len(galaxies)].reset_index(drop=True)
        frame["V"] *= (
            np.random.default_rng(0).lognormal(0, 0.01, rows).astype(np.float32)
        )  # or repeats would count once
        _write_csv(frame, table)
        frame.to_parquet(parquet := folder / "galaxies.parquet")
        predict = (*GALPIPE, "predict", model, table, "--out", out)
        cost = costs[rows] = command(*predict)
        bench.record(f"`predict`, CSV of {rows:,} rows", cost)
        bench.record(f"`predict --combine --by`, {rows:,} rows", command(*predict, "--combine", "--by", "simulation"))
        bench.record(
            f"`Model.predict`, {rows:,} rows, whole process", command(sys.executable, "-c", API, model, parquet)
        )
        if rows == MILLION:
            baseline, _ = timed(lambda: pd.read_csv(table).to_csv(out, index=False))
            networks = _seconds_in_networks(galpipe.Model.load(model), frame)
            ratio = (cost.seconds - networks) / baseline
            bench.record(
                "`predict` on a million rows outside the networks, start-up included, against pandas",
                f"{ratio:.2f}x ({cost.seconds:.1f} s, less {networks:.1f} s in the networks, against {baseline:.1f} s)",
                "at most 1.5x",
                ratio <= 1.5,
            )
    time, memory = (large / small for large, small in zip(costs[TEN_MILLION], costs[MILLION], strict=True))
    bench.record("`predict`, time for ten times the rows", f"{time:.1f}x", "at most 12x", time <= 12)
    bench.record("`predict`, memory for ten times the rows", f"{memory:.2f}x", "bounded: at most 1.25x", memory <= 1.25)
    bench.fresh("predict")  # gigabytes


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    with csv_writer(path, list(frame.columns)) as append:
        for rows in pa.Table.from_pandas(frame).to_batches(100_000):
            append(dict(zip(rows.schema.names, rows.columns, strict=True)))


def _seconds_in_networks(model: galpipe.Model, frame: pd.DataFrame) -> float:
    """The forward passes alone: the encoding and the outlier score count as outside."""
    own = model.inference.own
    x = own.encoding(torch.tensor(frame[[*model.card.properties, *model.card.given]].to_numpy(np.float32)))
    return timed(lambda: sum(1 for _ in own.network.passes(x)))[0]
