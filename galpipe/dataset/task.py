"""What a model is asked to learn, and from which galaxies."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from galpipe.catalog.properties import PROPERTIES
from galpipe.dataset.splits import Splits
from galpipe.errors import GalpipeError
from galpipe.schema import Schema

Recipe = Literal["fast", "paper"]


def _listed(names: Any) -> Any:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]  # a list, or one text with commas
SomeNames = Annotated[Names, Field(min_length=1)]


class Task(Schema):
    suites: SomeNames
    set: str | None = None  # the suite's only ingested set, or else LH
    z: float = Field(0, ge=0)
    parameters: SomeNames = ("Omega_m",)
    given: Names = ()
    properties: SomeNames = tuple(PROPERTIES)
    recipe: Recipe = "fast"
    mass_cut: PositiveFloat | None = None  # the store's
    balance: bool = False  # weight simulations equally, rather than galaxies
    errors: dict[str, Annotated[float, Field(ge=0, le=2)]] = Field(default_factory=dict)  # in dex
    floors: dict[str, PositiveFloat] = Field(default_factory=dict)
    split: str | None = None
    split_seed: NonNegativeInt = 0
    seed: int = Field(0, ge=0, lt=2**31)
    epochs: float | None = Field(None, gt=0, le=10_000)  # the recipe's

    @property
    def splits(self) -> Splits:
        return Splits.parse(self.split, self.split_seed)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in self.properties:
            if name not in PROPERTIES:
                raise ValueError(f"unknown property {name!r}; the properties are {', '.join(PROPERTIES)}")
        for name in (*self.errors, *self.floors):
            if name not in self.properties:
                raise ValueError(f"{name!r} has an error or a floor, but is not among {', '.join(self.properties)}")
        for names in (self.suites, self.properties, self.parameters + self.given):
            if repeated := [name for name in names if names.count(name) > 1]:
                raise ValueError(f"{repeated[0]!r} is named twice; name it once")
        try:
            Splits.parse(self.split)
        except GalpipeError as error:
            raise ValueError(error) from error
        return self
