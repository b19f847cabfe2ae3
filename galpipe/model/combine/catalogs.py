"""Galaxies gathered into catalogs a frame at a time, so that memory does not grow with their number."""

import numpy as np
import pandas as pd
import torch

from galpipe.errors import GalpipeError
from galpipe.model.combine.pool import Pool
from galpipe.model.inputs import find_column

MAX_CATALOGS = 100_000  # each takes kilobytes of sums


def group(frame: pd.DataFrame, by: str | None) -> tuple[np.ndarray, pd.Index]:
    """Each row's catalog, and the catalogs' labels in order of appearance."""
    if by is None:
        return np.zeros(len(frame), np.int64), pd.RangeIndex(1)
    if (column := find_column(frame, by)) is None:
        raise GalpipeError(f"There is no column {by!r} to group by. Choose from: {', '.join(map(str, frame))}.")
    codes, labels = pd.factorize(column, use_na_sentinel=False)
    return codes, _within_limit(pd.Index(labels, name=column.name))


class Catalogs:
    def __init__(self, labels: pd.Index, rows: np.ndarray, pool: Pool) -> None:
        self.labels, self.rows, self.pool = labels, rows, pool  # `rows` counts those that were left out too

    def absorb(self, other: "Catalogs") -> "Catalogs":
        if extra := len(new := other.labels.difference(self.labels, sort=False)):
            self.labels, self.rows = _within_limit(self.labels.append(new)), np.pad(self.rows, (0, extra))
            self.pool = self.pool.map(lambda sums: torch.cat([sums, sums.new_zeros(extra, *sums.shape[1:])]))
        places = self.labels.get_indexer(other.labels)
        self.rows[places] += other.rows
        for name, sums in vars(other.pool).items():
            getattr(self.pool, name).index_add_(0, torch.from_numpy(places), sums)
        return self


def _within_limit(labels: pd.Index) -> pd.Index:
    if len(labels) > MAX_CATALOGS:
        raise GalpipeError(
            f"The column to group by has over {MAX_CATALOGS:,} values, the limit for --by. Split the file."
        )
    return labels
