"""Object metadata, and the keys that name objects."""

from typing import Annotated

from pydantic import Field, field_validator

from moorage.api.base import Labels, Model, Name, Timestamp

DEFAULT_NAMESPACE = "default"
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"

Generation = Annotated[int, Field(strict=True, ge=0, le=2**53)]


class ObjectMeta(Model):
    name: Name
    namespace: str = ""
    uid: str = ""
    generation: Generation | None = None
    resource_version: str = ""
    creation_timestamp: Timestamp | None = None
    deletion_timestamp: Timestamp | None = None
    labels: Labels = Field(default_factory=dict)
    annotations: Labels = Field(default_factory=dict)

    @field_validator("annotations")
    @classmethod
    def _drop_last_applied(cls, annotations: dict[str, str]) -> dict[str, str]:
        # It repeats the whole manifest, secrets in `env` included.
        annotations.pop(LAST_APPLIED, None)
        return annotations


def join_key(*parts: str) -> str:
    """Join names with `/`, leaving out empty ones. No name can pass for two."""
    return "/".join(part.replace("%", "%25").replace("/", "%2F") for part in parts if part)
