"""One source of galaxies, opened for one model: what it states about itself, and its rows as the model's inputs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from galpipe.catalog.layout import SAME_EPOCH, list_redshifts, nearest
from galpipe.catalog.properties import Property
from galpipe.dataset.task import REDSHIFT
from galpipe.errors import GalpipeError
from galpipe.model.card import Card
from galpipe.model.error_columns import Columns
from galpipe.model.inference import Question
from galpipe.model.inputs import GIVEN_MARGIN, Domain, Inputs
from galpipe.model.priors import UsersPrior, check_prior
from galpipe.tables.galaxies import (
    Source,
    find_columns,
    find_measurements,
    no_numbers,
    open_galaxies,
    read_pieces,
)
from galpipe.tables.survey import SurveySource
from galpipe.tables.table import Cells, TableReader, as_numbers, describe_assumed, redshift_column
from galpipe.wording import Notify

FEW_ROWS = 10  # so few galaxies straight from a simulation may well be untypical


@dataclass(frozen=True)
class Options:
    """What a user says of their galaxies. `Model.predict` documents each."""

    given: Mapping[str, float] | None = None
    same_code: bool | None = None
    survey: SurveySource = None
    quantiles: Sequence[float] = ()
    prior: UsersPrior = None
    force: bool = False
    whole: bool = False
    notify: Notify = print

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From a function's own arguments."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls) if field.name in arguments})

    def check(self, card: Card) -> None:
        if not isinstance(self.same_code, bool | np.bool_ | None):
            raise GalpipeError(
                f"same_code is True, False or None, not {self.same_code!r:.60}. Name parameters with given=."
            )
        if not isinstance(self.given, Mapping | None):
            raise GalpipeError(f"given is a dict, such as {{'Omega_b': 0.049}}, not {self.given!r:.60}.")
        check_prior(self.prior, card.parameters)
        if self.prior is not None and card.is_of_format_1:
            raise GalpipeError(
                "A model of format 1 does not record its prior, so it can take no other. Train it again."
            )
        shares = self.quantiles if np.ndim(self.quantiles) == 1 else [0]
        if not all(0 < share < 1 for share in shares) or len({f"{share:g}" for share in shares}) < len(shares):
            raise GalpipeError("Quantiles are a list of distinct numbers between 0 and 1. Write them like 0.16,0.84.")


@dataclass(frozen=True)
class Intake:
    reader: TableReader
    domain: Domain
    options: Options

    @classmethod
    def open(cls, source: Source, domain: Domain, options: Options) -> Self:
        """Whatever can be refused without reading the rows is refused here."""
        card = domain.card
        options.check(card)
        reader = open_galaxies(
            source,
            _wanted(domain),
            survey=options.survey,
            mass_cut=card.mass_cut,
            whole=options.whole,
            notify=options.notify,
        )
        intake = cls(reader, domain, options)
        with intake.blamed():
            intake._require_columns()
            intake._check_redshift()
            intake._check_systematics()
        return intake

    @property
    def is_own_code(self) -> bool:
        """As far as the source itself shows."""
        return self.domain.card.is_own_code(self.reader.suite, self.reader.synthetic)

    @property
    def same_code(self) -> bool:
        return self.is_own_code if self.options.same_code is None else self.options.same_code

    @property
    def question(self) -> Question:
        return Question(self.same_code, self.options.prior)

    @property
    def origin(self) -> str:
        if self.same_code:
            return "taken to be of the model's own code"
        widened = "error bars allow for shifts that all its galaxies share"
        if self.domain.card.is_of_format_1:
            widened = "this model of format 1 gives error bars as wide as the prior; train it again for better ones"
        remedy = "If it is the model's own, pass --same-code (same_code=True)"
        return f"taken to be of another code or the sky, so {widened}. {remedy}"

    def assumptions(self) -> Iterator[str]:
        """What was taken for granted, in sentences that follow the source's name."""
        if units := self.reader.assumed_units(_wanted(self.domain)):
            yield describe_assumed(units)
        for name in self.reader.parameters.keys() & self.domain.card.given:
            yield f"the catalog's own {name} is used"
        card, numbers = self.domain.card, no_numbers(self.reader, _wanted(self.domain), self.domain.card.z)
        if lacking := [name for name in card.properties if f"e_{name}" in card.inputs and f"e_{name}" not in numbers]:
            yield f"there are no errors of {', '.join(lacking)}, which are taken to be like the larger ones in training"
        for condition in card.task.selection:
            if not set(condition.names) <= {*numbers}:
                yield f"its galaxies are taken to have {condition}"

    def pieces(self) -> Iterator[tuple[Cells, Inputs]]:
        """The source's own cells and the model's inputs, some rows at a time."""
        wanted, z = _wanted(self.domain), self._constants.get(REDSHIFT, self.domain.card.z)
        unitless = [name for name in wanted if not self.reader.stated_unit(name)]
        for cells, numbers in read_pieces(self.reader, wanted, z, self.options.notify):
            with self.blamed():
                columns = self._columns(cells, numbers)
                is_exempt = self.reader.mass_cut is not None and len(numbers) < FEW_ROWS
                self.domain.check(columns, in_doubt=() if is_exempt else unitless)
            yield cells, self.domain.screen(columns, any_redshift=self.options.force)

    def all_inputs(self) -> Iterator[Inputs]:
        """At least one piece, though it may have no rows."""
        empty = {name: np.empty(0, np.float32) for name in (*_wanted(self.domain), REDSHIFT)}
        pieces = (inputs for _, inputs in self.pieces())
        yield next(pieces, None) or self.domain.screen(empty)
        yield from pieces

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the source in any refusal."""
        try:
            yield
        except GalpipeError as error:
            if self.reader.name in str(error):
                raise
            raise GalpipeError(f"{self.reader.name}: {error}") from error

    def _columns(self, cells: Cells, numbers: pd.DataFrame) -> Columns:
        with np.errstate(over="ignore"):  # too large for float32 becomes infinite, and is reported as such
            columns = {str(name): values.to_numpy(np.float32) for name, values in numbers.items()}
        if self._redshift_column is not None:
            columns[REDSHIFT] = as_numbers(cells[self._redshift_column], self.reader.decimal)[0].astype(np.float32)
            if len(stated := columns[REDSHIFT][np.isfinite(columns[REDSHIFT])]):
                self._require_redshift(float(np.quantile(stated, 0.5, method="lower")))
        for name, value in self._constants.items():
            tolerance = SAME_EPOCH if name == REDSHIFT else 1e-6 * abs(value)
            if name in columns and (abs(columns[name] - value) > tolerance).any():
                raise GalpipeError(
                    f"{name} is given as {value:g}, but the table's column differs. Use one or the other."
                )
            columns[name] = np.full(len(numbers), value, np.float32)
        return columns

    @cached_property
    def _constants(self) -> dict[str, float]:
        """The parameters and the redshift that hold for every row: the source's own, or else the user's."""
        names = {name.lower(): name for name in (*self.domain.parameters, REDSHIFT)}
        constants = {}
        for spelling, value in (self.options.given or {}).items():
            if spelling.lower() not in names:
                raise GalpipeError(f"The model cannot be given {spelling}. It takes: {', '.join(names.values())}.")
            constants[names[spelling.lower()]] = value

        stated = {name: value for name, value in self.reader.parameters.items() if name in self.domain.parameters}
        if self.reader.redshift is not None:
            stated[REDSHIFT] = self.reader.redshift
        for name, value in stated.items():
            tolerance = SAME_EPOCH if name == REDSHIFT else GIVEN_MARGIN * abs(value)
            if abs(constants.get(name, value) - value) > tolerance:
                raise GalpipeError(
                    f"{name} is given as {constants[name]:g}, but {self.reader.name} states {value:g}. "
                    f"Leave {name} out of --given."
                )
        constants |= stated

        for name, value in constants.items():
            if name != REDSHIFT and (not np.isfinite(value) or self.domain.is_outside(name, np.array(value))):
                raise GalpipeError(
                    f"{name} = {value:g} is {self.domain.describe_range(name)}. Use a model that covers it."
                )
        return constants

    @cached_property
    def _redshift_column(self) -> int | None:
        return redshift_column(self.reader)

    def _require_columns(self) -> None:
        card = self.domain.card
        present = {*find_columns(self.reader, _wanted(self.domain)), *self._constants}
        if self._redshift_column is not None:
            present.add(REDSHIFT)
        if missing := [name for name in card.properties if name not in present]:
            raise GalpipeError(
                f"There is no column for {', '.join(missing)}. Add what is missing, or train a model on the "
                "properties that you have (galpipe train --properties)."
            )
        if missing := [name for name in card.given if name not in present]:
            raise GalpipeError(f"The model needs {missing[0]}. Pass --given {missing[0]}=VALUE, or add it as a column.")
        for condition in () if card.likeness else card.task.selection:
            if missing := [name for name in condition.names if name not in present]:
                raise GalpipeError(f"The model holds only for {condition}. Add a column for {missing[0]}.")

    def _check_systematics(self) -> None:
        allowed = self.domain.card.systematics
        for name, size in self.reader.systematics.items():
            if not self.same_code and size > 1.01 * allowed.get(name, np.inf):
                raise GalpipeError(
                    f"{name} has a systematic of {size:g}, but the model allows for only {allowed[name]:g}. "
                    "Train one for this table, with galpipe train --like."
                )

    def _check_redshift(self) -> None:
        if REDSHIFT in self._constants:
            self._require_redshift(self._constants[REDSHIFT])
        elif REDSHIFT in self.domain.card.given:  # each row has its own, but a column's unit has one conversion
            wanted = _wanted(self.domain)
            for each in find_measurements(self.reader, wanted, 0):
                if each.convert.uses_z:
                    raise GalpipeError(f"The unit of {each.name} depends on the redshift. Give it in comoving kpc/h.")

    def _require_redshift(self, z: float) -> None:
        redshifts = self.domain.card.redshifts
        if nearest(redshifts, z, SAME_EPOCH) is not None:
            return
        if not self.options.force:
            raise GalpipeError(
                f"{self.reader.name} is at z = {z:.2f}, but the model holds only at {list_redshifts(redshifts)}. "
                "Train a model at that redshift, or force the prediction (--force, or force=True)."
            )
        self.options.notify(f"{self.reader.name} is at z = {z:.2f}, where the model's error bars do not hold.")


def state_assumptions(intakes: Sequence[Intake], notify: Notify) -> None:
    """Each one once, for all the sources that share it."""
    sources = defaultdict(list)
    for intake in intakes:
        for assumption in (intake.origin, *intake.assumptions()):
            sources[assumption].append(intake.reader.name)
    for assumption, (first, *others) in sources.items():
        notify(f"{first}{f' and {len(others):,} more' if others else ''}: {assumption}.")


def _wanted(domain: Domain) -> dict[str, Property]:
    """The model's columns, and those that can show that it does not hold for a row. The redshift is found apart."""
    fixed = [Property(name, logarithmic=False) for name in domain.card.fixed_cosmology]
    return {column.name: column for column in (*domain.card.columns, *fixed) if column.name != REDSHIFT}
