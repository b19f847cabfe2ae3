"""How the error falls with the number of galaxies: the learnt combination beside the paper's Eq. 9."""

from typing import TYPE_CHECKING

import pandas as pd

from galpipe.analysis.metrics import averaged, scores_with_intervals, shares, triple

if TYPE_CHECKING:
    from galpipe.model.model import Model

SIZES = (1, 10, 100)
DRAWS = 10  # the most subsamples of each size from one simulation
LEARNT, AVERAGED = "learnt", "Eq. 9"


def combination_scores(model: "Model", frame: pd.DataFrame, predictions: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """A row for each method and size of catalog. `predictions` are those of `frame`, with the same index."""
    rows = []
    for size in (*SIZES, None):
        catalog = draw_catalogs(frame["simulation"], size)
        if catalog.empty:
            continue
        drawn = predictions.loc[catalog.index]
        plain = averaged(drawn, parameter, catalog).assign(simulation=drawn["simulation"].groupby(catalog).first())
        learnt = model.combine(
            frame.loc[catalog.index].assign(catalog=catalog),
            by="catalog",
            same_code=True,
            force=True,
            notify=lambda message: None,
        )
        learnt = learnt.set_index("catalog").join(plain[["simulation", parameter]])
        row = {"size": str(size or "all"), "galaxies": plain["galaxies"].median(), "catalogs": len(plain)}
        inside = shares([learnt["in_distribution"]], learnt["simulation"]).iloc[0]
        share = {str(name).replace("share", "in_distribution"): value for name, value in inside.items()}
        rows.append(row | {"method": LEARNT} | _scores(learnt, parameter) | share)
        rows.append(row | {"method": AVERAGED} | _scores(plain, parameter))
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


def _scores(catalogs: pd.DataFrame, parameter: str) -> dict[str, float]:
    truth, mean, std = (catalogs[column] for column in triple(parameter))
    return scores_with_intervals(truth, mean, std, catalogs["simulation"])
