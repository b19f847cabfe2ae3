"""One property in a table: the columns of its values, errors and limits, and the numbers that they give."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from galpipe.catalog.properties import Property
from galpipe.errors import GalpipeError
from galpipe.tables import limits
from galpipe.tables.marks import LARGEST_ERROR, LOWER, UPPER, USUAL_MARKS, evident_marks, is_logarithm
from galpipe.tables.table import Cells, TableReader, as_numbers, as_text, is_among, split_label
from galpipe.tables.units import HUBBLE, LN10, Conversion, conversion, states_no_unit

MOST_NEGATIVE = 5  # errors below zero: a value further down is no measurement of a positive quantity
# Each is one column or a pair. Letter case is ignored, so the first also finds the CDS's upper error, E_X.
ERROR_NAMES = (("e_{}",), ("{}_err",), ("{}_error",), ("err_{}",), ("{}_em", "{}_ep"), ("{}_err_lo", "{}_err_hi"))
LIMIT_NAME = "l_{}"

Remark = Callable[[int, int, str], None]  # on a cell, given its column and its row in the piece


class ErrorColumn(NamedTuple):
    position: int
    factor: float  # to dex, or to the property's unit
    in_dex: bool


def error_positions(reader: TableReader, index: int) -> list[int]:
    """The columns whose names say that they hold the errors of this one."""
    found = [positions for patterns in ERROR_NAMES if (positions := _named_after(reader, index, patterns))]
    if len(found) > 1 or (found and len(found[0]) > 2):
        labels = " and ".join(repr(reader.names[position]) for positions in found for position in positions)
        raise GalpipeError(
            f"{reader.name}: the columns {labels} may each be the error of {reader.names[index]}. "
            "Drop one, or choose with `error` in a survey file."
        )
    return found[0] if found else []


def limit_positions(reader: TableReader, index: int) -> list[int]:
    return _named_after(reader, index, [LIMIT_NAME])


def companion_names(name: str) -> list[str]:
    """Every name that would be taken for a column of this one's errors or limits."""
    return [pattern.format(name) for patterns in (*ERROR_NAMES, [LIMIT_NAME]) for pattern in patterns]


