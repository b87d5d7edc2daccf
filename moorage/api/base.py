"""What all models share: field naming, common field types and readable errors."""

from collections.abc import Set
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from moorage.api.errors import InvalidInput
from moorage.api.quantity import parse_quantity

Json = dict[str, Any]
_Place = tuple[int | str, ...]

MAX_COUNT = 2**31 - 1


def _without_nulls(data: Any) -> Any:
    if isinstance(data, dict) and None in data.values():
        return {key: value for key, value in data.items() if value is not None}
    return data


def _quantity(value: Any) -> str:
    text = str(value)
    parse_quantity(text)
    return text


def _timestamp(text: str) -> str:
    if datetime.fromisoformat(text).tzinfo is None:
        raise ValueError(f"{text!r} has no time zone; write it like 2026-01-02T15:04:05Z")
    return text


Count = Annotated[int, Field(strict=True, ge=0, le=MAX_COUNT)]
Name = Annotated[str, Field(min_length=1, max_length=512)]
Labels = Annotated[dict[str, str], BeforeValidator(_without_nulls)]
# Quantities and times keep their text, so that an object goes out as it came in.
Quantity = Annotated[str, BeforeValidator(_quantity)]
Quantities = Annotated[dict[str, Quantity], BeforeValidator(_without_nulls)]
Timestamp = Annotated[str, AfterValidator(_timestamp)]


def to_seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def to_timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class View(BaseModel):
    """An object of which only the declared fields are kept. `null` reads as absent."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return _without_nulls(data)

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate `data`, or raise `InvalidInput` naming the object and its bad fields."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidInput(f"{describe(data)}: {_problems(error)}") from None

    @classmethod
    def parse_field(cls, data: Any, field: str) -> Self:
        """As `parse`, for what an object has at `field`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InvalidInput(_problems(error, field)) from None

    def to_dict(self) -> Json:
        """The object under its API field names, with only the fields that were given."""
        return self.model_dump(mode="json", exclude_unset=True, exclude_none=True)


class Model(View):
    """An object whose other fields survive a round trip."""

    model_config = ConfigDict(extra="allow")


class Reported(View):
    """An object from a member, whose Kubernetes may be newer than Moorage.

    A taint, toleration or other entry with a value that Moorage has never heard of is left out.
    One that is nearly a known value is a slip in a written file, and is refused.
    """

    @classmethod
    def parse(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            newer = {_entry_at(each["loc"]) for each in error.errors() if _is_newer(each)}
        return super().parse(_without(data, newer, ()))


def _is_newer(error: ErrorDetails) -> bool:
    if error["type"] != "literal_error" or not isinstance(error["input"], str):
        return False
    known = error["ctx"]["expected"].lower().split("'")
    return not get_close_matches(error["input"][:63].lower(), known, cutoff=0.9)


def _entry_at(place: _Place) -> _Place:
    """The innermost entry of a list that holds the field, or else the field."""
    indexes = [depth for depth, step in enumerate(place, start=1) if isinstance(step, int)]
    return place[: max(indexes, default=len(place))]


def _without(data: Any, places: Set[_Place], here: _Place) -> Any:
    if not isinstance(data, dict | list) or all(place[: len(here)] != here for place in places):
        return data
    children = data.items() if isinstance(data, dict) else enumerate(data)
    kept = {k: _without(v, places, (*here, k)) for k, v in children if (*here, k) not in places}
    return kept if isinstance(data, dict) else list(kept.values())


def describe(data: Any) -> str:
    """Name an object that may not be valid, as in `ResourceBinding shop/web`."""
    if not isinstance(data, dict):
        return "object"
    metadata = data.get("metadata")
    parts = [metadata.get("namespace"), metadata.get("name")] if isinstance(metadata, dict) else []
    name = "/".join(str(part)[:253] for part in parts if part)
    return f"{str(data.get('kind') or 'object')[:63]} {name}".rstrip()


def _problems(error: ValidationError, field: str = "") -> str:
    problems = []
    for detail in error.errors(include_url=False)[:5]:
        path = field + "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in detail["loc"])
        message = detail["msg"].removeprefix("Value error, ")
        if detail["type"] == "model_type":
            message = "Input should be an object"
        elif detail["type"] == "literal_error" and isinstance(detail["input"], str):
            message += f", not {detail['input'][:60]!r}"
        elif detail["type"] == "string_type" and isinstance(detail["input"], int | float):
            message += "; put quotes around a number, or a word such as no or true"
        problems.append(f"{path.removeprefix('.')}: {message}" if path else message)
    return "; ".join(problems)
