"""Job files: the studies of a campaign, what each is tested on, and the figures that it feeds."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from galpipe.dataset.task import Task
from galpipe.errors import GalpipeError
from galpipe.schema import Schema, read_toml

RANKING_FIGURE = 3


class TestSpec(Schema):
    """Galaxies to score a model on. What is left out is taken from the study."""

    suite: str | None = None
    set: str | None = None
    z: float | None = Field(None, ge=0)
    simulations: Literal["test", "all"] = "test"  # "all" is for a suite too small to train on


class StudySpec(Task):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.+-]{0,63}$")
    tests: tuple[TestSpec, ...] = ()  # the study's own test simulations are always scored
    figures: tuple[Annotated[int, Field(ge=1, le=12)], ...] = (1,)
    seeds: int = Field(1, ge=1, le=100)  # final models to train, for the spread over seeds
    check_mass_cut: PositiveFloat | None = None  # repeat the study with this cut

    @property
    def task(self) -> Task:
        return Task(**{name: getattr(self, name) for name in Task.model_fields})

    @property
    def mass_cut_check(self) -> "StudySpec | None":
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
        """A job file, laid over the file that it `extends`, with its `[defaults]` filled into each study."""
        content = read_toml(path)
        base: dict[str, Any] = read_toml(path.parent / str(content.pop("extends"))) if "extends" in content else {}
        try:
            defaults = base.pop("defaults", {}) | content.pop("defaults", {})
            content = base | content
            content["study"] = [defaults | study for study in content.get("study", [])]
        except TypeError as error:
            raise GalpipeError(
                f"{path}: write the defaults under [defaults], and each study under [[study]]."
            ) from error
        if not content["study"]:
            raise GalpipeError(f"{path} has no [[study]]. See the examples in jobs/, which `galpipe init` writes out.")
        return cls.parse(content, path)
