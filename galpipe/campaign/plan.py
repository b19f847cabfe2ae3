"""A job matched against the store: the studies that can run, and why the others cannot."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from galpipe.campaign import migration
from galpipe.campaign.job import JobFile, TestSpec
from galpipe.campaign.records import last_job
from galpipe.campaign.study import StudyPlan, Test
from galpipe.catalog.layout import name_key
from galpipe.dataset.scope import Scope
from galpipe.errors import GalpipeError
from galpipe.store.manifest import Manifest, NotIngested
from galpipe.templates import TEMPLATES


@dataclass(frozen=True)
class Plan:
    work: Path
    job: JobFile
    studies: list[StudyPlan]
    left_out: list[str]

    @classmethod
    def make(cls, work: Path, job: JobFile) -> Self:
        manifest, studies = Manifest.read(work), []
        lacking: dict[str, list[str]] = defaultdict(list)  # what each missing dataset rules out
        for spec in job.studies:
            try:
                scope = Scope.of(manifest, spec.task)
                tests = _all_tests(scope, spec.tests, lacking)
            except NotIngested as cause:
                lacking[str(cause)].append(f"the study {spec.name}")
            except GalpipeError as error:
                raise GalpipeError(f"The job's study {spec.name}: {error}") from error
            else:
                studies.append(StudyPlan(work, spec.model_copy(update=dict(scope.task)), scope, tests))
        left_out = [f"{cause} Left out: {', '.join(dict.fromkeys(parts))}." for cause, parts in lacking.items()]
        return cls(work, job, studies, left_out)

    @classmethod
    def of_last_launch(cls, work: Path) -> Self:
        plan, keys = cls.make(work, last_job(work)), migration.keys_of_last_launch(work)
        return replace(plan, studies=[replace(study, recorded_key=keys.get(study.name)) for study in plan.studies])

    def require_studies(self) -> None:
        if self.studies:
            return
        fitting = [path for path in sorted((TEMPLATES / "jobs").glob("*.toml")) if _fits(self.work, path)]
        remedy = " or ".join(f"--job jobs/{path.name}" for path in fitting) or "a job file of your own (galpipe init)"
        raise GalpipeError("\n".join(["The job has nothing to run.", *self.left_out, f"For these data, use {remedy}."]))


def _all_tests(scope: Scope, listed: tuple[TestSpec, ...], lacking: dict[str, list[str]]) -> list[Test]:
    """The study's own test simulations, unless the job lists them, and then the job's tests."""
    tests: dict[str, Test] = {}
    for wanted in listed:
        try:
            tests |= {test.dataset.label: test for test in _tests(scope, wanted)}
        except NotIngested as cause:
            lacking[str(cause)].append("the tests on it")
    own = [Test(dataset) for dataset in scope.datasets if dataset.label not in tests]
    return [*own, *tests.values()]


def _tests(scope: Scope, wanted: TestSpec) -> list[Test]:
    task = scope.task
    suites = [wanted.suite] if wanted.suite else task.suites
    redshifts = task.redshifts if wanted.z is None else [wanted.z]
    tests = []
    for suite in suites:
        set = wanted.set or _set_to_test(scope, suite)
        for z in redshifts:
            dataset = scope.manifest.find(suite, set, z)
            scope.require_galaxies(dataset)
            names = list(map(dataset.name, dataset.counts))
            if unknown := [name for name in wanted.adapt_on if name not in names]:
                raise GalpipeError(
                    f"adapt_on names {unknown[0]!r}, but the simulations of {dataset.label} are "
                    f"{', '.join(names[:5])}{' and so on' if names[5:] else ''}."
                )
            tests.append(Test(dataset, wanted.simulations == "all", wanted.adapt_on))
    return tests


def _set_to_test(scope: Scope, suite: str) -> str | None:
    """The study's set, unless that suite has just one: a table of another code seldom has a set of that name."""
    held = {dataset.set for dataset in scope.manifest.datasets if name_key(dataset.suite) == name_key(suite)}
    return None if len(held) == 1 else scope.task.set


def _fits(work: Path, path: Path) -> bool:
    try:
        return bool(Plan.make(work, JobFile.read(path)).studies)
    except GalpipeError:
        return False
