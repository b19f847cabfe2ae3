"""A table as `read_galaxies` returns it: with galpipe's names and units, and so that it can be read again."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.measurement import Measurement, companion_names
from galpipe.tables.table import TableReader, is_among
from galpipe.tables.units import LN10


def converted_frame(reader: TableReader, measurements: Sequence[Measurement], numbers: pd.DataFrame) -> pd.DataFrame:
    """Each property, with its errors and limits, takes the place of the columns that it was read from."""
    source = reader.frame()
    replaced = {index for each in measurements for index in (*each.positions, *each.flags)}
    reserved = [name for each in measurements for name in (each.name, *companion_names(each.name))]
    labels: list[str] = []
    columns = []
    for index, label in enumerate(source.columns):
        for measurement in measurements:
            if measurement.index == index:
                converted = _columns(measurement, numbers)
                labels += converted.keys()
                columns += [pd.Series(values, source.index, copy=False) for values in converted.values()]
        if index not in replaced:
            is_misleading = reader.is_ignored(index) or is_among(str(label), reserved)
            labels.append(f"{label}.1" if is_misleading else label)
            columns.append(source.iloc[:, index])
    frame = pd.DataFrame(dict(enumerate(columns)), source.index, copy=False).set_axis(labels, axis=1)
    lognormal = [each.name for each in measurements if _is_lognormal(each)]
    stated = {"systematics": reader.systematics, "lognormal": lognormal}
    frame.attrs = source.attrs | {key: value for key, value in stated.items() if value}
    return frame


def _is_lognormal(measurement: Measurement) -> bool:
    return measurement.has_errors and measurement.definition.logarithmic and not measurement.has_normal_errors


def _columns(measurement: Measurement, numbers: pd.DataFrame) -> dict[str, np.ndarray]:
    """An error in dex becomes X ln(10) times as large, which reading it again undoes exactly."""
    name = measurement.name
    columns = {name: numbers[name].to_numpy()}
    if measurement.has_errors:
        error = numbers[f"std_{name}" if measurement.has_normal_errors else f"e_{name}"].to_numpy()
        columns[f"e_{name}"] = error * LN10 * columns[name] if _is_lognormal(measurement) else error
    if measurement.has_limits:
        side = numbers[f"l_{name}"].to_numpy()
        columns[f"l_{name}"] = np.select([side == UPPER, side == LOWER], ["<", ">"], "")
    return columns
