"""How the error falls with the number of galaxies: the learnt combination beside the paper's Eq. 9."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from galpipe.analysis.metrics import averaged, scorable, scores_of, shares, triple
from galpipe.dataset.task import leading
from galpipe.errors import GalpipeError
from galpipe.wording import silent

if TYPE_CHECKING:
    from galpipe.model.model import Model

SIZES = (1, 10, 100, None)  # None is a whole simulation
DRAWS = 10  # the most subsamples of each size from one simulation
LEARNT, AVERAGED = "learnt", "Eq. 9"
UNCHECKED: dict[str, Any] = {"force": True, "notify": silent}  # for galaxies that were checked before


def score_catalogs(
    model: "Model", galaxies: pd.DataFrame, parameter: str | None = None, *, same_code: bool | None = None
) -> pd.DataFrame:
    """How the error falls as galaxies of one simulation are combined. `galpipe.plot.many_galaxies` draws it.

    Args:
        model: The model to score.
        galaxies: With `simulation` and the true parameter, from simulations that did not train the model.
        parameter: By default Omega_m, or else the model's first.
        same_code: As for `Model.predict`.

    Returns:
        A row for each `size` of catalog (1, 10, 100 and "all") and each `method` ("learnt", or the paper's "Eq. 9"):
        the metrics of `galpipe.score`, and the share of catalogs that are `in_distribution`.
    """
    parameter = parameter or leading(model.card.parameters)
    galaxies = galaxies.reset_index(drop=True)
    predictions = model.predict(galaxies, same_code=same_code)
    if "simulation" not in predictions or parameter not in scorable(predictions):
        raise GalpipeError(f"Scoring catalogs needs a model of {parameter}, and columns for it and for `simulation`.")
    answered = predictions[f"{parameter}_mean"].notna()
    table = combination_scores(
        model, galaxies[answered], predictions[answered], parameter, predictions.attrs["same_code"]
    )
    return table.assign(parameter=parameter, synthetic=predictions.attrs["synthetic"])


def combination_scores(
    model: "Model",
    frame: pd.DataFrame,
    predictions: pd.DataFrame,
    parameter: str,
    same_code: bool = True,
    sizes: Sequence[int | None] = SIZES,
) -> pd.DataFrame:
    """A row for each method and size of catalog. `predictions` are those of `frame`, with the same index."""
    simulation = pd.Series(pd.factorize(frame["simulation"], sort=True)[0], frame.index)
    drawn = {str(size or "all"): catalog for size in sizes if len(catalog := draw_catalogs(simulation, size))}
    if not drawn:
        return pd.DataFrame()
    # The catalogs of all sizes go to the model in one call, so each size takes a range of numbers of its own.
    most_catalogs = DRAWS * simulation.nunique()
    drawn = {size: catalog + index * most_catalogs for index, (size, catalog) in enumerate(drawn.items())}
    galaxies = pd.concat([frame.loc[catalog.index].assign(catalog=catalog) for catalog in drawn.values()])
    answers = model.combine(galaxies.reset_index(drop=True), by="catalog", same_code=same_code, **UNCHECKED)

    rows = []
    for size, catalog in drawn.items():
        plain = averaged(predictions.loc[catalog.index, triple(parameter)], parameter, catalog)
        plain = plain.assign(simulation=simulation[catalog.index].groupby(catalog).first())
        learnt = plain[["simulation", parameter]].join(answers.set_index("catalog"))
        row = {"size": size, "galaxies": plain["galaxies"].median(), "catalogs": len(plain)}
        row["simulations"] = plain["simulation"].nunique()
        inside = shares([learnt["in_distribution"]], learnt["simulation"]).iloc[0]
        share = {str(name).replace("share", "in_distribution"): value for name, value in inside.items()}
        rows.append(row | {"method": LEARNT} | scores_of(learnt, parameter) | share)
        rows.append(row | {"method": AVERAGED} | scores_of(plain, parameter))
    return pd.DataFrame(rows)


def draw_catalogs(simulation: pd.Series, size: int | None) -> pd.Series:
    """Catalog numbers for the galaxies drawn: disjoint random subsamples of each simulation, or all of it."""
    if size is None:
        return simulation
    shuffled = simulation.sample(frac=1, random_state=size)
    groups = shuffled.groupby(shuffled)
    draw = groups.cumcount() // size
    complete = draw < (groups.transform("size") // size).clip(upper=DRAWS)
    return (shuffled.astype("int64") * DRAWS + draw)[complete].sort_index()
