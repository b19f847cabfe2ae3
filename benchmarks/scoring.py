"""Omega_m's metrics, for galaxies and for catalogs drawn from them."""

import pandas as pd

import galpipe
from galpipe.analysis.combination import draw_catalogs
from galpipe.analysis.metrics import scores, triple
from galpipe.wording import silent

QUIET = {"notify": silent}


def score(rows: pd.DataFrame) -> dict[str, float]:
    """Of the rows that have a number."""
    return scores(*rows[triple("Omega_m")].dropna().to_numpy().T)


def describe(found: dict[str, float]) -> str:
    return "RMSE {rmse:.4f}, sigma/mu {epsilon:.2%}, chi2 {chi2:.2f}".format(**found)


def catalog_answers(model: galpipe.Model, galaxies: pd.DataFrame, size: int | None, same_code: bool) -> pd.DataFrame:
    """With the truth, for up to ten disjoint catalogs of that size from each simulation, or for the whole of each."""
    catalog = draw_catalogs(pd.Series(pd.factorize(galaxies["simulation"])[0], galaxies.index), size)
    drawn = galaxies.loc[catalog.index].assign(catalog=catalog)
    answers = model.combine(drawn, by="catalog", same_code=same_code, **QUIET)
    return answers.join(drawn.groupby("catalog")["Omega_m"].first(), on="catalog")
