"""Telling that an object runs pods whose size Moorage does not know."""

from typing import Any

from moorage.api.kinds.table import kind_of
from moorage.api.quantity import CPU, MEMORY, is_extended

_MOST_LEVELS = 100


def may_hide_pods(api_version: str, kind: str) -> bool:
    """Whether it is a custom kind that is not in the table, and is no template."""
    group = api_version.rpartition("/")[0]
    is_custom = "." in group and not group.endswith(".k8s.io")
    return is_custom and not (kind_of(api_version, kind) or kind.endswith(("Template", "Runtime")))


def shows_pods(spec: Any) -> bool:
    """Whether it has containers or resource requests, at any depth."""
    level = [spec]
    for _ in range(_MOST_LEVELS):
        maps = [each for each in level if isinstance(each, dict)]
        if any(map(_is_sized, maps)):
            return True
        lists = (each for each in level if isinstance(each, list))
        level = [child for some in (*lists, *(m.values() for m in maps)) for child in some]
        if not level:
            break
    return False


def why_unsized(api_version: str, kind: str, has_pods: bool) -> str:
    """What to tell its owner, or "" if it has a size or needs none."""
    known = kind_of(api_version, kind)
    if not (known.size == "unknown" if known else has_pods):
        return ""
    if known:
        return f"the kind {kind} has no size that can be known ahead; give its binding one"
    return f"the kind {kind} has no known size; list it in a file, and set MOORAGE_KINDS to that"


def _is_sized(fields: dict[str, Any]) -> bool:
    if isinstance(fields.get("containers"), list) or isinstance(fields.get("container"), dict):
        return True
    stated = (fields.get(side) for side in ("requests", "limits"))
    names = (str(name) for each in stated if isinstance(each, dict) for name in each)
    return any(name in (CPU, MEMORY) or is_extended(name) for name in names)
