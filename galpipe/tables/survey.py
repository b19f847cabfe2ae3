"""Survey files: how to read a table that has its own names, units and marks. Nothing in one is evaluated."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, model_validator

from galpipe.catalog.properties import known_property
from galpipe.errors import GalpipeError
from galpipe.schema import Schema, read_toml
from galpipe.templates import locate

TOP_KEYS = ("missing", "ignore", "layout")


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _marks(value: Any) -> Any:
    if not all(type(mark) in (int, float, str) for mark in _as_list(value)):
        raise ValueError('a mark is a number or a text, as in [-99, "none"]')
    return _as_list(value)


def _error(value: Any) -> Any:
    if type(value) in (int, float) and 0 <= value < float("inf"):
        return value
    if len(_as_list(value)) in (1, 2) and all(isinstance(column, str) for column in _as_list(value)):
        return _as_list(value)
    raise ValueError("give a column, a list of the two columns of unequal errors, or one number in dex")


Marks = Annotated[tuple[float | str, ...], BeforeValidator(_marks)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


class Layout(Schema):
    """A text table's rows, where its own header cannot be used."""

    columns: Names = Field(min_length=1)
    units: Names = ()
    skip: int = Field(0, ge=0, le=1_000_000)  # lines above the first row
    separator: Literal[" ", ",", ";", "|", "\t"] = " "  # a blank stands for any run of blanks and tabs
    widths: tuple[Annotated[int, Field(gt=0, le=100_000)], ...] = ()  # characters, in place of a separator

    @model_validator(mode="after")
    def _one_for_each_column(self) -> Self:
        for key, values in {"units": self.units, "widths": self.widths}.items():
            if values and len(values) != len(self.columns):
                raise ValueError(f"there are {len(values)} {key} for {len(self.columns)} columns; give one for each")
        return self


class Section(Schema):
    """Where one property is in the table, and how it was measured."""

    column: str | None = None
    unit: str | None = None
    factor: float = Field(1.0, gt=0)
    error: Annotated[float | tuple[str, ...], BeforeValidator(_error)] | None = None
    error_unit: str | None = None
    limit: str | None = None  # which rows are upper limits
    lower_limit: str | None = None
    limit_column: str | None = None  # holds the upper limit of a row that has no value
    missing: Marks = ()
    systematic: float | None = Field(None, ge=0)

    @property
    def error_columns(self) -> tuple[str, ...]:
        return self.error if isinstance(self.error, tuple) else ()


class Survey(Schema):
    """A survey file's content. The default says nothing, so that columns are found by galpipe's names.

    Example:
        >>> survey = Survey.read({"missing": [-99], "mstar": {"column": "logM", "systematic": 0.2}})
        >>> survey.section("Mstar").column, survey.systematics
        ('logM', {'Mstar': 0.2})
    """

    name: str = "The survey"  # what messages call it
    missing: Marks = ()
    ignore: Names = ()  # columns that are not what their names suggest, such as a V magnitude
    layout: Layout | None = None
    sections: dict[str, Section] = Field(default_factory=dict)  # by property

    @classmethod
    def read(cls, source: "SurveySource") -> "Survey":
        """From a file's path, or from a dict of what a file would hold."""
        if source is None or isinstance(source, Survey):
            return source or cls()
        if isinstance(source, Mapping):
            return cls._of(source, "The survey")
        path = locate(Path(source))
        if not path.is_file():
            raise GalpipeError(f"{source} is not a file. `galpipe inspect TABLE` prints a survey file to start from.")
        return cls._of(read_toml(path), str(source))

    @classmethod
    def _of(cls, content: Mapping[str, Any], name: str) -> "Survey":
        sections = {}
        for key, keys in content.items():
            if key in TOP_KEYS:
                continue
            if not isinstance(keys, Mapping):
                raise GalpipeError(
                    f"{name}: unknown key {key!r}. A survey file has {', '.join(TOP_KEYS)}, and a section for each "
                    "property, such as [Mstar]."
                )
            known = known_property(key)
            spelling = known.name if known else key
            if spelling in sections:
                raise GalpipeError(f"{name} has two sections for {spelling}. Delete one.")
            sections[spelling] = Section.parse(dict(keys), f"{name}: [{key}]")
        stated = {key: content[key] for key in TOP_KEYS if key in content}
        return cls.parse(stated | {"name": name, "sections": sections}, name)

    def section(self, name: str) -> Section:
        """An empty one, for a property that the file does not mention."""
        return next((section for key, section in self.sections.items() if key.lower() == name.lower()), _UNMENTIONED)

    @property
    def value_columns(self) -> list[str]:
        return [section.column or name for name, section in self.sections.items()]

    @property
    def number_columns(self) -> list[str]:
        """Those of values and of errors."""
        return self.value_columns + [column for section in self.sections.values() for column in section.error_columns]

    @property
    def systematics(self) -> dict[str, float]:
        return {name: each.systematic for name, each in self.sections.items() if each.systematic is not None}


_UNMENTIONED = Section.model_construct()

SurveySource: TypeAlias = str | PathLike[str] | Mapping[str, Any] | Survey | None
