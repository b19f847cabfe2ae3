"""A trained model, and what it says of galaxies."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.errors import GalpipeError
from galpipe.model import file
from galpipe.model.card import Card
from galpipe.model.combine.catalogs import Catalogs, group
from galpipe.model.combine.estimator import MIN_UNSEEN, Combination
from galpipe.model.combine.pool import Pool
from galpipe.model.inputs import Given, read_inputs
from galpipe.model.outliers import Outliers
from galpipe.nn.encoding import Encoding, Prior
from galpipe.nn.network import Network, mix

REDSHIFT_TOLERANCE = 0.06  # so that z = 1 in one suite meets z = 1.05 in another
ROWS = 2**16  # encoded at a time
PARTS = {"encoding": Encoding, "prior": Prior, "outliers": Outliers, "combination": Combination}


@dataclass(frozen=True, repr=False)
class Model:
    card: Card
    network: Network
    encoding: Encoding
    prior: Prior
    outliers: Outliers
    combination: Combination

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        card, tensors = file.read(Path(path))
        parts = {name: file.unflatten(kind, name, tensors) for name, kind in PARTS.items()}
        with torch.random.fork_rng([]):  # loading leaves the caller's random numbers alone
            network = Network(len(parts["encoding"].centre), len(card.parameters), card.settings, card.task.recipe)
        network.load_state_dict({name: tensors[f"network.{name}"] for name in network.state_dict()})
        return cls(card, network.eval(), **parts)

    def save(self, path: str | PathLike[str]) -> None:
        tensors = dict(self.network.state_dict(prefix="network."))
        for name in PARTS:
            tensors |= file.flatten(getattr(self, name), name)
        file.write(Path(path), self.card, tensors)

    def describe(self) -> str:
        """Where the model holds."""
        return str(self.card)

    __repr__ = describe

    def check_redshift(self, z: float, source: object) -> None:
        if abs(z - self.card.z) > REDSHIFT_TOLERANCE:
            raise GalpipeError(
                f"{source} is at z = {z:.2f}, but the model holds only at z = {self.card.z:g}. "
                "Train a model at that redshift, or force the prediction (--force, or force=True)."
            )

    def predict(self, frame: pd.DataFrame, given: Given = None, *, force: bool = False) -> pd.DataFrame:
        """The frame's own columns, then those of `infer`, which replace any of the same name."""
        self._check_frame(frame, force)
        answers = self.infer(frame, given)
        return pd.concat([frame.drop(columns=answers.columns, errors="ignore"), answers], axis=1)

    def infer(self, frame: pd.DataFrame, given: Given = None) -> pd.DataFrame:
        """For each row: each parameter's mean and std, the outlier flag, and the reason if there is no number."""
        values, usable, reasons = read_inputs(frame, given, self.card, self.encoding)
        numbers = np.full((len(frame), 2 * len(self.card.parameters) + 1), np.nan, np.float32)
        numbers[usable] = torch.cat([self._answer(rows) for rows in values.split(ROWS)]).numpy()
        answers = pd.DataFrame(numbers, frame.index, [*self._moment_names, "outlier_score"])
        outlier = ~(numbers[:, -1] <= self.outliers.threshold.item())
        odd = np.full(len(frame), "", object)
        names = self.card.properties + self.card.given
        odd[outlier & usable] = self.outliers.explain(
            values[torch.from_numpy(outlier[usable])], self.encoding, names, len(self.card.properties)
        )
        return answers.assign(outlier=outlier, odd_properties=pd.array(odd, "str"), reason=reasons.array)

    def combine(
        self,
        frame: pd.DataFrame | Iterable[pd.DataFrame],
        given: Given = None,
        by: str | None = None,
        *,
        force: bool = False,
    ) -> pd.DataFrame:
        """One answer for the catalog, or for each value of the column `by`. A large one may come in several frames."""
        parts = [frame] if isinstance(frame, pd.DataFrame) else frame
        catalogs = reduce(Catalogs.absorb, (self._catalogs(part, given, by, force) for part in parts))
        mean, std, typical = self.combination(catalogs.pool, self.prior)
        count = catalogs.pool.count[:, 0].long().numpy()
        keys = pd.DataFrame(index=catalogs.labels).reset_index(drop=by is None)
        moments = dict(zip(self._moment_names, self._restore(mean, std).T.numpy(), strict=True))
        reasons = list(map(self._catalog_reason, count, catalogs.rows - count, typical.numpy()))
        return keys.assign(n_galaxies=count, **moments, in_distribution=typical.numpy(), reason=reasons)

    def _catalogs(self, frame: pd.DataFrame, given: Given, by: str | None, force: bool) -> Catalogs:
        self._check_frame(frame, force)
        catalog, labels = group(frame, by)
        values, usable, _ = read_inputs(frame, given, self.card, self.encoding)
        passes = (galaxies for rows in values.split(ROWS) for galaxies in self.network.passes(self.encoding(rows)))
        pool = Pool.gather(passes, self.prior, torch.from_numpy(catalog[usable]), len(labels))
        return Catalogs(labels, np.bincount(catalog, minlength=len(labels)), pool)

    def _answer(self, values: Tensor) -> Tensor:
        return torch.cat(
            [
                torch.column_stack([self._restore(*mix(galaxies.mean, galaxies.std)), self.outliers.score(galaxies)])
                for galaxies in self.network.passes(self.encoding(values))
            ]
        )

    def _restore(self, mean: Tensor, std: Tensor) -> Tensor:
        return torch.stack(self.prior.restore(mean, std), dim=-1).flatten(1)

    @property
    def _moment_names(self) -> list[str]:
        return [f"{name}_{moment}" for name in self.card.parameters for moment in ("mean", "std")]

    def _check_frame(self, frame: pd.DataFrame, force: bool) -> None:
        if not force and "z" in frame.attrs:
            self.check_redshift(frame.attrs["z"], "The frame")

    def _catalog_reason(self, count: int, dropped: int, typical: bool) -> str:
        notes = [f"{dropped} rows are left out, being under the mass cut or lacking a value"] if dropped else []
        if not count:
            notes.append("no galaxy is usable")
        elif not typical:
            notes.append("unlike the training population (another code, or a selection), so the error is a galaxy's")
        elif not self.combination.calibrated:
            notes.append(f"under {MIN_UNSEEN} simulations could calibrate this model, so the error is a galaxy's")
        return "; ".join(notes)
