"""Fields that nothing reads. A misspelt one would silently widen a placement or shrink a pod."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from pydantic import BaseModel

from moorage.api.base import Json
from moorage.api.binding import BindingSpec
from moorage.api.kinds.fields import below
from moorage.api.policies.override import Overriders, OverrideRule, OverrideSpec, Patch
from moorage.api.policies.placement import ClusterAffinity
from moorage.api.policies.propagation import PolicySpec, ResourceSelector
from moorage.api.selectors import Toleration
from moorage.api.workload import every_kinds_fields

# Karmada's, with no part in a decision.
_OTHER_POLICY_FIELDS = (
    "activationPreference",
    "association",
    "conflictResolution",
    "dependentOverrides",
    "failover",
    "preemption",
    "preserveResourcesOnDeletion",
    "propagateDeps",
    "suspension",
)
_OTHER_OVERRIDERS = [f"{w}Overrider" for w in ("annotations", "args", "command", "field", "image")]


def unknown_fields(model: object, path: str) -> Iterator[str]:
    """A sentence for each unknown field in the model, at any depth."""
    if isinstance(model, list):
        for index, entry in enumerate(model):
            yield from unknown_fields(entry, f"{path}[{index}]")
    if not isinstance(model, BaseModel):
        return
    others = ["tolerationSeconds"] if isinstance(model, Toleration) else []
    yield from _unknown(model.model_extra or (), type(model), path, others)
    for name, field in type(model).model_fields.items():
        yield from unknown_fields(getattr(model, name), f"{path}.{field.alias or name}")


def unknown_binding_fields(spec: BindingSpec) -> Iterator[str]:
    """The same for what says where a binding may go, and how large it is."""
    yield from unknown_fields(spec.placement, "spec.placement")
    yield from unknown_fields(spec.replica_requirements, "spec.replicaRequirements")
    yield from unknown_fields(spec.components, "spec.components")


def unknown_policy_fields(spec: Json) -> Iterator[str]:
    """The same for a valid policy's spec as it was written, outside its placement."""
    yield from _unknown(spec, PolicySpec, "spec", _OTHER_POLICY_FIELDS)
    yield from _unknown_in_selectors(spec)


def unknown_override_fields(spec: Json) -> Iterator[str]:
    """The same for a valid override policy's spec as it was written."""
    yield from _unknown_in_selectors(spec)
    rules = {f"spec.overrideRules[{i}]": r for i, r in enumerate(spec.get("overrideRules") or ())}
    for path, rule in {"spec": spec, **rules}.items():
        yield from _unknown(rule, OverrideSpec if rule is spec else OverrideRule, path)
        yield from _unknown(
            rule.get("targetCluster") or (), ClusterAffinity, f"{path}.targetCluster"
        )
        yield from _unknown(
            rule.get("overriders") or (), Overriders, f"{path}.overriders", _OTHER_OVERRIDERS
        )
        for index, patch in enumerate((rule.get("overriders") or {}).get("plaintext") or ()):
            if nearest := _misspelt(Patch.parse(patch).steps):
                field = f"{path}.overriders.plaintext[{index}].path"
                yield f"{field}: {patch['path']} matches nothing that is counted; is it {nearest}?"


def _misspelt(steps: list[str]) -> str | None:
    """The field that a path only just misses, if it does."""
    trees = every_kinds_fields()
    for step in steps:
        known = {name for tree in trees for name in tree}
        if not (trees := below(trees, step)):
            return next(iter(get_close_matches(step, known, n=1, cutoff=0.88)), None)
    return None


def _unknown_in_selectors(spec: Json) -> Iterator[str]:
    for index, selector in enumerate(spec.get("resourceSelectors") or ()):
        yield from _unknown(selector, ResourceSelector, f"spec.resourceSelectors[{index}]")


def _unknown(
    given: Iterable[object], model: type[BaseModel], path: str, others: Iterable[str] = ()
) -> Iterator[str]:
    known = [*(field.alias or name for name, field in model.model_fields.items()), *others]
    for name in (str(name)[:63] for name in given if name not in known):
        (nearest,) = get_close_matches(name, known, n=1, cutoff=0)
        yield f"{path}.{name}: unknown field, ignored; the nearest known is {nearest}"
