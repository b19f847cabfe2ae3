"""Job files: the studies of a campaign, what each is tested on, and the figures that it feeds."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from galpipe.dataset.task import Names, Task
from galpipe.errors import GalpipeError
from galpipe.nn.recipe import KINDS_OF_RANGE, Range, Recipe, Settings, recipe_named
from galpipe.schema import Schema, read_toml
from galpipe.templates import locate

RANKING_FIGURE = 3
MAX_EXTENDS = 20


class TestSpec(Schema):
    """Galaxies to score a model on. What is left out is taken from the study."""

    suite: str | None = None
    set: str | None = None
    z: float | None = Field(None, ge=0)
    simulations: Literal["test", "all"] = "test"  # "all" is for a suite too small to train on
    adapt_on: Names = ()  # the simulations that `cross_code` adapts the model on; by default, the first


class StudySpec(Task):
    """A `[[study]]` of a job file: the options of `galpipe.train`, and how to search, test and show the model."""

    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$")
    tests: tuple[TestSpec, ...] = ()  # the study's own test simulations are always scored
    figures: tuple[Annotated[int, Field(ge=1, le=12)], ...] = (1,)
    cross_code: bool = False  # on other suites, also score the default error bars and an adapted model
    seeds: int = Field(1, ge=1, le=100)  # final models to train, for the spread over seeds
    check_mass_cut: PositiveFloat | None = None  # repeat the study with this cut
    search: dict[str, tuple[float, float]] = Field(default_factory=dict)  # a setting's least and greatest value

    @property
    def task(self) -> Task:
        return Task(**{name: getattr(self, name) for name in Task.model_fields})

    @property
    def method(self) -> Recipe:
        return recipe_named(self.recipe)

    @property
    def settings(self) -> Settings:
        """Those of the first trial, and of the final model unless the search finds better."""
        return self.method.settings(dict(self))

    @property
    def space(self) -> dict[str, Range]:
        """What the search varies. A setting that the study fixes is left alone, unless `search` has a range for it."""
        space = {name: usual for name, usual in self.method.space.items() if getattr(self, name) is None}
        for name, (low, high) in self.search.items():
            kind, log = KINDS_OF_RANGE[name]
            space[name] = Range(kind(low), kind(high), log=log and low > 0)
        return space

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        try:
            recipe_named(self.recipe)
            for name, (low, high) in self.search.items():
                if name not in KINDS_OF_RANGE:
                    raise GalpipeError(f"the search cannot vary {name!r}, only {', '.join(KINDS_OF_RANGE)}")
                if low > high:
                    raise GalpipeError(f"the range of {name} runs backwards; write [{high:g}, {low:g}]")
                for end in (low, high):
                    Task.parse({"suites": self.suites, name: end}, "search")
        except GalpipeError as error:
            raise ValueError(error) from error
        return self

    @property
    def mass_cut_check(self) -> "StudySpec | None":
        """The same study at the cut of `check_mass_cut`, scored only on its own test simulations."""
        if self.check_mass_cut is None:
            return None
        changes = {"name": f"{self.name}-cut", "mass_cut": self.check_mass_cut, "check_mass_cut": None}
        return self.model_copy(update=changes | {"tests": (), "figures": (), "seeds": 1})


class JobFile(Schema):
    title: str = "Cosmology with one galaxy"
    study: tuple[StudySpec, ...] = Field(min_length=1, max_length=1000)

    @property
    def studies(self) -> list[StudySpec]:
        """Those written out, and the checks of the mass cut that they ask for."""
        return [*self.study, *filter(None, (spec.mass_cut_check for spec in self.study))]

    @model_validator(mode="after")
    def _distinct_names(self) -> Self:
        names = [spec.name.lower() for spec in self.studies]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two studies are named {repeated[0]!r}; rename one")
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """A job file, laid over the files that it `extends`, with its `[defaults]` filled into each study."""
        content: dict[str, Any] = {}
        defaults: dict[str, Any] = {}
        try:
            for layer in reversed(_with_its_bases(path)):
                defaults |= layer.pop("defaults", {})
                content |= layer
            content["study"] = [defaults | study for study in content.get("study", [])]
            for study in content["study"]:
                for key in study.keys() & {"like", "survey"}:  # jobs run from other folders
                    study[key] = str(_beside(path, study[key]).resolve())
        except (TypeError, ValueError) as error:
            raise GalpipeError(
                f"{path}: write the defaults under [defaults], and each study under [[study]]."
            ) from error
        if not content["study"]:
            raise GalpipeError(f"{path} has no [[study]]. See the examples in jobs/, which `galpipe init` writes out.")
        return cls.parse(content, path)


def _beside(path: Path, name: str) -> Path:
    """A file that a job names: beside the job file if it is there, and else where the command is run."""
    return path.parent / name if (path.parent / name).exists() else locate(Path(name))


def _with_its_bases(path: Path) -> list[dict[str, Any]]:
    """A file's content, then that of the one that it extends, and so on: beside it, or else galpipe's own."""
    layers = [read_toml(path)]
    while "extends" in layers[-1]:
        if len(layers) > MAX_EXTENDS:
            raise GalpipeError(f"{path} extends itself, or over {MAX_EXTENDS} files in a row. Remove an `extends`.")
        name = str(layers[-1].pop("extends"))
        base = path.parent / name if (path.parent / name).exists() else locate(Path("jobs", name))
        if not base.is_file():
            raise GalpipeError(
                f"{path} extends {name}, which is not in {path.parent}. Name it relative to that folder."
            )
        layers.append(read_toml(path := base))
    return layers
