"""One study's model on each of its tests."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from galpipe.analysis.calibration import score_posteriors
from galpipe.analysis.combination import UNCHECKED, combination_scores
from galpipe.analysis.cross_code import cross_code
from galpipe.analysis.cuts import ALL, CUTS, kept_by
from galpipe.analysis.evaluation import DENSITY_FIGURES, DENSITY_PROPERTIES, Evaluation, ScoredTest, Stale
from galpipe.analysis.metrics import galaxy_chi2, scores, scores_of, triple
from galpipe.campaign.job import StudySpec
from galpipe.campaign.study import StudyPlan, Test
from galpipe.catalog.layout import name_key, nearest
from galpipe.dataset.galaxies import unseen_galaxies
from galpipe.dataset.task import COSMOLOGY, REDSHIFT, leading
from galpipe.errors import GalpipeError
from galpipe.model.model import Model
from galpipe.store.manifest import Dataset

EXPLAINED = {"A low true value": 1 / 6, "A middling one": 1 / 2, "A high one": 5 / 6}  # quantiles of the test galaxies


class Unscorable(GalpipeError):
    """A test that a model cannot be given. The report says why."""


def score_study(due: Stale) -> None:
    """Write its tables and its record."""
    study, spec = due.study, due.study.spec
    model, *reseeded = map(Model.load, due.models)
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    tests, skipped = [], []
    for test in study.tests:
        try:
            scored, tables, remarks = _score(study, test, model, reseeded)
        except Unscorable as cause:
            skipped.append(f"{study.name} is not scored on {test.dataset.label}: {cause}.")
            continue
        tests.append(scored)
        skipped += remarks
        if scored.unscored:
            skipped.append(f"{study.name} gives no number to {scored.unscored:,} of the galaxies of {scored.label}.")
        for name, table in tables.items():
            parts[name].append(table.assign(sample=scored.label)[["sample", *table.columns]])
    tables = {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
    tables |= {"history": due.trials, "training": _training_galaxies(study, tests)}
    evaluation = Evaluation(
        Evaluation.folder_of(study.work, study.name),
        due.made_from,
        spec=spec,
        train="+".join(dataset.suite for dataset in study.datasets),
        z=study.datasets[0].z,
        mass_cut=model.card.mass_cut,
        parameter=leading(spec.parameters),
        synthetic=model.card.synthetic or any(test.dataset.synthetic for test in study.tests),
        holds=model.describe(),
        settings=asdict(model.card.settings),
        provenance=dict(model.card.provenance),
        data=due.data,
        tests=tests,
        skipped=skipped,
        ranking=due.ranking,
        tables=list(tables),
        prior={name: list(ends) for name, ends in model.card.prior.items()},
    )
    evaluation.write(tables)


def _score(
    study: StudyPlan, test: Test, model: Model, reseeded: list[Model]
) -> tuple[ScoredTest, dict[str, pd.DataFrame], list[str]]:
    dataset, lead = test.dataset, leading(study.spec.parameters)
    parameters = _comparable(study, dataset)
    offered = unseen_galaxies(study.scope, dataset, test.every_split)
    if offered.empty:
        remedy = "" if test.every_split else '; for a small suite, give the test simulations = "all"'
        raise Unscorable(f"it has no galaxies in test simulations that the model has not trained on{remedy}")
    try:
        inferred = _as_the_paper(model, offered)
    except GalpipeError as refusal:
        raise Unscorable(f"the model refuses it ({refusal})") from refusal
    answered = inferred[f"{lead}_mean"].notna()
    if not answered.any():
        raise Unscorable(f"the model gives no galaxy a number ({inferred['reason'].iloc[0]})")
    frame = offered[answered]
    in_density = _density_properties(study, dataset)
    shown = dict.fromkeys([*DENSITY_PROPERTIES, *in_density, "SFR", "central"])
    predictions = inferred[answered][
        ["simulation", "subhalo", *(name for name in shown if name in dataset.properties)]
        + [column for name in parameters for column in triple(name)]
        + ["outlier_score", "outlier"]
    ]
    same_z = nearest(study.scope.redshifts, dataset.z) is not None
    tables = {"predictions": predictions, "metrics": pd.DataFrame(_metrics(predictions, parameters, lead))}
    if same_z:
        tables["combined"] = combination_scores(model, frame, predictions, lead)
    if dataset in study.datasets:
        tables["ranks"] = score_posteriors(model, frame, same_code=True, **UNCHECKED)
        tables["explained"] = _explained(model, frame, predictions, lead)
    if reseeded:
        tables["seeds"] = pd.DataFrame(_seed_scores([model, *reseeded], frame, parameters))
    remarks: list[str] = []
    if study.spec.cross_code and same_z and dataset.suite not in {own.suite for own in study.datasets}:
        further, remarks = cross_code(study, test, model, frame)
        tables |= further
    scored = ScoredTest(
        dataset.label,
        dataset.suite,
        dataset.set,
        dataset.z,
        parameters,
        own=dataset in study.datasets,
        same_z=same_z,
        whole=test.every_split,
        density_figure=_density_figure(study.spec, dataset) if same_z else None,
        simulations=frame["simulation"].nunique(),
        galaxies=len(frame),
        unscored=len(offered) - len(frame),
        density_properties=in_density,
    )
    return scored, tables, remarks


def _as_the_paper(model: Model, galaxies: pd.DataFrame) -> pd.DataFrame:
    """The paper gives any suite, at any redshift, the error bars of the training suite."""
    return model.predict(galaxies, same_code=True, **UNCHECKED)


def _comparable(study: StudyPlan, dataset: Dataset) -> list[str]:
    """The model's parameters that mean the same in the dataset."""
    shared = list(dataset.parameters)
    if dataset.suite not in {own.suite for own in study.datasets}:
        shared = [name for name in shared if name in COSMOLOGY]
    for name in (leading(study.spec.parameters), *(name for name in study.spec.given if name != REDSHIFT)):
        if name not in shared:
            raise Unscorable(f"{name} is missing there, or means something else in another suite")
    return [name for name in study.spec.parameters if name in shared]


