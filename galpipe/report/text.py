"""Results for a terminal or a CSV file."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from galpipe.analysis.formatting import with_interval
from galpipe.tables.output import csv_writer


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
