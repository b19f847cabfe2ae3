"""A job matched against the store: the studies that can run, and why the others cannot."""

import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self

from galpipe import paths
from galpipe.campaign.job import JobFile, StudySpec, TestSpec
from galpipe.dataset.holdings import mass_cut, training_datasets
from galpipe.errors import GalpipeError
from galpipe.files import atomic, fingerprint, read_json, write_json
from galpipe.nn.recipe import SPACES, default_settings
from galpipe.store.manifest import Dataset, Manifest, NotIngested
from galpipe.templates import TEMPLATES

if TYPE_CHECKING:
    from galpipe.dataset.galaxies import TrainingData

FORMAT = 1


class Test(NamedTuple):
    dataset: Dataset
    simulations: Literal["test", "all"]


@dataclass(frozen=True)
class StudyPlan:
    work: Path
    spec: StudySpec
    datasets: tuple[Dataset, ...]
    tests: list[Test]

    @property
    def name(self) -> str:
        return self.spec.name

    @cached_property
    def key(self) -> str:
        """Optuna's name for the study. It changes with its galaxies or settings, so that trials never mix."""
        return self._key_of(self._read())

    def read_data(self) -> "TrainingData":
        if self._key_of(data := self._read()) != self.key:
            raise GalpipeError(f"An ingest changed the galaxies of {self.name} while it ran. Launch again.")
        return data

    def _read(self) -> "TrainingData":
        from galpipe.dataset.galaxies import TrainingData  # with pandas, which planning alone does without

        return TrainingData.read(self.work, self.spec.task)

    def _key_of(self, data: "TrainingData") -> str:
        task = self.spec.task
        asked = task.model_dump(include={"parameters", "given", "properties", "recipe", "balance", "floors", "seed"})
        settings = vars(default_settings(task)), SPACES[task.recipe]
        return f"{self.name}-{fingerprint(_owner(self.work), asked, settings, data.mass_cut, data.fingerprint)}"

    @property
    def folder(self) -> Path:
        return paths.study(self.work, self.key)

    @property
    def model_paths(self) -> list[Path]:
        return [self.folder / f"model-{number}.safetensors" for number in range(self.spec.seeds)]

    def publish(self) -> None:
        """Copy the model to the place where users look for it."""
        with atomic(paths.model(self.work, self.name)) as scratch:
            shutil.copyfile(self.model_paths[0], scratch)


@dataclass(frozen=True)
class Plan:
    work: Path
    job: JobFile
    studies: list[StudyPlan]
    left_out: list[str]

    @classmethod
    def make(cls, work: Path, job: JobFile) -> Self:
        manifest, studies, lacking = Manifest.read(work), [], dict[str, list[str]]()
        for spec in job.studies:
            try:
                datasets = training_datasets(manifest, spec.task)
            except NotIngested as cause:
                lacking.setdefault(str(cause), []).append(f"the study {spec.name}")
                continue
            except GalpipeError as error:
                raise GalpipeError(f"The job's study {spec.name}: {error}") from error
            tests: dict[str, Test] = {}
            for wanted in spec.tests:
                try:
                    tests |= {test.dataset.label: test for test in _tests(manifest, spec, datasets, wanted)}
                except NotIngested as cause:
                    lacking.setdefault(str(cause), []).append("the tests on it")
            own = [Test(dataset, "test") for dataset in datasets if dataset.label not in tests]
            studies.append(StudyPlan(work, spec, datasets, [*own, *tests.values()]))
        left_out = [f"{cause} Left out: {', '.join(dict.fromkeys(parts))}." for cause, parts in lacking.items()]
        return cls(work, job, studies, left_out)

    @classmethod
    def of_last_launch(cls, work: Path) -> Self:
        return cls.make(work, last_job(work))

    def require_studies(self) -> None:
        if self.studies:
            return
        fitting = [path for path in sorted((TEMPLATES / "jobs").glob("*.toml")) if _fits(self.work, path)]
        remedy = " or ".join(f"--job jobs/{path.name}" for path in fitting) or "a job file of your own (galpipe init)"
        raise GalpipeError("\n".join(["The job has nothing to run.", *self.left_out, f"For these data, use {remedy}."]))


def save_job(work: Path, job: JobFile, owner: str) -> None:
    """Record the job of a launch. The first launch also names the folder, among any that share a database."""
    write_json(paths.job_record(work), {"job": job.model_dump(mode="json")}, FORMAT)
    if not _owner(work):
        write_json(paths.owner(work), {"owner": owner}, FORMAT)


def last_job(work: Path) -> JobFile:
    if not (path := paths.job_record(work)).exists():
        raise GalpipeError(
            f"Nothing has been launched in {work}. Run `python -m galpipe.launch`, or name another --work."
        )
    return JobFile.parse(read_json(path, FORMAT)["job"], path)


def _owner(work: Path) -> str:
    return read_json(path, FORMAT)["owner"] if (path := paths.owner(work)).exists() else ""


def _tests(manifest: Manifest, spec: StudySpec, own: tuple[Dataset, ...], wanted: TestSpec) -> list[Test]:
    z = spec.z if wanted.z is None else wanted.z
    datasets = [
        manifest.find(suite, wanted.set or spec.set, z) for suite in ([wanted.suite] if wanted.suite else spec.suites)
    ]
    for dataset in datasets:
        if dataset.mass_cut > (cut := mass_cut(spec.task, own)):
            raise NotIngested(f"{dataset.label} is not ingested down to Mstar = {cut:.3g} Msun/h.")
    return [Test(dataset, wanted.simulations) for dataset in datasets]


def _fits(work: Path, path: Path) -> bool:
    try:
        return bool(Plan.make(work, JobFile.read(path)).studies)
    except GalpipeError:
        return False
