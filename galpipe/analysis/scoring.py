"""`galpipe.score`."""

import pandas as pd

from galpipe.analysis.metrics import scorable, scores, scores_of, triple
from galpipe.dataset.galaxies import unseen_galaxies
from galpipe.dataset.scope import Scope
from galpipe.dataset.sources import TABLE_SUITE, WorkOrTable, is_work_folder, scope_of
from galpipe.errors import GalpipeError
from galpipe.model.card import Card
from galpipe.model.model import Model
from galpipe.tables.galaxies import read_galaxies
from galpipe.wording import silent


def score(
    model: Model | pd.DataFrame, work_or_table: "WorkOrTable | None" = None, *, same_code: bool | None = None
) -> pd.DataFrame:
    """The paper's metrics, each with its 95% interval from resampling simulations.

    Args:
        model: A model; or just predictions, with `simulation`, the true parameters, and their `_mean` and `_std`.
        work_or_table: The work folder that the model was trained in, whose test simulations are then observed as in
            training. Or a table with `simulation` and the true parameters, of which no simulation may have trained it.
        same_code: As for `Model.predict`.

    Returns:
        A row for each parameter, and in a work folder for each `dataset`: the numbers of `simulations` and `galaxies`,
        `rmse`, `epsilon` (the mean of sigma/mu), `r2` and `chi2`, with `rmse_low`, `rmse_high` and so on.
    """
    if isinstance(model, pd.DataFrame):
        return _scores(model)
    if work_or_table is None:
        raise GalpipeError("A model needs galaxies to be scored on. Give its work folder, or a table.")
    if is_work_folder(work_or_table):
        return score_on_test_split(
            model, scope_of(work_or_table, dict(model.card.task), "score", model.card.likeness), same_code
        )
    galaxies = read_galaxies(work_or_table)
    if seen := _seen(model.card, galaxies):
        raise GalpipeError(
            f"{len(seen):,} of these simulations, such as {seen[0]}, trained the model, and would flatter it. "
            f"Give the work folder instead, or only other simulations; renumber them if they merely share numbers."
        )
    return _scores(model.predict(galaxies, same_code=same_code))


def _seen(card: Card, galaxies: pd.DataFrame) -> list[str]:
    """A table that names no suite may be the one that a model was trained or adapted on, so its numbers count."""
    suite, names = galaxies.attrs.get("suite"), set(map(str, set(galaxies.get("simulation", ()))))
    trained_on = card.trained_on.get(f"{suite}/{galaxies.attrs.get('set')}", [])
    if suite is None:
        trained_on = [
            n for family, numbers in card.trained_on.items() if family.startswith(f"{TABLE_SUITE}/") for n in numbers
        ]
    adapted_on = card.adapted_on.simulations if card.adapted_on and suite in (None, card.adapted_on.suite) else []
    return sorted(names & {*map(str, trained_on), *adapted_on})


def score_on_test_split(model: Model, scope: Scope, same_code: bool | None = None) -> pd.DataFrame:
    tables = []
    for dataset in scope.datasets:
        predictions = model.predict(unseen_galaxies(scope, dataset), same_code=same_code, force=True, notify=silent)
        tables.append(_scores(predictions).assign(dataset=dataset.label))
    table = pd.concat(tables, ignore_index=True)
    return table[["dataset", *table.columns.drop("dataset")]]


def score_mock_surveys(model: Model, scope: Scope) -> pd.DataFrame:
    """How much a model narrows the prior, for a galaxy and for a simulation's survey, with each of its answers."""
    galaxies = unseen_galaxies(scope, scope.datasets[0])
    if galaxies.empty:
        return pd.DataFrame()
    truths, rows = galaxies.groupby("simulation")[list(model.card.parameters)].first(), []
    for answer, same_code in (("same code", True), ("by default", False)):
        alone = model.predict(galaxies, same_code=same_code, notify=silent)
        together = model.combine(galaxies, by="simulation", same_code=same_code, notify=silent)
        together = together.join(truths, on="simulation")
        for of, table in (("a galaxy", alone), (f"about {together['n_galaxies'].median():.0f} together", together)):
            for name, (low, high) in model.card.prior.items():
                truth, mean, std = table[triple(name)].dropna().to_numpy().T
                prior_std = (high - low) / 12**0.5
                row = {"answer": answer, "of": of, "parameter": name, "narrowing": prior_std / std.mean()}
                rows.append(row | scores(truth, mean, std))
    return pd.DataFrame(rows)


def _scores(predictions: pd.DataFrame) -> pd.DataFrame:
    parameters = scorable(predictions)
    if not parameters:
        raise GalpipeError("The galaxies have no true parameter beside its _mean and _std. Add the truth as a column.")
    rows = []
    for name in parameters:
        answered = predictions.dropna(subset=triple(name))
        simulation = pd.factorize(answered.get("simulation", answered[name]))[0]
        row = {"parameter": name, "simulations": len(set(simulation)), "galaxies": len(answered)}
        rows.append(row | scores_of(answered.assign(simulation=simulation), name))
    return pd.DataFrame(rows).drop(columns=["kept", "kept_low", "kept_high"])
