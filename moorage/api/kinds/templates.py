"""Pod templates that an operator completes."""

from collections.abc import Mapping

from pydantic import Field

from moorage.api.pod import Container, PodSpec, PodTemplate, Resources


class PartialTemplate(PodTemplate):
    """A pod template that the operator completes."""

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
