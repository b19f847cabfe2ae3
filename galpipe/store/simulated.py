"""A table of simulated galaxies as datasets: one for each redshift that it holds."""

import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from galpipe.catalog.galaxies import above_cut, unusable
from galpipe.catalog.layout import list_redshifts, nearest
from galpipe.catalog.parameters import check_density, number_simulations, simulation_name
from galpipe.catalog.properties import PROPERTIES, Property
from galpipe.catalog.subfind import FLAG
from galpipe.errors import GalpipeError
from galpipe.store.columns import Columns, Roles, column_names
from galpipe.store.manifest import Dataset, Entry, Shard, StoredSimulation
from galpipe.store.request import Request
from galpipe.store.shards import galaxy_digest
from galpipe.tables.galaxies import column_numbers, read_numbers, stated_redshift
from galpipe.tables.table import TableReader, as_text
from galpipe.wording import Notify

MSTAR = {"Mstar": PROPERTIES["Mstar"]}
LEAST_MASS = 1e5  # Msun/h: under any simulation's largest, and over any in units of 1e10 or as a logarithm
MAX_REDSHIFTS = 100
MAX_SUBHALO = 2**31 - 1  # shards keep it in 32 bits


class Galaxies(NamedTuple):
    dataset: Dataset  # with all its entries in one shard, which has no name yet
    simulations: list[StoredSimulation]