class Measurement:
    """Whatever can be refused without reading rows is refused when this is made.

    For a property X it gives these columns, all but the first only where the table has what they need:

    - X: in the property's unit; NaN where it is missing.
    - e_X: the 1-sigma error, in dex for a logarithmic property and otherwise in its unit; NaN where it is unknown,
      and for a limit.
    - std_X: the same error in the property's unit, where it is normal although the property is logarithmic. Then
      e_X = std_X / (|X| ln 10), which is infinite for X = 0, and a negative X that has an error is a measurement.
    - l_X: -1 for an upper limit, +1 for a lower limit, 0 for a measurement.
    """

    def __init__(self, reader: TableReader, definition: Property, index: int, z: float, taken: Collection[str]) -> None:
        """`taken` are the names of properties in their own right, which are then no errors or limits."""
        self.reader, self.definition, self.index, self.z = reader, definition, index, z
        self.name = definition.name
        self.section = reader.survey.section(self.name)
        self.where = f"{reader.survey.name}: [{self.name}]"
        self.unit = self._stated_unit()
        self.convert = self._conversion(self.name, self.unit)
        self.errors = [] if f"e_{self.name}" in taken else self._error_columns()
        self.flags = [] if f"l_{self.name}" in taken or self.section.limit else limit_positions(reader, index)
        self.rules = self._limit_rules()
        stated = self.section.limit_column
        self.limit_column = reader.require_column(stated, f"{self.where} limit_column") if stated else None

    @property
    def has_errors(self) -> bool:
        return bool(self.errors) or isinstance(self.section.error, float)

    @property
    def has_normal_errors(self) -> bool:
        """On a logarithmic property, whose errors are otherwise log-normal."""
        linear = any(not column.in_dex for column in self.errors)
        return self.definition.logarithmic and linear and self.name not in self.reader.lognormal

    @property
    def has_limits(self) -> bool:
        return bool(self.rules) or self.limit_column is not None

    @property
    def names(self) -> list[str]:
        """Of the columns that `numbers` gives."""
        prefixes = {"": True, "e_": self.has_errors, "std_": self.has_normal_errors, "l_": self.has_limits}
        return [prefix + self.name for prefix, present in prefixes.items() if present]

    @property
    def positions(self) -> list[int]:
        """Of the table's columns of numbers that it reads."""
        limit = [] if self.limit_column is None else [self.limit_column]
        return [self.index, *(column.position for column in self.errors), *limit]

    def notes(self) -> list[str]:
        notes, label = [], self.reader.names[self.index]
        if self.convert != Conversion():
            origin = f"{label} in {self.unit}" if self.section.column else self.unit or label
            steps = "10 to the power of each value, times" if self.convert.logarithmic else "times"
            assumption = f", assuming h = {HUBBLE}" if self.convert.assumes_h else ""
            notes.append(f"{self.name} is converted from {origin} ({steps} {self.convert.factor:g}{assumption}).")
        if self.errors and not self.section.error_columns:
            labels = " and ".join(self.reader.names[column.position] for column in self.errors)
            notes.append(f"the errors of {self.name} are taken from {labels}.")
        if self.flags:
            notes.append(f"the limits of {self.name} are taken from {self.reader.names[self.flags[0]]}.")
        return notes

    def numbers(self, cells: Cells, remark: Remark) -> dict[str, np.ndarray]:
        values = self._values(cells, self.index, remark)
        if self.names == [self.name]:
            return {self.name: values}
        side = np.zeros(len(values), np.int8)
        for rule in self.rules:
            stated = rule(cells)
            side = np.where(stated != 0, stated, side)
        if self.limit_column is not None:
            side = np.where(np.isnan(values), UPPER, side)
            values = np.where(np.isnan(values), self._values(cells, self.limit_column, remark), values)
        side = np.where(np.isnan(values), 0, side).astype(np.int8)
        error, std = self._errors(cells, np.where(side == 0, values, np.nan), remark)
        columns = {self.name: values, f"e_{self.name}": error, f"std_{self.name}": std, f"l_{self.name}": side}
        return {name: columns[name] for name in self.names}

    def _values(self, cells: Cells, index: int, remark: Remark) -> np.ndarray:
        values = self._stated_numbers(cells, index, remark)
        if self.convert.logarithmic or is_logarithm(self.definition):
            marks = evident_marks(self.definition, self.convert, values)
            for row in np.flatnonzero(marks)[:1]:
                remark(index, row, "cannot be a galaxy's value, and is taken for a mark")
            values = np.where(marks, np.nan, values)
        return self.convert(values)

    def _errors(self, cells: Cells, measured: np.ndarray, remark: Remark) -> tuple[np.ndarray, np.ndarray]:
        """As e_X and as std_X. Unequal errors give their mean."""
        if self.errors:
            sizes = np.ma.masked_invalid([self._error_sizes(cells, column, remark) for column in self.errors])
            error = sizes.mean(axis=0).filled(np.nan)
        else:
            error = np.full(len(measured), np.nan if self.section.error is None else self.section.error)
        error = np.where(np.isnan(measured), np.nan, error)
        if not self.definition.logarithmic:
            return error, error
        if all(column.in_dex for column in self.errors):
            return np.where(measured > 0, error, np.nan), error
        std = np.where(measured >= -MOST_NEGATIVE * error, error, np.nan)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return std / (np.abs(measured) * LN10), std

    def _error_sizes(self, cells: Cells, column: ErrorColumn, remark: Remark) -> np.ndarray:
        sizes = self._stated_numbers(cells, column.position, remark).astype(float)
        if len(self.errors) == 2:  # the lower of a pair is often written with its minus sign
            sizes = np.where(np.isin(sizes, USUAL_MARKS), -1.0, np.abs(sizes))
        marks = sizes < 0
        if column.in_dex or is_logarithm(self.definition):
            marks |= sizes * column.factor >= LARGEST_ERROR
        for row in np.flatnonzero(marks)[:1]:
            remark(column.position, row, "cannot be an error, and is taken for a mark")
        return np.where(marks, np.nan, sizes * column.factor)

    def _stated_numbers(self, cells: Cells, index: int, remark: Remark) -> np.ndarray:
        """In the table's own unit, without the survey file's marks."""
        column, marks = cells[index], self.reader.survey.missing + self.section.missing
        if self.section.limit == limits.IN_CELLS:
            column = limits.without_signs(column)
        if words := [mark for mark in marks if isinstance(mark, str)]:
            is_word = pc.is_in(pc.utf8_trim_whitespace(as_text(column)), pa.array(words))
            column = pc.if_else(is_word, None, column)
        values, text_row = as_numbers(column, self.reader.decimal)
        if text_row is not None:
            is_limit = as_text(column)[text_row].as_py().lstrip().startswith(("<", ">"))
            hint = ' (a survey file reads it with limit = "<")' if is_limit else ""
            remark(index, text_row, f"is not a number like 1234{self.reader.decimal}5{hint}")
        if numbers := [mark for mark in marks if not isinstance(mark, str)]:
            with np.errstate(over="ignore"):  # rounded as the column is, so that -9.99 matches in float32
                values = np.where(np.isin(values, np.array(numbers).astype(values.dtype)), np.nan, values)
        return unmasked(self.reader, cells, index, values)

    def _stated_unit(self) -> str:
        unit = self.reader.stated_unit(self.name)
        is_renamed = not is_among(self.reader.names[self.index], [self.name])
        if is_renamed and self.definition.unit and not unit:
            raise GalpipeError(
                f"{self.where} needs a unit, since {self.reader.name} states none for {self.reader.names[self.index]}. "
                f'Add one, such as unit = "{self.definition.unit}" or unit = "dex({self.definition.unit})".'
            )
        return unit

    def _conversion(self, subject: str, unit: str) -> Conversion:
        try:
            convert = conversion(self.definition, unit, self.z)
        except ValueError as error:
            raise GalpipeError(
                f"{self.reader.name}: {subject} is in {unit!r:.60}, which {error}. "
                "Convert the column, or correct its unit there or in a survey file."
            ) from error
        return convert._replace(factor=convert.factor * self.section.factor)

    def _error_columns(self) -> list[ErrorColumn]:
        positions = [self.reader.require_column(name, f"{self.where} error") for name in self.section.error_columns]
        if self.section.error is None:
            positions = error_positions(self.reader, self.index)
        columns = [self._error_column(position) for position in positions]
        if len({column.in_dex for column in columns}) > 1:
            raise GalpipeError(f"{self.reader.name}: only one of the errors of {self.name} is in dex. Convert one.")
        return columns

    def _error_column(self, position: int) -> ErrorColumn:
        """An error has its column's unit, unless it states another."""
        unit = self.section.error_unit or self.reader.unit(position)
        follows_values = not self.section.error_unit and (states_no_unit(unit) or unit == self.reader.unit(self.index))
        if follows_values:
            convert = self.convert
        elif unit == "dex":
            convert = Conversion(logarithmic=True)
        elif unit == "%" and self.definition.logarithmic:
            return ErrorColumn(position, 0.01 / LN10, in_dex=True)
        else:
            convert = self._conversion(self.reader.names[position], unit)
        return ErrorColumn(position, 1.0 if convert.logarithmic else convert.factor, convert.logarithmic)

    def _limit_rules(self) -> list[limits.Limits]:
        rules = [limits.flagged_limits(self.reader, position) for position in self.flags]
        for key, side in {"limit": UPPER, "lower_limit": LOWER}.items():
            rule = getattr(self.section, key)
            if key == "limit" and rule == limits.IN_CELLS:
                rules.append(limits.limits_in_cells(self.index))
            elif rule:
                rules.append(limits.stated_limits(self.reader, rule, side, f"{self.where} {key}"))
        return rules


def _named_after(reader: TableReader, index: int, patterns: Collection[str]) -> list[int]:
    """Brackets may hold a unit, as in Vmax [km/s], or be part of the name, as in L[3.6]."""
    label = reader.names[index]
    for stem in (label, split_label(label)[0]):
        found = [position for pattern in patterns for position in reader.called(pattern.format(stem))]
        if found := [position for position in found if not reader.is_ignored(position)]:
            return found
    return []


def unmasked(reader: TableReader, cells: Cells, index: int, values: np.ndarray) -> np.ndarray:
    mask = f"{reader.names[index]}.mask"  # how astropy stores a masked column
    if mask not in reader.names:
        return values
    masked, _ = as_numbers(cells[reader.names.index(mask)])
    return np.where(masked == 1, np.nan, values)
