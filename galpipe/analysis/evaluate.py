"""Score each model of a campaign on its tests, and write the result tables."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from galpipe import __version__
from galpipe.analysis.combination import UNCHECKED, combination_scores
from galpipe.analysis.cross_code import cross_code
from galpipe.analysis.cuts import ALL, CUTS, kept_by
from galpipe.analysis.earlier import set_aside_other_job
from galpipe.analysis.metrics import scores, scores_with_intervals, triple
from galpipe.analysis.ranking import ranking_key
from galpipe.analysis.results import DENSITY_FIGURES, DENSITY_PROPERTIES, Evaluation, ScoredTest, write_record
from galpipe.campaign.job import RANKING_FIGURE, StudySpec
from galpipe.campaign.plan import Plan
from galpipe.campaign.study import StudyPlan, Test
from galpipe.catalog.layout import name_key, nearest
from galpipe.dataset.galaxies import unseen_galaxies
from galpipe.dataset.task import COSMOLOGY, REDSHIFT, leading
from galpipe.errors import GalpipeError
from galpipe.files import fingerprint
from galpipe.model.model import Model
from galpipe.search.history import history
from galpipe.store.manifest import Dataset

METHOD = 2  # raised when scoring changes, so that stored results are made again


class Unscorable(GalpipeError):
    """A test that a model cannot be given. The report says why."""


def evaluate(plan: Plan) -> None:
    """Bring WORK/results up to date for the models that exist."""
    ready = [study for study in plan.studies if study.model_paths[0].exists()]
    if not ready:
        raise GalpipeError(f"No study in {plan.work} has a model yet. Run `python -m galpipe.launch` to its end.")
    set_aside_other_job(plan)
    for study in ready:
        _evaluate_study(study)
    untrained = [
        f"The study {study.name} has no model for the present galaxies. A launch trains it."
        for study in plan.studies
        if study not in ready
    ]
    write_record(plan.work, plan.job.title, plan.left_out + untrained, [study.name for study in ready])


def _evaluate_study(study: StudyPlan) -> None:
    spec, trials = study.spec, history(study)
    paths = [path for path in study.model_paths if path.exists()]
    data = {dataset.label: dataset.checksum for dataset in (*study.datasets, *(test.dataset for test in study.tests))}
    ranking = _ranking(study) if RANKING_FIGURE in spec.figures else None
    models = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    made_from = fingerprint(__version__, METHOD, spec.model_dump(mode="json"), data, models, ranking, trials.to_json())
    folder = Evaluation.folder_of(study.work, study.name)
    if Evaluation.is_current(folder, made_from):
        return

    model, *reseeded = map(Model.load, paths)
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
            skipped.append(f"{study.name} gives no number to {scored.unscored:,} galaxies of {scored.label}.")
        for name, table in tables.items():
            parts[name].append(table.assign(sample=scored.label)[["sample", *table.columns]])
    tables = {name: pd.concat(part, ignore_index=True) for name, part in parts.items()}
    tables |= {"history": trials, "training": _training_galaxies(study, tests)}
    evaluation = Evaluation(
        folder,
        made_from,
        spec=spec,
        train="+".join(dataset.suite for dataset in study.datasets),
        z=study.datasets[0].z,
        mass_cut=model.card.mass_cut,
        parameter=leading(spec.parameters),
        synthetic=model.card.synthetic or any(test.dataset.synthetic for test in study.tests),
        holds=model.describe(),
        settings=asdict(model.card.settings),
        provenance=dict(model.card.provenance),
        data=data,
        tests=tests,
        skipped=skipped,
        ranking=ranking,
        tables=list(tables),
        prior={name: _prior_range(study, name) for name in spec.parameters},
    )
    evaluation.write(tables)


def _ranking(study: StudyPlan) -> str | None:
    """A launch of format 1 named its ranking in another way, and only its results say how."""
    folder = Evaluation.folder_of(study.work, study.name)
    if study.recorded_key and (folder / "study.json").exists():
        return Evaluation.read(folder).ranking
    return ranking_key(study.scope)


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
        truth, mean, std = (predictions[column] for column in triple(name))
        for cut in CUTS if name == lead else [ALL]:
            row = scores_with_intervals(truth, mean, std, predictions["simulation"], kept_by(cut, predictions, lead))
            yield {"parameter": name, "cut": cut} | row


def _seed_scores(models: list[Model], frame: pd.DataFrame, parameters: list[str]) -> Iterator[dict[str, Any]]:
    for number, model in enumerate(models):
        predictions = _as_the_paper(model, frame)
        for name in parameters:
            yield {"parameter": name, "model": number} | scores(*(predictions[column] for column in triple(name)))


def _density_figure(spec: StudySpec, dataset: Dataset) -> int | None:
    """Figures 8 to 11 follow the tests as the job lists them, so that a missing suite renumbers nothing."""

    def key(suite: str | None, set_: str | None) -> tuple[str, str]:
        return name_key(suite or spec.suites[0]), name_key(set_ or spec.set or "")

    listed = [key(test.suite, test.set) for test in spec.tests if test.z in (None, *spec.redshifts)]
    order = dict.fromkeys([own for suite in spec.suites if (own := key(suite, None)) not in listed] + listed)
    figures = dict(zip(order, DENSITY_FIGURES, strict=False))
    return figures.get(key(dataset.suite, dataset.set)) or figures.get(key(dataset.suite, None))


def _density_properties(study: StudyPlan, dataset: Dataset) -> list[str]:
    """The paper's four, where the test and the training galaxies have them, and the model's own in place of others."""
    usable = [
        name
        for name in dict.fromkeys([*DENSITY_PROPERTIES, *study.spec.properties])
        if all(name in each.properties and each.properties[name].logarithmic for each in (dataset, *study.datasets))
    ]
    return usable[: len(DENSITY_PROPERTIES)]


def _prior_range(study: StudyPlan, name: str) -> list[float]:
    lows, highs = zip(*(dataset.ranges[name] for dataset in study.datasets), strict=True)
    return [min(lows), max(highs)]


def _training_galaxies(study: StudyPlan, tests: list[ScoredTest]) -> pd.DataFrame:
    """Enough of them to draw the prior that the model learnt, and the density of Figures 8 to 11."""
    drawn = tests if set(study.spec.figures) & set(DENSITY_FIGURES) else []
    properties = dict.fromkeys(name for test in drawn for name in test.density_properties)
    return study.data.observed_once().train[["weight", *study.spec.parameters, *properties]]
