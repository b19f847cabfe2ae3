"""A table of another code's galaxies, with their true parameters, read for a model to be adapted on."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from galpipe.dataset.task import COSMOLOGY
from galpipe.errors import GalpipeError
from galpipe.model.inputs import GIVEN_MARGIN
from galpipe.model.intake import Intake
from galpipe.nn.examples import Galaxies
from galpipe.nn.prior import Prior
from galpipe.tables.galaxies import column_numbers
from galpipe.tables.table import as_text

FEWEST_GALAXIES = 30


class NewCode(NamedTuple):
    galaxies: Galaxies  # x has physical values; y has NaN for feedback, which means something else in each code
    simulations: list[str]  # their names


def read_new_code(intake: Intake, prior: Prior) -> NewCode:
    """Without a `simulation` column, the table is one simulation."""
    reader, card = intake.reader, intake.domain.card
    shared = [name for name in card.outputs if name in COSMOLOGY]
    if not shared:
        raise GalpipeError(
            f"The model infers none of {', '.join(COSMOLOGY)}, and nothing else carries over to a new code."
        )
    places = {name: reader.find(name) for name in shared}
    if missing := [name for name, index in places.items() if index is None]:
        raise GalpipeError(f"{reader.name} has no column for the true {missing[0]}. Add one.")

    label, values, frames = reader.find("simulation"), [torch.empty(0, len(card.inputs))], []
    for cells, inputs in intake.pieces():
        truths = {name: column_numbers(reader, cells, index)[0] for name, index in places.items() if index is not None}
        names = "1" if label is None else as_text(cells[label]).to_pandas()
        frames.append(pd.DataFrame(truths).assign(simulation=names)[inputs.usable])
        values.append(inputs.values)
        for reason, count in inputs.reasons[~inputs.usable].value_counts().items():
            intake.options.notify(f"{reader.name}: {count:,} rows are left out: {reason}.")
    x = torch.cat(values)
    if len(x) < FEWEST_GALAXIES:
        raise GalpipeError(f"{reader.name} has {len(x)} usable galaxies. Adapting needs at least {FEWEST_GALAXIES}.")

    frame = pd.concat(frames, ignore_index=True)
    frame = frame.assign(**{name: x[:, card.inputs.index(name)].numpy() for name in card.task.given})
    with intake.blamed():
        _require_one_truth(frame)
        y = _scaled_truths(frame.reindex(columns=list(card.outputs)), prior)
    numbers, names = pd.factorize(frame["simulation"])
    simulation = torch.from_numpy(numbers)
    weight = simulation.bincount()[simulation] ** -0.5  # between equal galaxies and equal simulations
    galaxies = Galaxies(x, y, weight / weight.mean(), torch.zeros_like(simulation), simulation, simulation)
    return NewCode(galaxies, list(map(str, names)))


def _require_one_truth(frame: pd.DataFrame) -> None:
    for name in frame.columns.drop("simulation"):
        if frame[name].isna().any():
            raise GalpipeError(f"{name} is missing in some rows. Give every galaxy its simulation's value.")
        if (frame.groupby("simulation")[name].nunique() > 1).any():
            raise GalpipeError(f"{name} varies within a simulation. Name each galaxy's in a `simulation` column.")


def _scaled_truths(truths: pd.DataFrame, prior: Prior) -> Tensor:
    y = prior.scale(torch.tensor(truths.to_numpy(np.float32)))
    for name, outside, low, high in zip(
        truths, (abs(y - 0.5) > 0.5 + GIVEN_MARGIN).any(0), prior.low, prior.high, strict=True
    ):
        if outside:
            raise GalpipeError(f"{name} leaves the model's range of {low:.4g} to {high:.4g}. Drop those simulations.")
    return y.clamp(0, 1)