class SimulatedTable:
    """The whole table, in memory. Its rows may come in any order."""

    def __init__(self, reader: TableReader, request: Request, notify: Notify) -> None:
        self.cells = reader.all_cells()
        self.reader = replace(reader, pieces=lambda: iter([self.cells]))
        self.request = request
        self.notify = cache(lambda message: notify(message))  # once, however many redshifts there are
        if reader.find("Mstar") is None:
            raise GalpipeError(f"{reader.name} has no Mstar column, which the mass cut needs. Name one Mstar.")
        self.simulation, self.names = self._simulations()
        self.z_column = self._redshift_column()
        self.mstar = read_numbers(self.reader, MSTAR, 0, self.notify)["Mstar"].to_numpy()
        self.spurious = self._optional_numbers(FLAG, default=1) == 0

    @property
    def camels_set(self) -> str | None:
        """The set that all the simulations' names begin with, such as 1P."""
        sets = {(simulation_name(name) or "").partition("_")[0] for name in self.names.values()}
        return sets.pop() or None if len(sets) == 1 else None

    def redshifts(self) -> dict[float, np.ndarray]:
        """The rows at each redshift that is asked for, or at each that there is."""
        asked = self.request.redshifts
        if self.z_column is None:
            if len(asked) > 1:
                raise GalpipeError(f"{self.reader.name} has no z column, so it holds one redshift. Give one --z.")
            z = stated_redshift(self.reader, asked[0] if asked else None)
            if z is None:
                self.notify(f"{self.reader.name} states no redshift, so it is taken to be 0; --z gives another.")
            return {round(z or 0.0, 2): np.arange(len(self.simulation))}

        exact = self._optional_numbers(self.z_column, default=0).astype(float)
        rounded = np.abs(exact.round(2))  # also turns -0 into 0
        spread = pd.Series(exact).groupby([self.simulation, rounded]).nunique()
        held = np.unique(rounded).tolist()
        if not (np.isfinite(exact) & (exact > -0.005)).all() or spread.max() > 1 or len(held) > MAX_REDSHIFTS:
            raise GalpipeError(
                f"{self.reader.name}: its column {self.z_column} does not hold the redshifts of snapshots, as it has "
                "gaps or differs from galaxy to galaxy. Correct it, or rename it if it is something else."
            )
        chosen = []
        for z in asked:
            if (found := nearest(held, z)) is None:
                raise GalpipeError(f"{self.reader.name} has no galaxies at z = {z:g}, only at {list_redshifts(held)}.")
            chosen.append(found)
        return {z: np.flatnonzero(rounded == z) for z in sorted(chosen or held)}

    def roles(self, mass_cut: float) -> Roles:
        """Judged from the galaxies of every redshift, so that all the table's datasets have the same columns."""
        rows = np.flatnonzero(above_cut(self.mstar, mass_cut) & ~self.spurious)
        if np.isnan(self.mstar).all():
            raise GalpipeError(
                f"{self.reader.name}: no cell of Mstar is a number. Write them like 1.5e9 or 1500000000, with no "
                "thousands separators or units."
            )
        if not len(rows):
            raise GalpipeError(
                f"{self.reader.name} has no galaxy with Mstar >= {mass_cut:g} Msun/h. Lower --mass-cut; or, if the "
                "column is in another unit, state that in its name, like 'Mstar [1e10 Msun/h]' or 'Mstar [dex(Msun)]'."
            )
        columns = Columns(self.reader, self.cells, rows, self.simulation[rows])
        return columns.roles(self.request.properties, self.request.parameters, ["Mstar", FLAG, self.z_column or ""])

    def galaxies(self, suite: str, set: str, z: float, rows: np.ndarray, mass_cut: float, roles: Roles) -> Galaxies:
        """The dataset that `rows` make."""
        values = self._parameter_values(roles, rows)
        ranges = {name: (float(values[name].min()), float(values[name].max())) for name in roles.parameters}
        subhalo = self._subhalo_numbers(rows)
        numbers = read_numbers(self.reader, roles.properties, z, self.notify)
        with np.errstate(over="ignore"):  # too large for float32 becomes infinite, and is reported as such
            properties = np.array([numbers[name].to_numpy()[rows] for name in roles.properties], np.float32)

        massive = above_cut(self.mstar[rows], mass_cut)
        candidates = (massive | unusable(MSTAR["Mstar"], self.mstar[rows])) & ~self.spurious[rows]
        kept = self._without_bad_rows(roles, properties, candidates, rows)
        self._check_masses(roles, properties[:, kept])

        simulations = []
        positions = pd.Series(rows).groupby(self.simulation[rows]).indices
        for number in values.index.tolist():
            members = np.asarray(positions[number])
            spurious = int((massive[members] & self.spurious[rows[members]]).sum())
            members = members[kept[members]]
            members = members[np.argsort(subhalo[members], kind="stable")]
            digest = galaxy_digest(subhalo[members], properties[:, members])
            entry = Entry(number, len(members), spurious, None, self.reader.synthetic, digest, [])
            simulations.append(StoredSimulation(entry, subhalo[members], properties[:, members]))

        dataset = Dataset(
            suite,
            set,
            z,
            mass_cut,
            rows=len(values),
            ranges=ranges,
            values=dict(zip(values.index.tolist(), map(tuple, values.to_numpy().tolist()), strict=True)),
            shards=[Shard("", [stored.entry for stored in simulations])],
            properties=roles.properties,
            names={number: self.names[number] for number in values.index.tolist() if number in self.names},
            from_table=True,
        )
        return Galaxies(dataset, simulations)

    def _simulations(self) -> tuple[np.ndarray, dict[int, str]]:
        """Each row's simulation number, and the names that are not just those numbers."""
        index = self.reader.find("simulation")
        if index is None:
            raise GalpipeError(
                f"{self.reader.name} has no `simulation` column. Add one, with the number or the name of each "
                "galaxy's simulation."
            )
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(as_text(self.cells[index])))
        labels, label_of_row = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
        if not labels:
            raise GalpipeError(f"{self.reader.name} has no rows. Is it the right table?")
        for position, label in enumerate(labels):
            if label.lower() in ("", "nan"):
                row = np.flatnonzero(label_of_row == position)[0] + 1
                raise GalpipeError(f"{self.reader.name}, row {row}: `simulation` is empty. Fill it, or delete the row.")
        labels = [re.sub(r"^(\d+)\.0*$", r"\1", label) for label in labels]  # 3.0 is 3
        numbers = number_simulations(sorted(dict.fromkeys(labels), key=_natural_order))
        names = {number: name for name, number in numbers.items() if name != str(number)}
        return np.array([numbers[label] for label in labels])[label_of_row], names

    def _redshift_column(self) -> str | None:
        """Z is a metallicity unless every name is in capitals, and z beside x and y is a position."""
        names = [name for index, name in enumerate(column_names(self.reader)) if not self.reader.is_ignored(index)]
        if all(map(str.isupper, names)):
            names = [name.lower() for name in names]
        if self.reader.find("redshift") is not None:
            return "redshift"
        return "z" if "z" in names and not {"x", "y"} <= set(names) else None

    def _optional_numbers(self, name: str, default: float) -> np.ndarray:
        index = self.reader.find(name)
        if index is None:
            return np.full(len(self.simulation), default, float)
        return column_numbers(self.reader, self.cells, index)[0]

    def _subhalo_numbers(self, rows: np.ndarray) -> np.ndarray:
        """The table's own, if they are whole numbers that a shard can keep; or else the row within the simulation."""
        own = self._optional_numbers("subhalo", default=np.nan)[rows]
        if ((own >= 0) & (own <= MAX_SUBHALO) & (own == np.round(own))).all():
            return own.astype(int)
        return pd.Series(rows).groupby(self.simulation[rows]).cumcount().to_numpy()

    def _label(self, row: int) -> str:
        return self.names.get(self.simulation[row], str(self.simulation[row]))

    def _parameter_values(self, roles: Roles, rows: np.ndarray) -> pd.DataFrame:
        """A row for each simulation."""
        numbers, first, inverse = np.unique(self.simulation[rows], return_index=True, return_inverse=True)
        table = {}
        for name, column in roles.parameters.items():
            if self.reader.survey.section(column).model_fields_set - {"column"}:
                raise GalpipeError(
                    f"{self.reader.survey.name}: [{column}] is a parameter, so it takes only `column`. Drop the rest."
                )
            values = self._optional_numbers(column, default=np.nan)[rows]
            if len(gaps := np.flatnonzero(~np.isfinite(values))):
                raise GalpipeError(
                    f"{self.reader.name}, row {rows[gaps[0]] + 1}: {name} is not a number. Give every galaxy its "
                    "simulation's value, or leave the column out with --parameters."
                )
            expected = values[first][inverse]
            if len(differing := np.flatnonzero(values != expected)):
                at = differing[0]
                raise GalpipeError(
                    f"{self.reader.name}, row {rows[at] + 1}: {name} is {values[at]}, but {expected[at]} in an earlier "
                    f"row of simulation {self._label(rows[at])}. Give each simulation a number or a name of its own."
                )
            table[name] = values[first].astype(str).astype(float)  # a float32's 0.3 is 0.3, not 0.30000001
            for row, value in zip(rows[first], table[name], strict=True):
                check_density(f"{self.reader.name}, row {row + 1}", name, value)
        return pd.DataFrame(table, index=numbers)

    def _without_bad_rows(self, roles: Roles, values: np.ndarray, galaxies: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Dropping galaxies for their gaps is a selection, which biases what is inferred, so the user must ask."""
        bad = np.array(list(map(unusable, roles.properties.values(), values))) & galaxies  # (properties, rows)
        faults = [
            f"{name} in {wrong.sum():,} (first in row {rows[wrong][0] + 1})"
            for name, wrong in zip(roles.properties, bad, strict=True)
            if wrong.any()
        ]
        summary = f"{bad.any(axis=0).sum():,} galaxies have a missing, infinite or negative value: {', '.join(faults)}"
        if faults and not self.request.skip_bad:
            raise GalpipeError(
                f"{self.reader.name}: {summary}. Correct them, leave the column out with --properties, or drop those "
                "galaxies with --skip-bad."
            )
        if faults:
            self.notify(f"{self.reader.name}: {summary}. They are skipped.")
        return galaxies & ~bad.any(axis=0)

    def _check_masses(self, roles: Roles, properties: np.ndarray) -> None:
        for definition, values in zip(roles.properties.values(), properties, strict=True):
            if _is_known_mass(definition) and 0 < (largest := values.max(initial=0)) < LEAST_MASS:
                raise GalpipeError(
                    f"{self.reader.name}: {definition.name} is at most {largest:.3g}, so it is not in Msun/h. State "
                    f"its unit in its name, like '{definition.name} [1e10 Msun/h]' or '{definition.name} [dex(Msun)]'."
                )


def _is_known_mass(definition: Property) -> bool:
    return bool(definition.field) and definition.unit == "Msun/h"


def _natural_order(name: str) -> list[tuple[int, str]]:
    """So that run_2 comes before run_10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", name)]
