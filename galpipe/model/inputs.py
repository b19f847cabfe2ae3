"""From a table's numbers to a network's inputs: which rows a model can answer, and why not the others."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.catalog.layout import SAME_EPOCH, list_redshifts
from galpipe.dataset.observation import Observation
from galpipe.dataset.task import REDSHIFT
from galpipe.model.card import Card
from galpipe.model.error_columns import Columns, Fault, check_errors, reconcile
from galpipe.model.plausibility import check_not_logarithms, check_range
from galpipe.nn.encoding import Encoding

GIVEN_MARGIN = 0.02  # of a parameter's range, or of its value if it is fixed


class Inputs(NamedTuple):
    values: Tensor  # (usable rows, inputs)
    usable: np.ndarray  # (rows,)
    reasons: pd.Index  # (rows,) empty for a usable row


@dataclass(frozen=True)
class Domain:
    """Where a model holds."""

    card: Card
    encoding: Encoding

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """Of each input in training, and of each cosmological parameter that was fixed there."""
        ends = zip(self.encoding.low.tolist(), self.encoding.high.tolist(), strict=True)
        fixed = {name: (value, value) for name, value in self.card.fixed_cosmology.items()}
        return dict(zip(self.card.inputs, ends, strict=True)) | fixed

    @property
    def parameters(self) -> list[str]:
        """Those that a user may state."""
        return [
            name for name in self.ranges if name in (*self.card.given, *self.card.fixed_cosmology) and name != REDSHIFT
        ]

    def is_outside(self, parameter: str, values: np.ndarray) -> np.ndarray:
        low, high = self.ranges[parameter]
        margin = GIVEN_MARGIN * (high - low or abs(high))
        return (values < low - margin) | (values > high + margin)

    def describe_range(self, parameter: str) -> str:
        low, high = self.ranges[parameter]
        if low == high:
            return f"not the model's fixed {low:.4g}"
        return f"outside the model's range of {low:.4g} to {high:.4g}"

    def check(self, columns: Columns, in_doubt: Collection[str]) -> None:
        """Refuse a property that is evidently in another unit. Those `in_doubt` may also be unmarked logarithms."""
        card, ranges = self.card, {"Mstar": (self.card.mass_cut, np.inf)} | self.ranges
        heavy = ~(columns["Mstar"] < card.mass_cut) if "Mstar" in columns else slice(None)
        for index, column in enumerate(card.columns):
            name = column.name
            if name in card.given or name not in columns or name not in ranges:
                continue
            values = columns[name] if name == "Mstar" else columns[name][heavy]
            if f"std_{name}" in columns:  # noise may make a measurement negative
                values = values[values > 0]
            low, high = ranges[name]
            check_range(column, values, 0 if name in card.task.floors else low, high)
            if name in in_doubt and name in card.properties and column.logarithmic:
                centre, spread = float(self.encoding.centre[index]), float(self.encoding.spread[index])
                check_not_logarithms(column, values, centre, spread)
        check_errors(card, {name: values[heavy] for name, values in columns.items()})

    def screen(self, columns: Columns, any_redshift: bool = False) -> Inputs:
        """Each row gets the first reason that applies to it."""
        observation = Observation.of(self.card.task, self.card.columns, self.card.mass_cut)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            columns, faults = reconcile(self.card, columns)
            columns |= {name: observation.only([name]).detect(columns[name]) for name in self._floored(columns)}
            stated = columns
            if self.card.likeness:
                columns = self.card.likeness.as_inputs(columns)
            faults = [*self._faulty_values(stated, columns), *faults, *self._outside_selection(columns)]
        faults += self._other_parameters(columns)
        if REDSHIFT in columns and not any_redshift:
            nearest = self.nearest_redshift(columns[REDSHIFT])
            away = abs(columns[REDSHIFT] - nearest) > SAME_EPOCH
            faults.append((f"the model holds only at {list_redshifts(self.card.redshifts)}", away))
            columns[REDSHIFT] = nearest

        reasons, rows = zip(*faults, strict=True)
        codes = np.select(rows, np.arange(1, len(rows) + 1, dtype=np.int16), 0)
        usable = codes == 0
        values = torch.from_numpy(np.stack([columns[name][usable] for name in self.card.inputs], dtype=np.float32)).T
        return Inputs(values, usable, pd.Index(["", *reasons]).take(codes))

    def nearest_redshift(self, z: np.ndarray) -> np.ndarray:
        """A network knows only the snapshots that it trained on."""
        redshifts = np.array(sorted(self.card.redshifts), np.float32)
        return redshifts[np.searchsorted((redshifts[1:] + redshifts[:-1]) / 2, z)]

    def _floored(self, columns: Columns) -> list[str]:
        return [name for name in self.card.task.floors if name in columns]

    def _faulty_values(self, stated: Columns, inputs: Columns) -> Iterator[Fault]:
        card = self.card
        if "Mstar" in stated:
            light = (stated["Mstar"] >= 0) & (stated["Mstar"] < card.mass_cut)
            yield f"Mstar is below the model's cut of {card.mass_cut:.3g} Msun/h", light
        for column in card.columns:
            if (values := inputs.get(column.name)) is None:
                continue
            may_lack = card.likeness and column.name not in card.given
            yield (
                f"{column.name} is missing or not a finite number",
                np.isinf(values) if may_lack else ~np.isfinite(values),
            )
            if column.logarithmic and column.name not in card.given:
                yield f"{column.name} is negative", (values < 0) | (inputs.get(f"{column.name} <", 1) <= 0)
        if card.likeness:
            yield "no property is measured", np.logical_and.reduce([np.isnan(stated[name]) for name in card.properties])

    def _outside_selection(self, columns: Columns) -> Iterator[Fault]:
        """A survey's row is taken to meet a condition that it cannot show."""
        for condition in self.card.task.selection:
            if set(condition.names) <= columns.keys():
                is_shown = ~np.isnan([columns[name] for name in condition.names]).any(0)
                yield f"outside the model's selection of {condition}", is_shown & ~condition.holds(columns)
        never_zero = self.encoding.logarithmic & ~self.encoding.has_zeros
        for name, never in zip(self.card.inputs[: len(self.card.properties)], never_zero.tolist(), strict=False):
            if never:
                yield f"{name} is zero, which it hardly ever is in training", columns[name] == 0

    def _other_parameters(self, columns: Columns) -> Iterator[Fault]:
        for name in self.parameters:
            if name in columns:
                yield f"{name} is {self.describe_range(name)}", self.is_outside(name, columns[name])
