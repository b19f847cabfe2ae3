"""What a model is asked to learn, from which galaxies, and with which settings."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from galpipe.dataset.selection import Condition, parse_selection
from galpipe.dataset.splits import Splits
from galpipe.errors import GalpipeError
from galpipe.options import split_commas
from galpipe.schema import Schema

REDSHIFT = "z"  # as the name of a given parameter
COSMOLOGY = ("Omega_m", "sigma_8", "Omega_b")  # the same in every suite, unlike a feedback parameter


def _listed(items: Any) -> Any:
    return split_commas(items) if isinstance(items, str) else items


def _joined(items: Any) -> Any:
    return ",".join(map(str, items)) if isinstance(items, list | tuple) else items


def _one_or_several(z: Any) -> Any:
    z = _listed(z)
    return z[0] if isinstance(z, list | tuple) and len(z) == 1 else z


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]  # a list, or one text with commas
SomeNames = Annotated[Names, Field(min_length=1)]
Redshifts = Annotated[tuple[NonNegativeFloat, ...], Field(min_length=1)]


class Task(Schema):
    """`galpipe.train` documents each field."""

    suites: SomeNames
    set: str | None = None
    z: Annotated[NonNegativeFloat | Redshifts, BeforeValidator(_one_or_several)] = 0.0
    parameters: SomeNames = ("Omega_m",)
    given: Names = ()
    properties: Names = ()  # `Scope` fills in those of the datasets
    select: Annotated[str, BeforeValidator(_joined)] = ""
    mass_cut: PositiveFloat | None = None
    errors: dict[str, Annotated[float, Field(ge=0, le=2)]] = Field(default_factory=dict)
    floors: dict[str, PositiveFloat] = Field(default_factory=dict)
    systematics: dict[str, Annotated[float, Field(ge=0, le=2)]] = Field(default_factory=dict)
    like: str | None = None  # the path of a survey's table
    survey: str | None = None  # and of the file that says how to read it
    balance: bool = False
    split: str | None = None
    split_seed: NonNegativeInt = 0

    recipe: str = "fast"
    seed: int = Field(0, ge=0, lt=2**31)
    # Settings of the network. None stands for the recipe's own, or for what a search finds.
    epochs: float | None = Field(None, gt=0, le=10_000)
    width: int | None = Field(None, ge=1, le=4096)
    depth: int | None = Field(None, ge=1, le=32)
    members: int | None = Field(None, ge=1, le=64)
    learning_rate: PositiveFloat | None = None
    weight_decay: NonNegativeFloat | None = None
    dropout: float | None = Field(None, ge=0, le=0.95)
    jitter: float | None = Field(None, ge=0, le=100)
    flexibility: float | None = Field(None, ge=0, le=1)

    @property
    def redshifts(self) -> tuple[float, ...]:
        return self.z if isinstance(self.z, tuple) else (self.z,)

    @property
    def known(self) -> tuple[str, ...]:
        """What the model is told beside the properties: the given parameters, and z if it covers several."""
        return tuple(dict.fromkeys([*self.given, *[REDSHIFT] * (len(self.redshifts) > 1)]))

    @property
    def splits(self) -> Splits:
        return Splits.parse(self.split, self.split_seed)

    @property
    def selection(self) -> tuple[Condition, ...]:
        return parse_selection(self.select)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for names in (self.suites, self.redshifts, self.properties + self.parameters + self.given):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"{repeated[0]!r} is named twice; name it once")
        if self.survey and not self.like:
            raise ValueError("survey says how to read the table that like names; give like too")
        if self.like and self.recipe == "paper":
            raise ValueError("the paper's recipe takes no gaps or limits; use like with the fast recipe")
        try:
            Splits.parse(self.split)
            parse_selection(self.select)
        except GalpipeError as error:
            raise ValueError(error) from error
        return self


def leading(parameters: Sequence[str]) -> str:
    """The parameter that cuts, rankings and most figures are about."""
    return "Omega_m" if "Omega_m" in parameters else parameters[0]
