"""Lists of the fields that may be kept of an object, as trees. Any other may hold a secret."""

from collections.abc import Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel

Fields = dict[str, "Fields"]
"""Each field with the fields kept below it. With none, it is a plain value."""

EVERY = "*"
"""Stands for every index of a list, or every key of a map."""
_PREFIXES = "*prefixes"
"""The fields below it are how the keys of further plain values start."""


def fields_of(annotation: Any) -> Fields:
    """The fields that a model, or a list or map of models, declares."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (list, dict):
        return {EVERY: fields_of(arguments[-1])}
    if origin is not None:
        return fields_of(arguments[0])  # `X | None`, or an annotated `X`
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        declared = annotation.model_fields.items()
        found = {field.alias or name: fields_of(field.annotation) for name, field in declared}
        prefixes: Fields = {prefix: {} for prefix in getattr(annotation, "prefixes", ())}
        return found | ({_PREFIXES: prefixes} if prefixes else {})
    return {}


def below(trees: Sequence[Fields], key: str) -> list[Fields]:
    """What the trees keep of one field. Empty if none keeps it."""
    found = [tree[name] for tree in trees for name in (key, EVERY) if name in tree]
    return found or [{} for tree in trees if key.startswith(tuple(tree.get(_PREFIXES, ())))]


def pruned(value: Any, trees: Sequence[Fields]) -> Any:
    """The value with only what one of the trees keeps. Lists keep their length."""
    if isinstance(value, dict):
        kept = ((key, child, below(trees, key)) for key, child in value.items())
        return {key: pruned(child, inner) for key, child, inner in kept if inner}
    if isinstance(value, list):
        inner = below(trees, EVERY)
        return [pruned(child, inner) for child in value] if inner else []
    # Text where an object belongs stays invalid, without saying what it was.
    return value if value is None or not all(trees) else ""


def graft(tree: Fields, path: Sequence[str], kept: Fields) -> None:
    """Make the tree keep the field at `path`, and `kept` below it."""
    for key in path:
        tree = tree.setdefault(key, {})
    for key, inner in kept.items():
        graft(tree, [key], inner)
