"""What Spark and Flink have in common: sizes in the JVM's units, and flat settings."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from moorage.api.base import MAX_COUNT, Json, View

MIB = 2**20

_SIZE = re.compile(r"(\d{1,19})\s*(?:([kmgtp])(?:i?b?|[a-z]{3}bytes)|(b|bytes))?", re.ASCII)


def size_in_bytes(text: str, bare_unit: int) -> int:
    """Every unit is binary, so `2048m` is 2 GiB."""
    if not (match := _SIZE.fullmatch(text.strip().lower())):
        raise ValueError(f"{text[:60]!r} is not a size; write it like 512m or 2g")
    number, prefix, byte = match.groups()
    unit = 1024 ** ("kmgtp".index(prefix) + 1) if prefix else 1 if byte else bare_unit
    return int(number) * int(unit)


# Both keep numbers as text in their configuration.
Number = Annotated[int, Field(ge=0, le=MAX_COUNT)]
Factor = Annotated[float, Field(ge=0, le=MAX_COUNT)]


def checked_by(parse: Any) -> BeforeValidator:
    """For a field that keeps its text, so that it is stored as it came."""

    def check(value: Any) -> str:
        parse(str(value))
        return str(value)

    return BeforeValidator(check)


class Settings(View):
    """Dotted keys, which may be written nested. Any but those that are read may hold a secret."""

    model_config = ConfigDict(extra="allow")

    prefixes: ClassVar[tuple[str, ...]] = ()
    """Of the keys that are read besides its fields."""

    @model_validator(mode="before")
    @classmethod
    def _only_those_read(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        flat, named = dict(_flattened(data, "")), {f.alias for f in cls.model_fields.values()}
        return {k: v for k, v in flat.items() if k in named or k.startswith(cls.prefixes)}

    def under(self, prefix: str) -> dict[str, str]:
        """By the rest of their keys."""
        found = (item for item in (self.model_extra or {}).items() if item[0].startswith(prefix))
        return {key.removeprefix(prefix): _text(value) for key, value in found}


def _text(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _flattened(data: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in data.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
