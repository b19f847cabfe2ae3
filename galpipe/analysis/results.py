"""The files under WORK/results: all that the report may read."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pyarrow import ArrowException

from galpipe import paths
from galpipe.analysis.cuts import ALL
from galpipe.analysis.metrics import METRICS
from galpipe.campaign.job import StudySpec
from galpipe.campaign.study import StudyPlan
from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format, read_json, write_json

FORMAT = 1
STUDY_FORMAT = 2  # of study.json. Format 1 lacks the fields that have defaults
DENSITY_FIGURES = (8, 9, 10, 11)
DENSITY_PROPERTIES = ("Mstar", "Mg", "Vmax", "Zstar")  # the paper's; a study that lacks some shows others
PAPERS, DEFAULT, ADAPTED = "paper", "default", "adapted"  # the three answers for another code
FIRST_COLUMNS = ["train", "test", "z", "parameter", "cut", *METRICS, "kept"]


def write_table(path: Path, table: pd.DataFrame) -> None:
    table = table.copy(deep=False)
    table.attrs = {"format": FORMAT}
    with atomic(path) as scratch:
        table.to_parquet(scratch, index=False)


def read_table(path: Path) -> pd.DataFrame:
    try:
        table = pd.read_parquet(path)
        check_format(path, table.attrs.pop("format"), FORMAT)
    except (ArrowException, KeyError) as error:
        raise GalpipeError(f"{path} is damaged ({error!r}). Delete it and repeat the launch.") from error
    return table


def ranking_path(work: Path, key: str) -> Path:
    return paths.rankings(work) / f"{key}.parquet"


class Stale(NamedTuple):
    """A study that is due to be scored, and all that its results will be made from."""

    study: StudyPlan
    made_from: str  # a digest of the rest
    models: list[Path]
    data: dict[str, str]
    ranking: str | None
    trials: pd.DataFrame


@dataclass(frozen=True)
class ScoredTest:
    """A dataset that a model was scored on."""

    label: str  # the `sample` column of the study's tables
    suite: str
    set: str
    z: float
    parameters: list[str]
    own: bool  # the model trained on other simulations of this very dataset
    same_z: bool
    whole: bool  # all of its simulations, not just the test ones
    density_figure: int | None
    simulations: int
    galaxies: int
    unscored: int  # further galaxies, to which the model gave no number
    density_properties: list[str] = field(default_factory=lambda: list(DENSITY_PROPERTIES))


@dataclass(frozen=True, repr=False)
class Evaluation:
    """One study's record. It is written after the tables beside it, and vouches for them."""

    folder: Path
    made_from: str
    spec: StudySpec
    train: str  # such as SIMBA+Astrid
    z: float
    mass_cut: float
    parameter: str  # the one that the cuts and most figures are about
    synthetic: bool
    holds: str
    settings: dict[str, Any]
    provenance: dict[str, Any]
    data: dict[str, str]  # each dataset's checksum
    tests: list[ScoredTest]
    skipped: list[str]  # a sentence for each test that could not be scored in full
    ranking: str | None
    tables: list[str]
    prior: dict[str, list[float]] = field(default_factory=dict)  # each parameter's least and greatest value
    _read: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.folder.name

    def __repr__(self) -> str:
        return f"The study {self.name}, tested on {', '.join(test.label for test in self.tests)}.\n{self.holds}"

    @staticmethod
    def folder_of(work: Path, name: str) -> Path:
        return paths.study_results(work, name)

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = read_json(folder / "study.json", STUDY_FORMAT)
        spec, tests = StudySpec.parse(record.pop("spec"), folder), [ScoredTest(**test) for test in record.pop("tests")]
        return cls(folder, spec=spec, tests=tests, **record)

    @classmethod
    def is_current(cls, folder: Path, made_from: str) -> bool:
        if not (folder / "study.json").exists():
            return False
        record = read_json(folder / "study.json", STUDY_FORMAT)
        return record["made_from"] == made_from and all((folder / f"{t}.parquet").exists() for t in record["tables"])

    def write(self, tables: dict[str, pd.DataFrame]) -> None:
        for old in (self.folder / "study.json", *self.folder.glob("*.parquet")):
            old.unlink(missing_ok=True)
        for name, table in tables.items():
            write_table(self.folder / f"{name}.parquet", table)
        record = {
            key: value for key, value in asdict(replace(self, _read={})).items() if key not in ("folder", "_read")
        }
        write_json(self.folder / "study.json", record | {"spec": self.spec.model_dump(mode="json")}, STUDY_FORMAT)

    def table(self, name: str, test: ScoredTest | None = None) -> pd.DataFrame:
        """One of the study's tables, or its rows for one test."""
        if name not in self._read:
            self._read[name] = read_table(self.folder / f"{name}.parquet")
        table = self._read[name]
        return table if test is None else table[table["sample"] == test.label]

    def tests_in(self, name: str) -> list[ScoredTest]:
        """Those that have rows in a table, which not every study has."""
        held = set(self.table(name)["sample"].unique()) if name in self.tables else set()
        return [test for test in self.tests if test.label in held]

    def scores(self, test: ScoredTest, cut: str = ALL, parameter: str | None = None) -> pd.Series:
        rows = self.table("metrics", test).assign(simulations=test.simulations)
        return rows[(rows["cut"] == cut) & (rows["parameter"] == (parameter or self.parameter))].iloc[0]

    def prior_range(self, parameter: str) -> tuple[float, float]:
        low, high = self.prior.get(parameter) or self.table("training")[parameter].agg(["min", "max"])
        return low, high

    def prior_std(self, parameter: str) -> float:
        """Over the training galaxies: the error bar of a model that has learnt nothing else."""
        training = self.table("training")
        return float(np.sqrt(np.cov(training[parameter], aweights=training["weight"], ddof=0)))

    @property
    def ranking_table(self) -> pd.DataFrame | None:
        """None where the study asks for none, or its ranking has not finished."""
        if self.ranking and (path := ranking_path(self.folder.parents[2], self.ranking)).exists():
            return read_table(path)
        return None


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

    @classmethod
    def read(cls, work: str | PathLike[str]) -> Self:
        """The same as `Results(work)`."""
        return cls(work)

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
