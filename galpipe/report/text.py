"""Results as text: in a panel, on the page, in a terminal or a CSV file."""

import math
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from galpipe.tables.output import csv_writer

NAMES = {"rmse": "RMSE", "epsilon": "ε", "r2": "R²", "chi2": "χ²"}
PERCENTAGES = ("epsilon", "kept", "removed", "in_distribution")


def number(value: float, metric: str = "") -> str:
    """Three significant digits, or the decimals that suit `metric`.

    >>> number(0.0874, "epsilon"), number(0.030812), number(1234.5)
    ('8.7%', '0.0308', '1,234')
    """
    if math.isnan(value):
        return "n/a"
    if metric in PERCENTAGES:
        text = f"{value:.1%}"
    elif metric == "loss_percent":
        text = f"{value:.1f}%"
    elif metric == "r2" and value > -1:
        text = f"{value:.3f}"
    else:
        text = f"{value:,.0f}" if 99.95 <= abs(value) < 1e6 else f"{value:#.3g}"
    return text.replace("-", "\N{MINUS SIGN}")


def with_interval(row: pd.Series, metric: str) -> str:
    low, high = (number(row[f"{metric}_{end}"], metric).removesuffix("%") for end in ("low", "high"))
    return number(row[metric], metric) + ("" if math.isnan(row[f"{metric}_low"]) else f" [{low}, {high}]")


def with_removed(row: pd.Series) -> pd.Series:
    removed = {"removed": 1 - row["kept"], "removed_low": 1 - row["kept_high"], "removed_high": 1 - row["kept_low"]}
    return pd.concat([row, pd.Series(removed)])


def ranking_lines(ranking: pd.DataFrame) -> Iterator[str]:
    first = ranking.iloc[0]
    notes = (f", given {first['given']}" if first["given"] else "") + (" (synthetic)" if first["synthetic"] else "")
    yield f"{first['parameter']} from {first['train']}{notes}. Each RMSE is with that property and those above it."
    yield f"{'':4}{'Property':10}{'Test RMSE [95%]':28}Loss against all"
    for _, row in ranking.iterrows():
        rmse, loss = with_interval(row, "rmse"), with_interval(row, "loss_percent")
        yield f"{row['rank']:2}  {row['property']:10}{rmse:28}{loss}"


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with csv_writer(path, list(table.columns)) as append:
        for batch in pa.Table.from_pandas(table, preserve_index=False).combine_chunks().to_batches():
            append(dict(zip(batch.column_names, batch.columns, strict=True)))
