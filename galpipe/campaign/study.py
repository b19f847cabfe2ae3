"""One study of a job, matched against the store: its galaxies, its name in Optuna, and its models."""

import shutil
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from galpipe import paths
from galpipe.campaign import migration
from galpipe.campaign.job import StudySpec
from galpipe.campaign.records import owner
from galpipe.dataset.scope import Scope
from galpipe.files import atomic, fingerprint, read_json, write_json
from galpipe.store.manifest import Dataset

if TYPE_CHECKING:
    from galpipe.dataset.galaxies import TrainingData

FORMAT = 2
# A study's digest covers every field of its task, so that a new field cannot be missed, but for these.
AS_RESOLVED = {"suites", "set", "z", "mass_cut", "like", "survey"}  # what they come to in the store counts instead
FINAL_MODEL_ONLY = {"members", "systematics"}  # no trial depends on them


class Test(NamedTuple):
    dataset: Dataset
    every_split: bool = False  # rather than just its test simulations
    adapt_on: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class StudyPlan:
    work: Path
    spec: StudySpec
    scope: Scope
    tests: list[Test]
    recorded_key: str | None = None  # where the last launch named its studies in another way

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def datasets(self) -> tuple[Dataset, ...]:
        return self.scope.datasets

    @property
    def data(self) -> "TrainingData":
        return _training_data(self)

    @cached_property
    def key(self) -> str:
        """Optuna's name for the study. It changes with its galaxies, settings or method, so that trials never mix."""
        if earlier := self.recorded_key or migration.key_in_format_1(self.work, self.spec, self.data):
            return earlier
        return f"{self.name}-{self._digest(AS_RESOLVED | FINAL_MODEL_ONLY)}"

    @property
    def final_digest(self) -> str:
        """Of all that its models depend on, but for what the search finds."""
        return self._digest(AS_RESOLVED)

    def _digest(self, left_out: set[str]) -> str:
        spec, scope = self.spec, self.scope
        asked = spec.task.model_dump(exclude=left_out, exclude_defaults=True)
        method = spec.method.version, vars(spec.method.defaults), spec.space
        galaxies = [dataset.label for dataset in scope.datasets], scope.mass_cut, scope.fixed, scope.columns
        survey = scope.likeness and scope.likeness.model_dump(exclude={"source"})
        return fingerprint(owner(self.work), asked, method, galaxies, survey, self.data.fingerprint)

    @property
    def folder(self) -> Path:
        return paths.study(self.work, self.key)

    @property
    def model_paths(self) -> list[Path]:
        return [self.folder / f"model-{number}.safetensors" for number in range(self.spec.seeds)]

    def is_built(self, point: dict[str, Any]) -> bool:
        """Whether the models are there, and come from these settings. A longer search may find no better ones."""
        record = self.folder / "built.json"
        present = all(path.exists() for path in [record, *self.model_paths])
        return present and read_json(record, FORMAT) == self._built_from(point)

    def mark_built(self, point: dict[str, Any]) -> None:
        write_json(self.folder / "built.json", self._built_from(point), FORMAT)
        self.publish()

    def _built_from(self, point: dict[str, Any]) -> dict[str, Any]:
        return {"point": point, "task": self.final_digest}

    def publish(self) -> None:
        """Copy the model to the place where users look for it."""
        with atomic(paths.model(self.work, self.name)) as scratch:
            shutil.copyfile(self.model_paths[0], scratch)


@lru_cache(maxsize=1)
def _training_data(study: StudyPlan) -> "TrainingData":
    """Read once for its digest, its trials and its model, while only the latest study's stay in memory."""
    from galpipe.dataset.galaxies import TrainingData  # with pandas, which planning alone does without

    return TrainingData.read(study.scope)
