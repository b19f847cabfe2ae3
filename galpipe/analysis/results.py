"""`galpipe.Results`: the files under WORK/results, which are all that the report may read."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path

import pandas as pd

from galpipe import paths
from galpipe.analysis.evaluation import FORMAT, Evaluation
from galpipe.analysis.metrics import METRICS
from galpipe.errors import GalpipeError
from galpipe.files import read_json, write_json

FIRST_COLUMNS = ["train", "test", "z", "parameter", "cut", *METRICS, "kept"]


def write_record(work: Path, title: str, left_out: list[str], studies: list[str]) -> None:
    write_json(paths.results_record(work), {"title": title, "left_out": left_out, "studies": studies}, FORMAT)


class Results:
    """What the last launch in a work folder found, as DataFrames. It needs neither the models nor the store.

    Each method takes the name of a study, and without one gives the rows of all. Every table has the columns `study`
    and `synthetic`. `results[name]` is a study's record: its `spec`, `settings`, `provenance` and `tests`.

    Args:
        work: The work folder, or one of those in its `earlier/`.
    """

    def __init__(self, work: str | PathLike[str]) -> None:
        self.work = Path(work)
        if not (path := paths.results_record(self.work)).exists():
            raise GalpipeError(f"{work} holds no results yet. Run `python -m galpipe.launch` first.")
        record = read_json(path, FORMAT)
        self.title: str = record["title"]
        self.left_out: list[str] = record["left_out"]
        self.studies = [Evaluation.read(Evaluation.folder_of(self.work, name)) for name in record["studies"]]

    @property
    def names(self) -> list[str]:
        """Of the studies, in the job's order."""
        return [study.name for study in self.studies]

    def __getitem__(self, name: str) -> Evaluation:
        if name not in self.names:
            raise GalpipeError(f"{self.work} has no results of a study {name!r}, only of {', '.join(self.names)}.")
        return self.studies[self.names.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.studies)

    def __repr__(self) -> str:
        lines = [f"  {s.name}: tested on {', '.join(test.label for test in s.tests)}" for s in self.studies]
        mark = " (SYNTHETIC)" if any(study.synthetic for study in self.studies) else ""
        return "\n".join([f"{self.title}{mark}, in {self.work}", *lines])

    def metrics(self, study: str | None = None) -> pd.DataFrame:
        """The report's metrics.csv: a row for each study, test, parameter and cut, with 95% intervals."""
        parts = [
            each.table("metrics", test).assign(
                train=each.train,
                test=test.suite,
                z=test.z,
                study=each.name,
                recipe=each.spec.recipe,
                train_z=each.z,
                test_set=test.set,
                mass_cut=each.mass_cut,
                simulations=test.simulations,
                galaxies=test.galaxies,
                synthetic=each.synthetic,
            )
            for each in self._chosen(study)
            for test in each.tests
        ]
        if not parts:
            return pd.DataFrame(columns=FIRST_COLUMNS)
        table = pd.concat(parts, ignore_index=True).drop(columns="sample")
        return table[FIRST_COLUMNS + [name for name in table if name not in FIRST_COLUMNS]]

    def predictions(self, study: str | None = None, test: str | None = None) -> pd.DataFrame:
        """Each test galaxy's true parameters, with their `_mean` and `_std`, under the paper's error bars.

        Args:
            study: Its name.
            test: A suite, such as "SIMBA", or a value of the column `sample`, such as "Astrid LH z=1". By default, all.
        """
        return self.table("predictions", study, test)

    def combined(self, study: str | None = None, test: str | None = None) -> pd.DataFrame:
        """The metrics against the number of galaxies combined, as `galpipe.score_catalogs` gives them."""
        table = self.table("combined", study, test)
        return table.assign(parameter=table["study"].map({each.name: each.parameter for each in self.studies}))

    def history(self, study: str | None = None) -> pd.DataFrame:
        """The search: each trial's `number`, `state`, validation loss as `value`, `seconds` and settings."""
        return self.table("history", study)

    def ranking(self, study: str | None = None) -> pd.DataFrame:
        """The properties, most important first, as `galpipe.rank` gives them."""
        parts = [t.assign(study=each.name) for each in self._chosen(study) if (t := each.ranking_table) is not None]
        if not parts:
            raise GalpipeError(
                f"{study or self.work} has no ranking. Add 3 to a study's figures and launch, or use galpipe.rank."
            )
        return pd.concat(parts, ignore_index=True)

    def table(self, name: str, study: str | None = None, test: str | None = None) -> pd.DataFrame:
        """Any table that docs/report.md lists, such as "seeds" or "cross_code". See `predictions` for the rest."""
        chosen = self._chosen(study)
        holders = [each for each in chosen if name in each.tables]
        if not holders:
            held = dict.fromkeys(table for each in chosen for table in each.tables)
            raise GalpipeError(f"{study or self.work} has no table {name!r}, only {', '.join(held)}.")
        parts = [s.table(name).assign(study=s.name, recipe=s.spec.recipe, synthetic=s.synthetic) for s in holders]
        table = pd.concat(parts, ignore_index=True)
        if test is None or "sample" not in table:
            return table
        suites = {scored.label: scored.suite for each in holders for scored in each.tests}
        if not (labels := [label for label, suite in suites.items() if test in (label, suite)]):
            raise GalpipeError(f"{study or self.work} was not tested on {test!r}, only on {', '.join(suites)}.")
        return table[table["sample"].isin(labels)].reset_index(drop=True)

    def _chosen(self, study: str | None) -> list[Evaluation]:
        return self.studies if study is None else [self[study]]