def _metrics(predictions: pd.DataFrame, parameters: list[str], lead: str) -> Iterator[dict[str, Any]]:
    for name in parameters:
        for cut in CUTS if name == lead else [ALL]:
            yield {"parameter": name, "cut": cut} | scores_of(predictions, name, kept_by(cut, predictions, lead))


def _seed_scores(models: list[Model], frame: pd.DataFrame, parameters: list[str]) -> Iterator[dict[str, Any]]:
    for number, model in enumerate(models):
        predictions = _as_the_paper(model, frame)
        for name in parameters:
            yield {"parameter": name, "model": number} | scores(*(predictions[column] for column in triple(name)))


def _explained(model: Model, frame: pd.DataFrame, predictions: pd.DataFrame, parameter: str) -> pd.DataFrame:
    """How far each property moves the answer: for a galaxy from each third of the true values, and for the worst."""
    by_truth = predictions.sample(frac=1, random_state=0).sort_values(parameter, kind="stable").index
    chosen = {name: by_truth[int(share * len(by_truth))] for name, share in EXPLAINED.items()}
    chosen["The worst"] = galaxy_chi2(predictions, parameter).idxmax()
    rows = list(chosen.values())
    moves = model.explain(frame.loc[rows], parameter=parameter, same_code=True, **UNCHECKED).set_axis(list(chosen))
    galaxies = predictions.loc[rows, ["simulation", "subhalo", *triple(parameter)]].set_axis(list(chosen))
    galaxies = galaxies.set_axis(["simulation", "subhalo", "truth", "mean", "std"], axis=1)
    long = moves.rename_axis("chosen_as").reset_index().melt("chosen_as", var_name="property", value_name="move")
    return long.join(galaxies, on="chosen_as")


def _density_figure(spec: StudySpec, dataset: Dataset) -> int | None:
    """Figures 8 to 11 follow the tests as the job lists them, so that a missing suite renumbers nothing."""

    def key(suite: str | None, set_: str | None) -> tuple[str, str]:
        return name_key(suite or spec.suites[0]), name_key(set_ or spec.set or "")

    listed = [key(test.suite, test.set) for test in spec.tests if test.z in (None, *spec.redshifts)]
    unlisted = [key(suite, None) for suite in spec.suites if key(suite, None) not in listed]
    figures = dict(zip(dict.fromkeys(unlisted + listed), DENSITY_FIGURES, strict=False))
    return figures.get(key(dataset.suite, dataset.set)) or figures.get(key(dataset.suite, None))


def _density_properties(study: StudyPlan, dataset: Dataset) -> list[str]:
    """The paper's four, where the test and the training galaxies have them, and the model's own in place of others."""
    usable = [
        name
        for name in dict.fromkeys([*DENSITY_PROPERTIES, *study.spec.properties])
        if all(name in each.properties and each.properties[name].logarithmic for each in (dataset, *study.datasets))
    ]
    return usable[: len(DENSITY_PROPERTIES)]


def _training_galaxies(study: StudyPlan, tests: list[ScoredTest]) -> pd.DataFrame:
    """Enough of them to draw the prior that the model learnt, and the density of Figures 8 to 11."""
    drawn = tests if set(study.spec.figures) & set(DENSITY_FIGURES) else []
    properties = dict.fromkeys(name for test in drawn for name in test.density_properties)
    return study.data.observed_once().train[["weight", *study.spec.parameters, *properties]]
