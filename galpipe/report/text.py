"""Results for a terminal or a CSV file."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from galpipe.analysis.formatting import NAMES, number, with_interval
from galpipe.analysis.metrics import FEWEST_SIMULATIONS
from galpipe.tables.output import as_columns, csv_writer
from galpipe.wording import counted


def ranking_lines(ranking: pd.DataFrame) -> Iterator[str]:
    first = ranking.iloc[0]
    notes = (f", given {first['given']}" if first["given"] else "") + (" (synthetic)" if first["synthetic"] else "")
    yield f"{first['parameter']} from {first['train']}{notes}. Each RMSE is with that property and those above it."
    yield f"{'':4}{'Property':10}{'Test RMSE [95%]':28}Loss against all"
    for _, row in ranking.iterrows():
        rmse, loss = with_interval(row, "rmse"), with_interval(row, "loss_percent")
        yield f"{row['rank']:2}  {row['property']:10}{rmse:28}{loss}"


def comparison_lines(comparison: pd.DataFrame) -> Iterator[str]:
    for _, rows in comparison.groupby(["first_study", "second_study", "sample", "parameter"], sort=False):
        about = rows.iloc[0]
        yield (
            f"{about['parameter']} on {about['sample']}{' (synthetic)' if about['synthetic'] else ''}: "
            f"{about['galaxies']:,} shared galaxies of {counted(about['simulations'], 'simulation')}. "
            f"First {about['first_study']}, second {about['second_study']}."
        )
        yield f"  {'':6}{'First':10}{'Second':10}Second less first [95%]"
        trusted = about["simulations"] >= FEWEST_SIMULATIONS
        for _, row in rows.iterrows():
            metric, ends = row["metric"], row[["difference_low", "difference_high"]]
            first, second, difference = (number(row[name], metric) for name in ("first", "second", "difference"))
            interval = f" [{', '.join(number(end, metric) for end in ends)}]" if trusted and ends.notna().all() else ""
            yield f"  {NAMES[metric]:6}{first:10}{second:10}{difference}{interval}"
        if not trusted:
            yield f"  Intervals from under {FEWEST_SIMULATIONS} simulations cannot be trusted, so none is shown."


def write_csv(path: Path, table: pd.DataFrame) -> None:
    with csv_writer(path, list(table.columns)) as append:
        append(as_columns(table))
