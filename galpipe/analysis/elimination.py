"""Backward elimination of properties with gradient-boosted trees."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from galpipe.catalog.properties import Property
from galpipe.hardware import cores

if TYPE_CHECKING:
    from xgboost import Booster


class Effort(NamedTuple):
    galaxies: int  # the most that a fit sees
    trees: int
    depth: int
    rate: float
    bins: int

    def within(self, available: int) -> "Effort":
        """A smaller share of a smaller training set, and trees no deeper than it can fill."""
        galaxies = min(available, max(FEWEST, self.galaxies * min(available, CLOSE.galaxies) // CLOSE.galaxies))
        return self._replace(galaxies=galaxies, depth=min(self.depth, max(3, round(math.log2(galaxies / LEAF)))))


# Few bins: with many, the trees learn to tell a training simulation by the value of a given parameter.
SCREEN = Effort(galaxies=40_000, trees=40, depth=6, rate=0.4, bins=64)
CLOSE = Effort(galaxies=200_000, trees=70, depth=7, rate=0.3, bins=64)
NEAR_TIE = 0.03  # candidates whose screened RMSE is within this of the best get a close look
FINALISTS = 4
FEWEST = 10_000  # galaxies, unless the training set holds fewer
LEAF = 600  # galaxies
JITTER = 7.0  # of each parameter's spread, over the root of the number of simulations
METHOD = (SCREEN, CLOSE, NEAR_TIE, FINALISTS, FEWEST, LEAF, JITTER)


class Fit(NamedTuple):
    properties: tuple[str, ...]
    rmse: float  # on the validation galaxies
    trees: "Booster"


@dataclass
class Elimination:
    """Chooses sets of properties on `valid`. It is never shown the test galaxies until a set is chosen."""

    train: pd.DataFrame  # both with a `weight` column
    valid: pd.DataFrame
    parameter: str
    given: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # Shuffled once, so that every candidate sees the same galaxies and their differences are not sampling noise.
        self.train = self.train.sample(min(len(self.train), CLOSE.galaxies), random_state=0)

    def best(self, candidates: Sequence[tuple[str, ...]]) -> Fit:
        """The set with the lowest RMSE: quick fits screen them all, and close fits settle the near-ties."""
        if len(candidates) > 1:
            screened = self.fit_all(candidates, SCREEN)
            near = [fit.properties for fit in screened if fit.rmse <= (1 + NEAR_TIE) * screened[0].rmse]
            candidates = near[:FINALISTS]
        return self.fit_all(candidates, CLOSE)[0]

    def fit_all(self, candidates: Sequence[tuple[str, ...]], effort: Effort) -> list[Fit]:
        """Best first. Fits side by side use the cores better than the threads of one fit do."""
        effort, threads = effort.within(len(self.train)), max(1, cores() // max(len(candidates), FINALISTS))
        with ThreadPoolExecutor(cores()) as pool:
            fits = pool.map(lambda properties: self.fit(properties, effort, threads), candidates)
            return sorted(fits, key=lambda fit: fit.rmse)

    def fit(self, properties: tuple[str, ...], effort: Effort, threads: int) -> Fit:
        import xgboost  # which can take a second, and a ranking that is done already does without

        train = self.train.iloc[: effort.galaxies]
        matrix = xgboost.QuantileDMatrix(
            self._inputs(train, properties),
            train[self.parameter].to_numpy(),
            weight=train["weight"].to_numpy() / train["weight"].mean(),
            max_bin=effort.bins,
            nthread=1,  # so that the bins, and with them the ranking, are the same on any machine
        )
        settings = {"max_depth": effort.depth, "eta": effort.rate, "max_bin": effort.bins, "nthread": threads}
        trees = xgboost.train(settings, matrix, effort.trees)
        squared = self.squared_errors(trees, properties, self.valid)
        return Fit(properties, float(np.sqrt(np.average(squared, weights=self.valid["weight"]))), trees)

    def squared_errors(self, trees: "Booster", properties: tuple[str, ...], frame: pd.DataFrame) -> np.ndarray:
        return (trees.inplace_predict(self._inputs(frame, properties)) - frame[self.parameter].to_numpy(float)) ** 2

    def _inputs(self, frame: pd.DataFrame, properties: tuple[str, ...]) -> np.ndarray:
        return frame[[*properties, *self.given]].to_numpy(np.float32)


def jittered(train: pd.DataFrame, properties: Sequence[Property], parameters: Sequence[str]) -> pd.DataFrame:
    """Each galaxy moved once to nearby parameters, so that a given one names no simulation: see `nn.jitter`.

    A logarithmic property follows its least-squares parabola in the parameters' logarithms. Any other stays as it is.
    """
    parameters = [name for name in parameters if (train[name] > 0).all()]
    p = np.log(train[parameters].to_numpy(float))  # (galaxies, parameters)
    width = JITTER * p.std(0) / math.sqrt(train["simulation_index"].nunique())
    step = width * np.random.default_rng(0).standard_normal(p.shape)
    step *= (p + step >= p.min(0)) & (p + step <= p.max(0))

    terms, change = np.hstack([p, p**2]), np.hstack([step, step * (2 * p + step)])
    moved = dict(zip(parameters, np.exp(p + step).T, strict=True))
    for column in properties:
        values = train[column.name].to_numpy(float)
        if column.logarithmic and (rows := np.flatnonzero(values > 0)).size:
            rows = rows[:: 1 + len(rows) // SCREEN.galaxies]
            slopes = np.linalg.lstsq(terms[rows] - terms[rows].mean(0), np.log(values[rows]))[0]
            moved[column.name] = (values * np.exp(change @ slopes)).astype(np.float32)
    return train.assign(**moved)


def without_each(properties: Sequence[str]) -> list[tuple[str, ...]]:
    return [tuple(name for name in properties if name != dropped) for dropped in properties]
