"""From a user's table to a model's inputs: which rows it can answer, and why not the others."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.holdings import SHARED_PARAMETERS
from galpipe.errors import GalpipeError
from galpipe.model.card import Card
from galpipe.nn.encoding import Encoding

LEAST_MASS = 1e3  # Msun/h: far under any particle, and over most galaxies in units of 1e10
UNIT_MARGIN = 3  # how far outside the training range a column's median may lie
GIVEN_MARGIN = 0.02

Given = Mapping[str, float] | None


class Inputs(NamedTuple):
    values: torch.Tensor  # of the usable rows
    usable: np.ndarray
    reasons: pd.Index  # empty text for a usable row


def read_inputs(frame: pd.DataFrame, given: Given, card: Card, encoding: Encoding) -> Inputs:
    names = card.properties + card.given
    ranges = dict(zip(names, zip(encoding.low.tolist(), encoding.high.tolist(), strict=True), strict=True))
    ranges |= {name: (value, value) for name, value in card.fixed.items() if name in SHARED_PARAMETERS}
    columns = {name: values for name in {"Mstar": 0, **ranges} if (values := _column(frame, name)) is not None}
    columns |= _given_columns(given or {}, columns, ranges, len(frame))
    _require(names, columns)

    light = (
        (columns["Mstar"] >= 0) & (columns["Mstar"] < card.mass_cut)
        if "Mstar" in columns
        else np.zeros(len(frame), bool)
    )
    faults = {f"Mstar is below the model's cut of {card.mass_cut:.3g} Msun/h": light}
    for name, values in columns.items():
        if name in names:
            faults[f"{name} is missing or not a finite number"] = ~np.isfinite(values)
        if name not in PROPERTIES:
            faults[f"{name} is {_range_text(*ranges[name])}"] = _outside(values, *ranges[name])
        else:
            low, high = ranges.get(name, (card.mass_cut, np.inf))
            _check_unit(
                name, values if name == "Mstar" else values[~light], 0 if name in card.task.floors else low, high
            )
            faults[f"{name} is negative"] = values < 0
    codes = np.select(list(faults.values()), np.arange(1, len(faults) + 1, dtype=np.int16), 0)

    usable = codes == 0
    for name, floor in card.task.floors.items():
        columns[name] = np.where(columns[name] < floor, 0, columns[name])
    table = torch.from_numpy(np.stack([columns[name][usable] for name in names])).T
    return Inputs(table, usable, pd.Index(["", *faults]).take(codes))


def find_column(frame: pd.DataFrame, name: str) -> pd.Series | None:
    """The column of that name, in any letter case."""
    matches = [index for index, label in enumerate(frame.columns) if str(label).strip().lower() == name.lower()]
    if len(matches) > 1:
        labels = " and ".join(repr(frame.columns[index]) for index in matches)
        raise GalpipeError(f"The columns {labels} could each be {name}. Rename all but one.")
    return frame.iloc[:, matches[0]] if matches else None


def _column(frame: pd.DataFrame, name: str) -> np.ndarray | None:
    if (column := find_column(frame, name)) is None:
        return None
    with np.errstate(over="ignore"):  # too large for float32 becomes infinite, and is reported as such
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan)


def _given_columns(
    given: Mapping[str, float], columns: dict[str, np.ndarray], ranges: dict[str, tuple[float, float]], rows: int
) -> dict[str, np.ndarray]:
    known = {name.lower(): name for name in ranges if name not in PROPERTIES}
    filled = {}
    for spelling, value in given.items():
        if (name := known.get(spelling.lower())) is None:
            raise GalpipeError(
                f"The model cannot be given {spelling}. It takes: {', '.join(known.values()) or 'none'}."
            )
        if not np.isfinite(value) or _outside(np.array(value), *ranges[name]):
            raise GalpipeError(f"{name} = {value:g} is {_range_text(*ranges[name])}. Use a model that covers it.")
        if name in columns and (abs(columns[name] - value) > 1e-6 * abs(value)).any():
            raise GalpipeError(f"{name} is given as {value:g}, but the table's column differs. Use one or the other.")
        filled[name] = np.full(rows, value, np.float32)
    return filled


def _require(names: tuple[str, ...], columns: dict[str, np.ndarray]) -> None:
    missing = [name for name in names if name not in columns]
    if properties := [name for name in missing if name in PROPERTIES]:
        raise GalpipeError(
            f"There is no column for {', '.join(properties)}. Add what is missing, or train a model on the "
            "properties that you have (galpipe train --properties)."
        )
    if missing:
        raise GalpipeError(f"The model needs {missing[0]}. Pass --given {missing[0]}=VALUE, or add it as a column.")


def _outside(values: np.ndarray, low: float, high: float) -> np.ndarray:
    margin = GIVEN_MARGIN * (high - low or abs(high))
    return (values < low - margin) | (values > high + margin)


def _range_text(low: float, high: float) -> str:
    return (
        f"not the model's fixed {low:.4g}" if low == high else f"outside the model's range of {low:.4g} to {high:.4g}"
    )


def _check_unit(name: str, values: np.ndarray, low: float, high: float) -> None:
    unit, finite = PROPERTIES[name].unit, values[np.isfinite(values)]
    remedy = f"Give {name} in {unit}, not as a logarithm and not in another unit."
    negative, positive = finite[finite < 0], finite[finite > 0]
    # Marks for a missing value, such as -99, are few in kind; negative logarithms all differ.
    if len(negative) > 0.1 * len(finite) and len(np.unique(negative)) > 3:
        raise GalpipeError(f"Column {name} has many negative values, such as {negative[0]:.3g}. {remedy}")
    least = LEAST_MASS if unit == "Msun/h" else low / UNIT_MARGIN
    if len(positive) and not least <= (median := np.median(positive)) <= high * UNIT_MARGIN:
        raise GalpipeError(f"Column {name} has a median of {median:.3g}, far from any training galaxy's. {remedy}")
