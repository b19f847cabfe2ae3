"""One study's results as they are stored: its record, and the tables beside it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pyarrow import ArrowException

from galpipe import paths
from galpipe.analysis.cuts import ALL
from galpipe.campaign.job import StudySpec
from galpipe.campaign.study import StudyPlan
from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format, read_json, write_json

FORMAT = 1
STUDY_FORMAT = 2  # of study.json. Format 1 lacks the fields that have defaults
DENSITY_FIGURES = (8, 9, 10, 11)
DENSITY_PROPERTIES = ("Mstar", "Mg", "Vmax", "Zstar")  # the paper's; a study that lacks some shows others
PAPERS, DEFAULT, ADAPTED = "paper", "default", "adapted"  # the three answers for another code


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

    @property
    def own_tests(self) -> list[ScoredTest]:
        return [test for test in self.tests if test.own]

    @property
    def compared_tests(self) -> list[ScoredTest]:
        """Those at the model's redshift, which the figures set side by side."""
        return [test for test in self.tests if test.same_z]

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
        record = asdict(replace(self, _read={}))
        del record["folder"], record["_read"]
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
