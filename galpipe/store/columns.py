"""Which columns of a table of simulated galaxies are properties, which are parameters, and which are neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from galpipe.catalog.galaxies import unusable
from galpipe.catalog.parameters import SEED, SIX, parameter_name
from galpipe.catalog.properties import PROPERTIES, Property, known_property
from galpipe.errors import GalpipeError
from galpipe.store.choice import PAPER, RESERVED, in_stored_order, split_scale
from galpipe.tables.galaxies import column_numbers
from galpipe.tables.table import Cells, TableReader, as_text, split_label

USUAL_PARAMETERS = (*SIX, "Omega_b")
MIN_IDENTIFIERS = 20  # fewer whole numbers may all differ by chance

_IDENTIFIER = re.compile(r"(?i:(.*[_ ])?(id|index|idx)|unnamed.*|__index_level_\d+__|recno)|.*[a-z](ID|Id|Nr)")
_LOGARITHM = re.compile(r"mag|dex|log")


def column_names(reader: TableReader) -> list[str]:
    """Each column's name without its unit, or else the name that the survey file gives it."""
    renamed = {reader.find(name): name for name in reader.survey.sections}
    return [renamed.get(index, split_label(label)[0]) for index, label in enumerate(reader.names)]


@dataclass
class Roles:
    properties: dict[str, Property] = field(default_factory=dict)  # by galpipe's name
    parameters: dict[str, str] = field(default_factory=dict)  # each one's column, by galpipe's name
    left_out: dict[str, str] = field(default_factory=dict)  # why, by column

    def describe(self) -> list[str]:
        properties = [name if known.logarithmic else f"{name} (linear)" for name, known in self.properties.items()]
        left_out = [f"{name} ({reason})" for name, reason in self.left_out.items()]
        lists = {"properties": properties, "parameters": list(self.parameters), "left out": left_out}
        return [f"  {role}: {', '.join(names)}" for role, names in lists.items() if names]


@dataclass(frozen=True)
class Columns:
    """A table's columns, judged by the rows that are galaxies."""

    reader: TableReader
    cells: Cells
    rows: np.ndarray  # the galaxies' positions
    simulation: np.ndarray  # each galaxy's

    def roles(self, properties: Sequence[str], parameters: Sequence[str], used: Sequence[str]) -> Roles:
        """Where the user lists no `properties`, or no `parameters`, they are found. `used` columns are neither."""
        roles = Roles(self._listed_properties(properties), self._listed_parameters(parameters))
        if both := {name.lower() for name in roles.properties} & {name.lower() for name in roles.parameters.values()}:
            raise GalpipeError(f"{self.reader.name}: {min(both)} cannot be both a property and a parameter.")
        listed = {name.lower() for name in (*roles.properties, *roles.parameters.values(), *used, *RESERVED)}

        for index, name in enumerate(column_names(self.reader)):
            if not name or name.lower() in listed or self.reader.names[index].endswith(".mask"):
                continue
            match self._judge(index, name):
                case Property() as definition if not properties:
                    roles.properties[definition.name] = definition
                case "parameter" if not parameters:
                    self._add_parameter(roles.parameters, name)
                case Property() | "parameter":
                    roles.left_out[name] = "not listed"
                case str(reason):
                    roles.left_out[name] = reason

        roles.properties = in_stored_order([PROPERTIES["Mstar"], *roles.properties.values()])
        usual = [name for name in USUAL_PARAMETERS if name in roles.parameters]
        others = sorted(roles.parameters.keys() - usual)
        roles.parameters = {name: roles.parameters[name] for name in usual + others}
        if not roles.parameters:
            raise GalpipeError(
                f"{self.reader.name} has no parameters. Add a column such as Omega_m, with each simulation's value."
            )
        return roles

    def _judge(self, index: int, name: str) -> Property | str:
        """The column's definition as a property, or "parameter", or why it is left out."""
        if self.reader.is_ignored(index):
            return "ignored by the survey file"
        if any(name in section.error_columns for section in self.reader.survey.sections.values()):
            return "errors"
        if known := known_property(name):
            return known
        if parameter_name(name) in USUAL_PARAMETERS:
            return "parameter"
        if parameter_name(name) == SEED or _IDENTIFIER.fullmatch(name):
            return "an identifier"
        values, text_row = column_numbers(self.reader, self.cells, index)
        values = values[self.rows]
        if text_row is not None:
            return f"text such as {as_text(self.cells[index])[text_row].as_py()!r:.20}"
        if not np.isfinite(values).all():
            return "gaps"
        by_simulation = pd.Series(values).groupby(self.simulation)
        has_pairs = by_simulation.ngroups < len(values)  # with one galaxy each, every column is constant
        if has_pairs and (by_simulation.min() == by_simulation.max()).all():
            is_one_flag = np.ptp(values) == 0 and values[0] in (0, 1)
            return self._own_property(index, name) if is_one_flag else "parameter"
        is_whole = (values == np.round(values)).all()
        if is_whole and by_simulation.size().max() >= MIN_IDENTIFIERS and by_simulation.nunique().sum() == len(values):
            return "whole numbers that never repeat"
        return self._own_property(index, name)

    def _own_property(self, index: int, name: str, logarithmic: bool | None = None) -> Property:
        """By default it is logarithmic, unless it is signed, a flag, or a logarithm already."""
        unit = self.reader.survey.section(name).unit or self.reader.unit(index)
        if logarithmic is None:
            values = column_numbers(self.reader, self.cells, index)[0][self.rows]
            values = values[~unusable(Property(name, logarithmic=False), values)]
            is_logarithm = _LOGARITHM.match(unit) or _LOGARITHM.match(name.lower())
            logarithmic = not (is_logarithm or (values < 0).any() or np.isin(values, (0, 1)).all())
        return Property(name, unit=unit, logarithmic=logarithmic)

    def _listed_properties(self, items: Sequence[str]) -> dict[str, Property]:
        listed = []
        for item in items:
            name, logarithmic = split_scale(item)
            if name == PAPER:
                listed += [known for known in PROPERTIES.values() if self.reader.find(known.name) is not None]
            else:
                index = self._position(name)
                spelling = column_names(self.reader)[index]
                listed.append(known_property(name) or self._own_property(index, spelling, logarithmic))
        return {definition.name: definition for definition in listed}

    def _listed_parameters(self, names: Sequence[str]) -> dict[str, str]:
        columns = column_names(self.reader)
        by_spelling = {parameter_name(column): column for column in columns}
        listed: dict[str, str] = {}
        for name in names:
            if known_property(name):
                raise GalpipeError(f"{name} is a property of galaxies, so it cannot be a parameter. Rename the column.")
            self._add_parameter(listed, columns[self._position(by_spelling.get(parameter_name(name), name))])
        return listed

    def _add_parameter(self, parameters: dict[str, str], column: str) -> None:
        name = parameter_name(column) if parameter_name(column) in USUAL_PARAMETERS else column
        if parameters.setdefault(name, column) != column:
            raise GalpipeError(
                f"{self.reader.name}: the columns {parameters[name]} and {column} may both be {name}. Drop one."
            )

    def _position(self, name: str) -> int:
        if name.lower() in RESERVED:
            raise GalpipeError(f"{name} identifies galaxies, so it is neither a property nor a parameter. Drop it.")
        index = self.reader.find(name)
        if index is None:
            raise GalpipeError(f"{self.reader.name} has no column {name}. It has {', '.join(self.reader.names)}.")
        return index
