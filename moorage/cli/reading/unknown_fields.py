"""Fields of a placement that nothing reads. A misspelt one would silently widen the placement."""

from collections.abc import Iterator
from difflib import get_close_matches

from pydantic import BaseModel

from moorage.api.selectors import Toleration


def unknown_fields(model: object, path: str) -> Iterator[str]:
    """A sentence for each unknown field in the model, at any depth."""
    if isinstance(model, list):
        for index, entry in enumerate(model):
            yield from unknown_fields(entry, f"{path}[{index}]")
    if not isinstance(model, BaseModel):
        return
    aliases = {name: field.alias or name for name, field in type(model).model_fields.items()}
    known = [*aliases.values(), *(["tolerationSeconds"] if isinstance(model, Toleration) else [])]
    for name in model.model_extra or ():
        if name not in known:
            (nearest,) = get_close_matches(name[:63], known, n=1, cutoff=0)
            yield f"{path}.{name[:63]}: unknown field, ignored; the nearest known is {nearest}"
    for name, alias in aliases.items():
        yield from unknown_fields(getattr(model, name), f"{path}.{alias}")
