"""The report's tables: as numbers for its CSV files, and as text for its page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from galpipe.analysis.calibration import interval_coverage
from galpipe.analysis.cuts import FLAG
from galpipe.analysis.evaluation import Evaluation, ScoredTest
from galpipe.analysis.formatting import NAMES, number, with_interval, with_removed
from galpipe.analysis.metrics import METRICS
from galpipe.analysis.results import Results
from galpipe.analysis.tuning import setting_effects
from galpipe.report.other_codes import ANSWERS

INTERVALS = np.array([0.68, 0.95])
CSV_FILES = {"combined": "combination", "seeds": "seeds", "history": "history", "cross_code": "cross-code-metrics"}


class TextTable(NamedTuple):
    """Text for the page. Every row has the same keys, which head the columns."""

    title: str
    note: str
    rows: list[dict[str, Any]]


def csv_files(results: Results) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "metrics.csv", results.metrics()
    if any(study.ranking_table is not None for study in results.studies):
        yield "ranking.csv", results.ranking()
    for name, file in CSV_FILES.items():
        if any(name in study.tables for study in results.studies):
            yield f"extra/{file}.csv", results.table(name)


def summary(results: Results) -> TextTable:
    rows = [
        _heading(study)
        | {"Galaxies": test.label, "Simulations": test.simulations, "Parameter": study.parameter}
        | _metrics(study.scores(test))
        | {"Flagged": number(1 - study.scores(test, FLAG)["kept"], "removed")}
        for study in results.studies
        for test in study.own_tests
    ]
    return TextTable("Each model on its own test simulations", "Single galaxies, with no cut.", rows)


def sharpness(results: Results) -> TextTable:
    rows = []
    for study in results.studies:
        for test in study.own_tests:
            rows += [_beside_the_prior(study, test, name) | _held(study, test, name) for name in test.parameters]
    note = (
        "For single galaxies. The prior's width is its standard deviation over the training galaxies, so a ratio near "
        "100% means that a galaxy says nothing of that parameter. The last two columns are how often the posterior's "
        "central intervals hold the truth."
    )
    return TextTable("Each error bar beside the prior", note, rows)


def _beside_the_prior(study: Evaluation, test: ScoredTest, parameter: str) -> dict[str, str]:
    sigma, prior = study.table("predictions", test)[f"{parameter}_std"].mean(), study.prior_std(parameter)
    return {
        "Study": study.name,
        "Galaxies": test.label,
        "Parameter": parameter,
        "RMSE": number(study.scores(test, parameter=parameter)["rmse"]),
        "Mean error bar": number(sigma),
        "Prior's width": number(prior),
        "Ratio": number(sigma / prior, "share"),
    }


def _held(study: Evaluation, test: ScoredTest, parameter: str) -> dict[str, str]:
    headings = [f"In the {level:.0%} interval" for level in INTERVALS]
    if "ranks" not in study.tables:  # results of format 1
        return dict.fromkeys(headings, "n/a")
    covered = interval_coverage(study.table("ranks", test), parameter, INTERVALS).assign(simulations=test.simulations)
    return {
        heading: with_interval(row, "share") for heading, (_, row) in zip(headings, covered.iterrows(), strict=True)
    }


def searches(results: Results) -> TextTable:
    rows = []
    for study in results.studies:
        history, gain = study.table("history"), study.provenance.get("search_gain")
        effects = setting_effects(history)
        clear = effects[effects["clear"].astype(bool)]
        mattered = ", ".join(
            f"{name} ({share:.0%})" for name, share in zip(clear["setting"], clear["share"], strict=True)
        )
        if len(history) > 1:
            rows.append(
                {"Study": study.name, "Trials": len(history), "Pruned": (history["state"] == "pruned").sum()}
                | {"Final settings": study.provenance.get("settings_from", ""), "Gain over the default": _gain(gain)}
                | {"Settings that mattered": "too few trials to say" if effects.empty else mattered or "none clearly"}
            )
    note = (
        "The gain is in the log probability of the true parameters, in nats a galaxy, on simulations left out of "
        "training, with its 95% interval. No test simulation is used. A setting's percentage is the share of the "
        "variance in the trials' order that only it explains."
    )
    return TextTable("What the search gained", note, rows)


def _gain(gain: dict[str, float] | None) -> str:
    if not gain:
        return "not measured"
    value, low, high = (f"{gain[name]:+.3f}".replace("-", "\N{MINUS SIGN}") for name in ("gain", "low", "high"))
    return f"{value} [{low}, {high}]"


def other_codes(results: Results) -> TextTable:
    rows = []
    for study in results.studies:
        for test in study.tests_in("cross_code"):
            for answer, scores in study.table("cross_code", test).groupby("answer", sort=False):
                sizes = scores.set_index("size")
                row = {"Study": study.name, "Tested on": test.label, "Simulations": scores["simulations"].iloc[0]}
                row["Answer"] = ANSWERS[str(answer)]
                for size in ("1", "10", "100", "all"):
                    for metric in ("rmse", "epsilon", "chi2") if size in ("1", "all") else ("chi2",):
                        row[f"{NAMES[metric]}, {size}"] = number(sizes[metric].get(size, float("nan")), metric)
                rows.append(row | {"In distribution": number(sizes["in_distribution"]["all"], "share")})
    note = (
        "For single galaxies, for catalogs of 10 and of 100, and for all of a simulation's galaxies, which the last "
        "column is about. No galaxy here was seen by the adaptation."
    )
    return TextTable("Other codes under each answer", note, rows)


def redshifts(results: Results) -> TextTable:
    studies = [study for study in results.studies if 2 in study.spec.figures]
    scored = list(map(_tests_by_redshift, studies))
    columns = sorted({z for tests in scored for z in tests})
    rows = [
        _heading(study)
        | {"Trained at": f"z = {study.z:g}", "Metric": NAMES[metric]}
        | {f"Tested at z = {z:g}": with_interval(study.scores(tests[z]), metric) if z in tests else "" for z in columns}
        for metric in ("rmse", "chi2")
        for study, tests in zip(studies, scored, strict=True)
    ]
    note = "No model is scored on a simulation that it trained on, at any redshift."
    return TextTable("Each model at the other redshifts", note, rows if any(len(tests) > 1 for tests in scored) else [])


def _tests_by_redshift(study: Evaluation) -> dict[float, ScoredTest]:
    """Those of its own suite."""
    return {test.z: test for test in study.tests if test.own or (not test.same_z and test.suite == study.train)}


def seeds(results: Results) -> TextTable:
    rows = [
        _heading(study)
        | {"Tested on": label, "Parameter": parameter, "Models": len(scores)}
        | {NAMES[m]: f"{number(scores[m].mean(), m)} ± {number(scores[m].std(), m)}" for m in METRICS}
        for study in results.studies
        if "seeds" in study.tables
        for (label, parameter), scores in study.table("seeds").groupby(["sample", "parameter"], sort=False)
    ]
    return TextTable("The spread over training seeds", "The mean and standard deviation over the models.", rows)


def mass_cuts(results: Results) -> TextTable:
    by_name = {study.name: study for study in results.studies}
    rows = [
        _heading(each)
        | {"Least Mstar (Msun/h)": f"{each.mass_cut:.3g}", "Test galaxies": f"{test.galaxies:,}"}
        | _metrics(each.scores(test))
        for study in results.studies
        if (check := study.spec.mass_cut_check) and check.name in by_name
        for each in (study, by_name[check.name])
        for test in each.own_tests
    ]
    return TextTable("The check of the mass cut", "Each model is searched, trained and tested at its own cut.", rows)


def of_study(study: Evaluation) -> list[TextTable]:
    scores = [
        {"Tested on": test.label, "Parameter": row["parameter"], "Cut": row["cut"]}
        | _metrics(row)
        | {"Removed": with_interval(with_removed(row), "removed") if row["kept"] < 1 else "none"}
        for test in study.tests
        for _, row in study.table("metrics", test).assign(simulations=test.simulations).iterrows()
    ]
    combined = [
        {"Tested on": test.label, "Galaxies": row["size"], "Method": row["method"]}
        | {NAMES[metric]: with_interval(row, metric) for metric in ("rmse", "chi2")}
        | {"In distribution": with_interval(row, "in_distribution")}
        for test in study.tests
        if test.same_z
        for _, row in study.table("combined", test).iterrows()
    ]
    best = study.table("history").query("state == 'complete'").sort_values("value").head(5).drop(columns="state")
    datasets = [
        {"Dataset": test.label, "Simulations": test.simulations, "Galaxies": f"{test.galaxies:,}"}
        | {"Given no number": f"{test.unscored:,}", "Checksum": study.data[test.label]}
        for test in study.tests
    ]
    return [
        TextTable("Metrics", f"The χ² cuts use the true {study.parameter}; the flag does not.", scores),
        TextTable(
            f"{study.parameter} from many galaxies", "Random subsamples of each simulation, or all of it.", combined
        ),
        TextTable(
            "The best trials", "", [{str(k): _cell(v) for k, v in row.items()} for row in best.to_dict("records")]
        ),
        TextTable("The model's settings", "", _listed(study.settings)),
        TextTable("Test data", "", datasets),
        TextTable("Provenance", "", _listed(study.spec.task.model_dump() | study.provenance)),
    ]


def _heading(study: Evaluation) -> dict[str, Any]:
    return {"Study": study.name, "Recipe": study.spec.recipe}


def _metrics(row: pd.Series) -> dict[str, str]:
    return {name: with_interval(row, metric) for metric, name in NAMES.items()}


def _listed(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"Name": name, "Value": text} for name, value in values.items() if (text := _cell(value))]


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_cell(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
