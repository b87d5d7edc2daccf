"""What Spark and Flink have in common: sizes in the JVM's units, and one main container."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from moorage.api.base import MAX_COUNT, View
from moorage.api.pod import Container, PodSpec, Resources, TemplateMeta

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


class PartialTemplate(View):
    """A pod template that the operator completes."""

    metadata: TemplateMeta = Field(default_factory=TemplateMeta)
    spec: PodSpec = Field(default_factory=PodSpec)


def with_main(
    spec: PodSpec, name: str, requests: Mapping[str, str], limits: Mapping[str, str]
) -> list[Container]:
    """The pod's containers, led by the main one with these resources over its own."""
    main = next((each for each in spec.containers if each.name == name), Container(name=name))
    own = main.resources
    resources = Resources.parse_field(
        {"requests": {**own.requests, **requests}, "limits": {**own.limits, **limits}}, name
    )
    others = [each for each in spec.containers if each is not main]
    return [main.model_copy(update={"resources": resources}), *others]
