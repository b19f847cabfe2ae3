"""A table's errors and limits against what a model was trained for. None is ever passed over in silence."""

from collections.abc import Iterator

import numpy as np

from galpipe.dataset.likeness import Measured
from galpipe.errors import GalpipeError
from galpipe.model.card import Card
from galpipe.tables.marks import LOWER, UPPER
from galpipe.tables.units import LN10

AGREEMENT = 1.2  # a table's median error may be this many times the one trained with
ROW_AGREEMENT = 1.5  # and one row's
SLACK = 0.005  # dex: errors as small as this change nothing
FAR = 2  # times the largest error that the table in training had, at that mass
REMEDY = "Train a model for this table, with galpipe train --like"

Columns = dict[str, np.ndarray]
Fault = tuple[str, np.ndarray]  # a reason, and the rows that it applies to


def check_errors(card: Card, columns: Columns) -> None:
    """Refuse a table whose errors the model cannot use, and are larger than those that it was trained with."""
    for name, errors, trained in _fixed_errors(card, columns):
        if len(stated := errors[~np.isnan(errors)]) and np.median(stated) > AGREEMENT * trained + SLACK:
            assumed = f"errors of {trained:g}" if trained else "exact values"
            raise GalpipeError(
                f"{name} has errors of about {card.with_unit(name, np.median(stated))}, but the model was trained with "
                f"{assumed}, and would be overconfident. {REMEDY}."
            )


def reconcile(card: Card, columns: Columns) -> tuple[Columns, list[Fault]]:
    """The columns as the model takes them, and the rows whose errors or limits it cannot."""
    columns, faults = dict(columns), []
    for name, errors, trained in _fixed_errors(card, columns):
        too_large = errors > ROW_AGREEMENT * trained + SLACK
        faults.append((f"the error of {name} is larger than the model was trained with; see --like", too_large))
    for name in card.properties:
        measured = card.likeness.measured(name) if card.likeness else None
        side = columns.get(f"l_{name}", np.zeros_like(columns[name]))
        if name in card.task.floors:  # such a limit says all that a non-detection does
            undetected = (side == UPPER) & (columns[name] <= card.task.floors[name])
            columns[name], side = np.where(undetected, 0, columns[name]), np.where(undetected, 0, side)
        if f"l_{name}" in columns:
            trends = {UPPER: measured.upper, LOWER: measured.lower} if measured else {}
            is_usable = np.isin(side, [0, *(kind for kind, trend in trends.items() if trend)])
            faults.append((f"{name} is a limit, which the model was not trained for; see --like", ~is_usable))
        if measured:
            columns[f"l_{name}"] = side
    if card.likeness:
        m = card.likeness.m(columns["Mstar"])
        for measured in card.likeness.properties:
            if measured.errors:
                columns[measured.error_name], is_far = _usable_errors(measured, columns, m)
                faults.append((f"the error of {measured.name} is far larger than any in training", is_far))
    return columns, faults


def _fixed_errors(card: Card, columns: Columns) -> Iterator[tuple[str, np.ndarray, float]]:
    """Each property that has errors in the table and not among the model's inputs; those; and the one trained with."""
    for name in card.properties:
        if f"e_{name}" in columns and f"e_{name}" not in card.inputs:
            matters = ~(columns[name] < card.task.floors.get(name, -np.inf))
            yield name, np.where(matters, columns[f"e_{name}"], np.nan), card.task.errors.get(name, 0)


def _usable_errors(measured: Measured, columns: Columns, m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An unknown error is taken to be a large one, and one smaller than any in training to be the smallest."""
    assert measured.errors
    name, values, trend = measured.name, columns[measured.name], measured.errors
    errors = columns.get(f"e_{name}", np.full_like(values, np.nan))
    if measured.error_name != f"e_{name}":
        errors = columns.get(measured.error_name, errors * LN10 * abs(values))
    errors = np.where(errors > 0, errors, np.nan)  # catalogs write 0 where they have none
    usual = measured.usual_error(values, m)
    residuals = np.nan_to_num(np.log10(errors) - usual, nan=float(trend.residual(np.array(1.0))))
    errors = 10 ** (usual + residuals.clip(trend.least))
    return errors.astype(np.float32), residuals > trend.most + np.log10(FAR)
