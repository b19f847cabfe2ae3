"""The files under WORK/results: all that the report may read."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd
from pyarrow import ArrowException

from galpipe import paths
from galpipe.analysis.cuts import ALL
from galpipe.campaign.job import StudySpec
from galpipe.errors import GalpipeError
from galpipe.files import atomic, check_format, read_json, write_json

FORMAT = 1
DENSITY_FIGURES = (8, 9, 10, 11)
DENSITY_PROPERTIES = ("Mstar", "Mg", "Vmax", "Zstar")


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


@dataclass(frozen=True)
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
    _read: dict[str, pd.DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @staticmethod
    def folder_of(work: Path, name: str) -> Path:
        return paths.study_results(work, name)

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = read_json(folder / "study.json", FORMAT)
        spec, tests = StudySpec.parse(record.pop("spec"), folder), [ScoredTest(**test) for test in record.pop("tests")]
        return cls(folder, spec=spec, tests=tests, **record)

    @classmethod
    def is_current(cls, folder: Path, made_from: str) -> bool:
        if not (folder / "study.json").exists():
            return False
        record = read_json(folder / "study.json", FORMAT)
        return record["made_from"] == made_from and all((folder / f"{t}.parquet").exists() for t in record["tables"])

    def write(self, tables: dict[str, pd.DataFrame]) -> None:
        for old in (self.folder / "study.json", *self.folder.glob("*.parquet")):
            old.unlink(missing_ok=True)
        for name, table in tables.items():
            write_table(self.folder / f"{name}.parquet", table)
        record = {key: value for key, value in asdict(self).items() if key not in ("folder", "_read")}
        write_json(self.folder / "study.json", record | {"spec": self.spec.model_dump(mode="json")}, FORMAT)

    def table(self, name: str, test: ScoredTest | None = None) -> pd.DataFrame:
        """One of the study's tables, or its rows for one test."""
        if name not in self._read:
            self._read[name] = read_table(self.folder / f"{name}.parquet")
        table = self._read[name]
        return table if test is None else table[table["sample"] == test.label]

    def scores(self, test: ScoredTest, cut: str = ALL, parameter: str | None = None) -> pd.Series:
        rows = self.table("metrics", test)
        return rows[(rows["cut"] == cut) & (rows["parameter"] == (parameter or self.parameter))].iloc[0]


@dataclass(frozen=True)
class Results:
    """The last launch's evaluations, in the job's order."""

    work: Path
    title: str
    left_out: list[str]
    studies: list[Evaluation]

    @classmethod
    def read(cls, work: Path) -> Self:
        path = paths.results_record(work)
        if not path.exists():
            raise GalpipeError(f"{work} holds no results yet. Run `python -m galpipe.launch` first.")
        record = read_json(path, FORMAT)
        studies = [Evaluation.read(Evaluation.folder_of(work, name)) for name in record["studies"]]
        return cls(work, record["title"], record["left_out"], studies)

    def write(self) -> None:
        record = {"title": self.title, "left_out": self.left_out, "studies": [study.name for study in self.studies]}
        write_json(paths.results_record(self.work), record, FORMAT)

    def ranking(self, study: Evaluation) -> pd.DataFrame | None:
        """None where the study asks for none, or its ranking has not finished."""
        if study.ranking and (path := ranking_path(self.work, study.ranking)).exists():
            return read_table(path)
        return None
