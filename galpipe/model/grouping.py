"""A source's galaxies as catalogs: one, or one for each value of a column."""

import pandas as pd

from galpipe.dataset.task import REDSHIFT
from galpipe.errors import GalpipeError
from galpipe.model.combine.catalogs import Catalogs
from galpipe.model.inference import Inference
from galpipe.model.intake import Intake
from galpipe.nn.threads import read_ahead
from galpipe.tables.table import as_series, as_text

ORIGINS = ("simulation", "file")  # columns that say which universe a galaxy is from


def gather(inference: Inference, intake: Intake, by: str | None) -> Catalogs:
    """Each is labelled by its value of `by`. A file's values are text, exactly as it has them."""
    reader, card = intake.reader, inference.card
    group = None if by is None else reader.find(str(by))
    if by is not None and group is None:
        raise GalpipeError(f"{reader.name} has no column {by!r}. Give --by one of: {', '.join(reader.names)}.")
    origins = {name: index for name in ORIGINS if (index := reader.find(name)) not in (None, group)}
    given = {name: card.inputs.index(name) for name in card.given if name != REDSHIFT}

    catalogs = inference.no_catalogs(pd.Index([""] if by is None else []), intake.same_code)
    with read_ahead(intake.pieces()) as pieces:
        for cells, inputs in pieces:
            labels = None
            if group is not None:
                labels = as_series(cells[group] if reader.in_memory else as_text(cells[group]))
            shared = {name: cells[index].to_pandas()[inputs.usable] for name, index in origins.items()}
            shared |= {name: pd.Series(inputs.values[:, index].numpy()) for name, index in given.items()}
            with intake.blamed():
                catalogs.add(inputs, labels, shared)
    if repeated := catalogs.repeated.sum():
        intake.options.notify(
            f"{reader.name}: {repeated:,} rows repeat others in all the model's columns, and count once."
        )
    return catalogs
