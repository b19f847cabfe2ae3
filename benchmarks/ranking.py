"""The ranking of properties beside plain backward elimination, and the worth of the sets that each chooses."""

import shutil

import numpy as np
import pandas as pd
import xgboost

import galpipe
from benchmarks.harness import GALPIPE, SIZES, SPLIT, Bench, Cost, Size, command, timed
from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.splits import SPLITS, Splits

SPEED_UP, SMALLEST_SET, TOLERANCE = 5, 5, 0.03


class Plain:
    """200 trees of depth 8 at rate 0.1, on all training galaxies, for every candidate set."""

    def __init__(self, galaxies: pd.DataFrame) -> None:
        split = galaxies["simulation"].map(Splits.parse(SPLIT).of)
        self.train, self.valid, self.test = (galaxies[split == name] for name in SPLITS)
        self.fitted: dict[frozenset[str], xgboost.Booster] = {}

    def rmse(self, properties: frozenset[str], frame: pd.DataFrame) -> float:
        columns = [name for name in PROPERTIES if name in properties] + ["Omega_b"]
        if properties not in self.fitted:
            matrix = xgboost.QuantileDMatrix(self.train[columns], self.train["Omega_m"])
            self.fitted[properties] = xgboost.train({"max_depth": 8, "eta": 0.1}, matrix, 200)
        return float(
            np.sqrt(np.mean((self.fitted[properties].inplace_predict(frame[columns]) - frame["Omega_m"]) ** 2))
        )

    def order(self) -> list[str]:
        """Most important first, from 105 fits."""
        kept, dropped = frozenset(PROPERTIES), []
        self.rmse(kept, self.valid)
        while len(kept) > 1:
            dropped.append(min((self.rmse(kept - {name}, self.valid), name) for name in kept)[1])
            kept -= {dropped[-1]}
        return [*kept, *reversed(dropped)]


def rank(bench: Bench, size: Size) -> tuple[Cost, list[str]]:
    work, out = bench.work(size), bench.scratch / "ranking.csv"
    shutil.rmtree(work / "results" / "rankings", ignore_errors=True)
    split = () if size == "small" else ("--split", SPLIT)
    cost = command(*GALPIPE, "rank", "--work", work, "--suite", "Astrid", "--given", "Omega_b", *split, "--out", out)
    order = list(pd.read_csv(out)["property"])
    bench.record(f"`galpipe rank` ({size})", f"{cost}: {', '.join(order)}")
    return cost, order


def measure(bench: Bench) -> None:
    _, (cost, ours), (tenfold, _) = (rank(bench, size) for size in SIZES)
    bench.check("Time for ten times the galaxies: `galpipe rank`", tenfold.seconds / cost.seconds, high=12)

    plain = Plain(galpipe.load(bench.work("real"), suite="Astrid"))
    seconds, theirs = timed(plain.order)
    bench.record(f"Plain ranking, {len(plain.fitted)} fits", f"{seconds:.0f} s: {', '.join(theirs)}")
    speed_up = seconds / cost.seconds
    bench.record("Ranking, speed-up", f"{speed_up:.1f}x", f"at least {SPEED_UP}x", speed_up >= SPEED_UP)

    excess = {
        size: plain.rmse(frozenset(ours[:size]), plain.test) / plain.rmse(frozenset(theirs[:size]), plain.test) - 1
        for size in range(SMALLEST_SET, len(ours) + 1)
    }
    bench.record(
        "Ranking, test RMSE of each set over the baseline's, refitted alike",
        ", ".join(f"{size}: {value:+.1%}" for size, value in excess.items()),
        f"at most +{TOLERANCE:.0%}",
        max(excess.values()) <= TOLERANCE,
    )
