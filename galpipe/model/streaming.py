"""Predictions from files to a file, some rows at a time."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from galpipe.errors import GalpipeError
from galpipe.model import grouping
from galpipe.model.columns import FLAG_COLUMNS, Tabulator
from galpipe.model.inference import Inference
from galpipe.model.intake import Intake, Options, state_assumptions
from galpipe.nn.threads import read_ahead
from galpipe.tables.output import as_columns, table_writer
from galpipe.tables.table import Cells


@dataclass(frozen=True)
class Files:
    inference: Inference
    intakes: list[Intake]
    options: Options

    @classmethod
    def open(cls, inference: Inference, paths: Sequence[Path], options: Options) -> Self:
        """All of them, so that a fault in the last is found before the first is worked on."""
        if not paths:
            raise GalpipeError("No file of galaxies is named. Give at least one.")
        intakes: dict[object, Intake] = {}
        for path in paths:
            intake = Intake.open(path, inference.domain, options)
            # With `whole`, any one chunk stands for its catalog.
            intakes.setdefault(
                intake.reader.catalog_id if options.whole and intake.reader.catalog_id else path.resolve(), intake
            )
        if repeated := len(paths) - len(intakes):
            options.notify(f"{repeated:,} of the files only repeat the galaxies of another, which are read once.")
        state_assumptions(list(intakes.values()), options.notify)
        return cls(inference, list(intakes.values()), options)

    def predict(self, out: Path) -> Counter[str]:
        """Write a row for each galaxy, and count them as "typical", as "outlier", or by why they have no number."""
        first = ["file"] * (len(self.intakes) > 1)
        last = [*self._tabulator(self.intakes[0]).names, *FLAG_COLUMNS, *self._label()]
        units: dict[str, str] = {}
        own_names = [self._own_names(intake, first + last, units) for intake in self.intakes]
        own = list(dict.fromkeys(name for names in own_names for name in names))
        tally: Counter[str] = Counter()
        with table_writer(out, first + own + last, units) as append:
            for intake, names in zip(self.intakes, own_names, strict=True):
                with self._answered(intake) as pieces:
                    for cells, answers in pieces:
                        added = as_columns(self._with_source(answers, intake)[first + last])
                        append(added | dict(zip(names, cells, strict=True)))
                        tally.update(_count(answers))
        return +tally

    def combine(self, out: Path, by: str | None) -> pd.DataFrame:
        """Write a row for each file, or for each value of `by` in each file. Returns them, with `by` as "group"."""
        parts = [
            self._with_source(self._tabulator(intake).catalogs(grouping.gather(self.inference, intake, by)), intake)
            for intake in self.intakes
        ]
        answers = pd.concat(parts).rename_axis("group").reset_index().astype({"group": "str"})
        first = ["file"] * (by is None or len(parts) > 1)
        last = [*answers.columns.drop(["file", "group", "synthetic"]), *self._label()]
        columns = as_columns(answers)
        if by is not None:
            first.append(_unused(by, first + last))
            columns[first[-1]] = columns["group"]
        with table_writer(out, first + last) as append:
            append(columns)
        return answers

    @contextmanager
    def _answered(self, intake: Intake) -> Iterator[Iterator[tuple[Cells, pd.DataFrame]]]:
        """While the caller writes one piece, the next is answered, and the one after that is read."""
        tabulator = self._tabulator(intake)
        with (
            read_ahead(intake.pieces()) as pieces,
            read_ahead((cells, tabulator.galaxies(inputs)) for cells, inputs in pieces) as answered,
        ):
            yield answered

    def _tabulator(self, intake: Intake) -> Tabulator:
        return Tabulator(self.inference, intake.question, self.options.quantiles)

    def _own_names(self, intake: Intake, taken: list[str], units: dict[str, str]) -> list[str]:
        """Files share a column only if they state the same unit for it. `units` collects those of the output."""
        names: dict[str, str] = {}
        for name, unit in zip(intake.reader.names, intake.reader.units, strict=True):
            in_other_units = {other for other, theirs in units.items() if theirs != unit}
            names[new := _unused(name, names.keys() | taken | in_other_units)], units[new] = name, unit
        if changes := ", ".join(f"{old!r} as {new!r}" for new, old in names.items() if new != old):
            self.options.notify(f"{intake.reader.name}: to keep names and units distinct, the output has {changes}.")
        return list(names)

    def _label(self) -> list[str]:
        """The column that marks mock results, where there are any."""
        mock = [intake.reader.name for intake in self.intakes if intake.reader.synthetic]
        if mock:
            self.options.notify(f"SYNTHETIC: {mock[0]}{' and others hold' if mock[1:] else ' holds'} mock galaxies.")
        return ["synthetic"] if mock or self.inference.card.synthetic else []

    def _with_source(self, answers: pd.DataFrame, intake: Intake) -> pd.DataFrame:
        reader = intake.reader
        return answers.assign(file=reader.name, synthetic=reader.synthetic or self.inference.card.synthetic)


def _count(answers: pd.DataFrame) -> dict[str, int]:
    reasons, typical = answers["reason"], int((~answers["outlier"]).sum())
    counts = {str(reason): count for reason, count in reasons.value_counts().items()}
    return {"typical": typical, "outlier": counts.pop("", 0) - typical} | counts


def _unused(name: str, taken: Collection[str]) -> str:
    """The name itself if it is free, or else name.1, name.2 and so on, as pandas numbers repeated names."""
    candidates = (f"{name}.{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in candidates if candidate not in taken)
