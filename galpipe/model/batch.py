"""Predictions from files to a file, a batch of rows at a time."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from galpipe.catalog.properties import KNOWN, Property
from galpipe.dataset.holdings import SHARED_PARAMETERS
from galpipe.errors import GalpipeError
from galpipe.model.inputs import Given
from galpipe.model.model import Model
from galpipe.tables.galaxies import open_galaxies, read_pieces
from galpipe.tables.output import csv_writer
from galpipe.tables.table import TableReader, as_text


@dataclass(frozen=True)
class Predictor:
    model: Model
    given: Given = None
    force: bool = False  # take a catalog at another redshift
    whole: bool = False  # read all the chunks of a catalog, rather than the one named
    notify: Callable[[str], None] = print

    def predict(self, paths: Sequence[Path], out: Path) -> Counter[str]:
        """Write a row for each galaxy, and count them as "typical", as "outlier", or by why they have no number."""
        tables = [self._open(path) for path in paths]
        first = ["file"] * (len(tables) > 1)
        last = [*self._answer_names(tables[0]), *self._label(tables)]
        own_names = [self._own_names(table, first + last) for table in tables]
        own = list(dict.fromkeys(name for names in own_names for name in names))
        tally: Counter[str] = Counter()
        with csv_writer(out, first + own + last) as append:
            for table, names in zip(tables, own_names, strict=True):
                for cells, numbers in self._galaxies(table):
                    with _blaming(table):
                        answers = self.model.infer(numbers, self.given)
                    added = _as_arrays(self._with_origin(answers, table)[first + last])
                    append(added | dict(zip(names, cells, strict=True)))
                    tally.update(_count(answers))
        return +tally

    def combine(self, paths: Sequence[Path], out: Path, by: str | None = None) -> pd.DataFrame:
        """Write a row for each file, or for each value of `by` in each file. Returns them, with `by` as "group"."""
        tables = [self._open(path) for path in paths]
        answers = pd.concat([self._with_origin(self._combine(table, by), table) for table in tables])
        first = ["file"] * (by is None or len(tables) > 1)
        last = [*answers.columns.drop(["file", "group", "synthetic"], errors="ignore"), *self._label(tables)]
        columns = _as_arrays(answers)
        if by is not None:
            first.append(_unused(by, first + last))
            columns[first[-1]] = columns["group"]
        with csv_writer(out, first + last) as append:
            append(columns)
        return answers

    def _combine(self, table: TableReader, by: str | None) -> pd.DataFrame:
        index = None if by is None else table.find(by)
        if by is not None and index is None:
            raise GalpipeError(f"{table.name} has no column {by!r}. Give --by one of: {', '.join(table.names)}.")
        parts = (
            numbers.assign(group="" if index is None else _text(cells[index]))
            for cells, numbers in self._galaxies(table)
        )
        nothing = self._no_galaxies(table).assign(group=pd.array([], "str"))
        with _blaming(table):
            return self.model.combine(chain([nothing], parts), self.given, None if by is None else "group")

    @property
    def _wanted(self) -> dict[str, Property]:
        """The model's inputs, and the columns that can show that it does not hold for a row."""
        card = self.model.card
        fixed = [name for name in card.fixed if name in SHARED_PARAMETERS]
        names = [*card.properties, *card.given, "Mstar", *fixed]
        return {name: KNOWN.get(name, Property(name, logarithmic=False)) for name in names}

    def _open(self, path: Path) -> TableReader:
        """Whatever can be refused without reading the rows is refused here, before any file is worked on."""
        table = open_galaxies(
            path, self._wanted, mass_cut=self.model.card.mass_cut, whole=self.whole, notify=self.notify
        )
        try:
            if table.redshift is not None:
                self.model.check_redshift(table.redshift, path)
        except GalpipeError:
            if not self.force:
                raise
            self.notify(f"{path} is at z = {table.redshift:.2f}, where the model's error bars do not hold.")
        self._answer_names(table)
        return table

    def _answer_names(self, table: TableReader) -> list[str]:
        """Raises if the table lacks a column that the model needs."""
        nothing = self._no_galaxies(table)
        with _blaming(table):
            return list(self.model.infer(nothing, self.given).columns)

    def _no_galaxies(self, table: TableReader) -> pd.DataFrame:
        return pd.DataFrame(columns=[name for name in self._wanted if table.find(name) is not None], dtype="float32")

    def _galaxies(self, table: TableReader) -> Iterator[tuple[Sequence[pa.Array], pd.DataFrame]]:
        return read_pieces(table, self._wanted, self.model.card.z, self.notify)

    def _own_names(self, table: TableReader, taken: list[str]) -> list[str]:
        names: dict[str, str] = {}
        for name in table.names:
            names[_unused(name, names.keys() | taken)] = name
        if changes := [f"{old!r} as {new!r}" for new, old in names.items() if new != old]:
            self.notify(f"{table.name}: to keep the column names distinct, the output has {', '.join(changes)}.")
        return list(names)

    def _label(self, tables: list[TableReader]) -> list[str]:
        """The column that marks mock results, where there are any."""
        mock = [table.name for table in tables if table.synthetic]
        if mock:
            self.notify(f"SYNTHETIC: {mock[0]}{' and others hold' if mock[1:] else ' holds'} mock galaxies.")
        return ["synthetic"] if mock or self.model.card.synthetic else []

    def _with_origin(self, answers: pd.DataFrame, table: TableReader) -> pd.DataFrame:
        return answers.assign(file=str(table.name), synthetic=table.synthetic or self.model.card.synthetic)


def _count(answers: pd.DataFrame) -> dict[str, int]:
    reasons, typical = answers["reason"], int((~answers["outlier"]).sum())
    counts = {str(reason): count for reason, count in reasons.value_counts().items()}
    return {"typical": typical, "outlier": counts.pop("", 0) - typical} | counts


def _as_arrays(frame: pd.DataFrame) -> dict[str, pa.Array]:
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    return {name: table[name].combine_chunks() for name in table.column_names}


def _text(cells: pa.Array) -> pd.Series:
    return as_text(cells).to_pandas()


def _unused(name: str, taken: Collection[str]) -> str:
    """The name itself if it is free, or else name.1, name.2 and so on, as pandas numbers repeated names."""
    candidates = (f"{name}.{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in candidates if candidate not in taken)


@contextmanager
def _blaming(table: TableReader) -> Iterator[None]:
    try:
        yield
    except GalpipeError as error:
        if str(table.name) in str(error):
            raise
        raise GalpipeError(f"{table.name}: {error}") from error
