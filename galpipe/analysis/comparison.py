"""`galpipe.compare`: two models on the same test galaxies, with an interval on their difference."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from galpipe import paths
from galpipe.analysis.evaluation import Evaluation
from galpipe.analysis.metrics import METRICS, resampled_scores, scorable, triple, with_intervals
from galpipe.analysis.results import Results
from galpipe.errors import GalpipeError

Compared: TypeAlias = str | PathLike[str] | Results | Evaluation | pd.DataFrame
GALAXY = ["sample", "simulation", "subhalo"]


def compare(first: Compared, second: Compared, work: str | PathLike[str] = "work") -> pd.DataFrame:
    """How each metric changes from `first` to `second`, on the test galaxies that both have scored.

    Both are given the same resamples of simulations, so the interval is far narrower than those of the two metrics.

    Args:
        first: A work folder, "FOLDER:STUDY", a study's name, `Results`, `results[name]`, or a table of predictions with
            `simulation`, `subhalo` and the true parameters. The studies of two folders are paired by name.
        second: Likewise.
        work: The work folder of a study that is given by its name alone.

    Returns:
        A row for each pair of studies, `sample`, `parameter` and `metric`: its `first` and `second` values, their
        `difference` (second less first) with `difference_low` and `difference_high`, which bound its 95% interval, and
        the numbers of shared `simulations` and `galaxies`.
    """
    ours, theirs = _tables(first, Path(work)), _tables(second, Path(work))
    if len(ours) == len(theirs) == 1:
        pairs = [(*ours, *theirs)]
    elif len(ours) == 1 or len(theirs) == 1:
        pairs = [(one, other) for one in ours for other in theirs]
    elif not (pairs := [(name, name) for name in ours if name in theirs]):
        raise GalpipeError(
            f"No study has the same name in both ({', '.join(ours)}; {', '.join(theirs)}). Name two, as FOLDER:STUDY."
        )
    rows = [
        {"first_study": one, "second_study": other} | row
        for one, other in pairs
        for row in _differences(_predictions(ours[one]), _predictions(theirs[other]))
    ]
    if not rows:
        raise GalpipeError(
            "The two have no parameter and test galaxies in common. Give both studies the same suite and `split`."
        )
    return pd.DataFrame(rows)


def _tables(source: Compared, work: Path) -> dict[str, Evaluation | pd.DataFrame]:
    """By the study's name."""
    if isinstance(source, pd.DataFrame):
        return {str(name): rows for name, rows in source.groupby("study")} if "study" in source else {"table": source}
    if isinstance(source, Evaluation):
        return {source.name: source}
    if isinstance(source, Results):
        return {study.name: study for study in source.studies}
    if paths.results_record(Path(source)).exists():
        return _tables(Results(source), work)
    folder, _, name = str(source).rpartition(":")
    if not folder and (Path(name).name != name or not paths.results_record(work).exists()):
        raise GalpipeError(
            f"{source} is neither a work folder with results, nor a study of {work}. Name one, or give FOLDER:STUDY."
        )
    return {name: Results(folder or work)[name]}


def _predictions(source: Evaluation | pd.DataFrame) -> pd.DataFrame:
    """Indexed by galaxy, which a table's own identifiers may name more than once."""
    if isinstance(source, Evaluation):
        table = source.table("predictions") if source.tests else pd.DataFrame(columns=GALAXY)
        table = table.assign(synthetic=source.synthetic)
    else:
        usual = {"sample": "", "synthetic": source.attrs.get("synthetic", False)}
        table = source.assign(**{name: value for name, value in usual.items() if name not in source})
    if missing := [name for name in GALAXY if name not in table]:
        raise GalpipeError(f"A table to compare has no column {missing[0]}. Add one, to say which galaxy each row is.")
    return table.assign(repeat=table.groupby(GALAXY).cumcount()).set_index([*GALAXY, "repeat"])


def _differences(first: pd.DataFrame, second: pd.DataFrame) -> Iterator[dict[str, Any]]:
    synthetic = bool(first["synthetic"].any() or second["synthetic"].any())
    for parameter in (name for name in scorable(first) if name in scorable(second)):
        both = first[triple(parameter)].join(second[triple(parameter)].add_suffix(" again"), how="inner").dropna()
        for sample, rows in both.groupby(level="sample", sort=False):
            ours, theirs = np.split(rows.to_numpy(float).T, 2)
            if not np.allclose(ours[0], theirs[0], rtol=1e-4):
                raise GalpipeError(
                    f"The two disagree on the true {parameter} of {sample or 'their galaxies'}, so they were scored on "
                    "different simulations. Ingest the same ones for both."
                )
            simulation = rows.index.get_level_values("simulation")
            before, after = (resampled_scores(t, mu, sigma, simulation=simulation) for t, mu, sigma in (ours, theirs))
            for metric in METRICS:
                values = {"first": before[metric][0], "second": after[metric][0]}
                counts = {"simulations": simulation.nunique(), "galaxies": len(rows), "synthetic": synthetic}
                difference = with_intervals({"difference": after[metric] - before[metric]})
                yield {"sample": sample, "parameter": parameter, "metric": metric} | values | difference | counts
