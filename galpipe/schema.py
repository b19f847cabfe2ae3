"""Settings that users write, and errors that say which keys and values would do."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from galpipe.errors import GalpipeError

MAX_BYTES = 1_000_000


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        if isinstance(values, dict) and (unknown := [key for key in values if key not in valid]):
            raise ValueError(f"unknown key {unknown[0]!r}; the valid keys are {', '.join(valid)}")
        return values

    @classmethod
    def parse(cls, values: dict[str, Any], source: Path | str) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            where = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in first["loc"])
            cause = first["msg"].removeprefix("Value error, ")
            raise GalpipeError(": ".join(filter(None, [str(source), where, cause]))) from error


def read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_BYTES:
        raise GalpipeError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a TOML file. Is it the right file?")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise GalpipeError(f"{path} is not valid TOML ({error}). Fix that, and save it as UTF-8.") from error
