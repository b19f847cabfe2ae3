"""A table's galaxies gathered into catalogs a piece at a time, so that memory barely grows with their number."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from galpipe.errors import GalpipeError
from galpipe.model.combine.pool import Gather, Pool
from galpipe.model.inputs import Inputs

MAX_CATALOGS = 100_000  # each takes kilobytes of sums
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Catalogs:
    gathers: Sequence[Gather]  # one for each answer
    pools: list[Pool]  # what each has gathered
    labels: pd.Index  # in order of appearance
    unusable: np.ndarray  # (catalogs,) rows to which the model can give no number
    repeated: np.ndarray  # (catalogs,) rows that only repeat another
    _seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # each galaxy's hash, sorted
    _shared: dict[str, pd.DataFrame] = field(default_factory=dict)  # each catalog's value in such a column

    @classmethod
    def empty(cls, gathers: Sequence[Gather], inputs: int, labels: pd.Index) -> "Catalogs":
        pools = [gather(torch.empty(0, inputs), torch.empty(0, dtype=torch.int64), len(labels)) for gather in gathers]
        return cls(gathers, pools, labels, np.zeros(len(labels), int), np.zeros(len(labels), int))

    def add(self, inputs: Inputs, labels: pd.Series | None, shared: dict[str, pd.Series]) -> None:
        """`labels` has each row's catalog. `shared` has columns, of the usable rows, that may not vary within one."""
        catalog = np.zeros(len(inputs.usable), np.int64) if labels is None else self._number(labels)
        self.unusable += np.bincount(catalog[~inputs.usable], minlength=len(self.labels))
        catalog = catalog[inputs.usable]
        for name, column in shared.items():
            self._require_one_value(name, column, catalog)

        first_time = self._first_time(inputs.values.numpy(), catalog)
        self.repeated += np.bincount(catalog[~first_time], minlength=len(self.labels))
        present, renumbered = np.unique(catalog[first_time], return_inverse=True)
        values = inputs.values if first_time.all() else inputs.values[first_time]
        for pool, gather in zip(self.pools, self.gathers, strict=True):
            pool.add(gather(values, torch.from_numpy(renumbered), len(present)), torch.from_numpy(present))

    def chunks(self, size: int) -> Iterator[list[Pool]]:
        """At least one, though it may have no catalogs."""
        for start in range(0, max(1, len(self.labels)), size):
            yield [pool[start : start + size] for pool in self.pools]

    def _number(self, labels: pd.Series) -> np.ndarray:
        codes, distinct = pd.factorize(labels, use_na_sentinel=False)
        if extra := len(new := distinct.difference(self.labels, sort=False)):
            if len(self.labels) + extra > MAX_CATALOGS:
                raise GalpipeError(
                    f"The column to group by has over {MAX_CATALOGS:,} values, the limit for --by. Split the file."
                )
            self.labels = self.labels.append(new) if len(self.labels) else new
            self.unusable, self.repeated = np.pad(self.unusable, (0, extra)), np.pad(self.repeated, (0, extra))
            self.pools = [Pool.cat([pool, pool.zeros(extra)]) for pool in self.pools]
        return self.labels.get_indexer(distinct)[codes]

    def _require_one_value(self, name: str, values: pd.Series, catalog: np.ndarray) -> None:
        pairs = pd.DataFrame({"catalog": catalog, "value": values.array}).drop_duplicates()
        pairs = self._shared[name] = pd.concat([self._shared.get(name), pairs]).drop_duplicates()
        if not pairs["catalog"].is_unique:
            raise GalpipeError(
                f"{name} varies within a catalog, so its galaxies are not of one universe. "
                f"Combine each value's apart, with --by {name}."
            )

    def _first_time(self, values: np.ndarray, catalog: np.ndarray) -> np.ndarray:
        """Which rows differ, in some input, from all the earlier rows of their catalog."""
        hashes = catalog.astype(np.uint64)
        for column in values.T:
            hashes = pd.util.hash_array(hashes * _MIXER + np.nan_to_num(column, nan=-1).view(np.uint32))
        distinct, first_rows = np.unique(hashes, return_index=True)
        places = np.searchsorted(self._seen, distinct)
        new = np.searchsorted(self._seen, distinct, side="right") == places
        self._seen = np.insert(self._seen, places[new], distinct[new])
        first_time = np.zeros(len(values), bool)
        first_time[first_rows[new]] = True
        return first_time
