"""The pod that each cluster really gets: the workload after Karmada's override policies."""

import copy
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import jsonpatch
from jsonpointer import JsonPointer, JsonPointerException

from moorage.api.base import Json
from moorage.api.binding import Binding
from moorage.api.cluster import Cluster
from moorage.api.errors import InvalidInput
from moorage.api.policies.override import OverridePolicy, Overriders, Patch
from moorage.api.workload import Workload
from moorage.estimate.pods.shape import Demand
from moorage.place.inputs.demand import demand_as_sized, named_by, sized
from moorage.place.inputs.screen import matches

# Karmada's API server fills these in, so a patch finds them even where a file leaves them out.
_ALWAYS_OBJECTS = ("metadata", "resources")
_ALWAYS_VALUES = ("replicas", "parallelism", "completions", "schedulerName", "protocol")


@dataclass(frozen=True, slots=True)
class Overridden:
    """By cluster, and only for those where there is something to say."""

    demands: dict[str, Demand] = field(default_factory=dict)
    notes: dict[str, tuple[str, ...]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class _Rule:
    policy: str
    overriders: Overriders
    clusters: frozenset[str]


@dataclass(frozen=True, slots=True)
class _Variant:
    """The workload as some clusters get it."""

    workload: Workload
    clusters: Sequence[str]
    notes: tuple[str, ...] = ()


class Overrides:
    """A fleet's override policies. Never changes."""

    def __init__(self, policies: Iterable[OverridePolicy], clusters: Mapping[str, Cluster]) -> None:
        self.policies = [policy for policy in policies if policy.changes_pods]
        self._clusters = clusters
        self._rules: dict[str, list[_Rule]] = {}
        # By namespace and name, so that a policy for each of many workloads stays quick.
        self._index: dict[tuple[str, str], list[OverridePolicy]] = defaultdict(list)
        for policy in self.policies:
            for name in {selector.name for selector in policy.spec.resource_selectors} or {""}:
                self._index[policy.namespace, name].append(policy)

    def demands(
        self,
        binding: Binding,
        workload: Workload | None,
        clusters: Iterable[str],
        size: Callable[[Binding, Workload], Demand | None] = demand_as_sized,
    ) -> Overridden:
        """The clusters in which the binding needs something other than `demand_of` says."""
        overridden = Overridden()
        if not self.policies:
            return overridden
        subject = sized(binding, workload) or named_by(binding)
        namespace = binding.spec.resource.namespace or binding.namespace
        variants = [_Variant(subject, list(clusters))]
        # Cluster-wide policies come first, and may change the labels that the others select.
        for scope in dict.fromkeys(("", namespace)):
            variants = [v for each in variants for v in self._apply(each, scope, namespace)]
        for variant in variants:
            if variant.notes:
                overridden.notes.update(dict.fromkeys(variant.clusters, variant.notes))
            if variant.workload is not subject:
                demand = size(binding, variant.workload)
                if demand and demand != size(binding, subject):
                    overridden.demands.update(dict.fromkeys(variant.clusters, demand))
        return overridden

    def _apply(self, variant: _Variant, scope: str, namespace: str) -> list[_Variant]:
        """The less precise policies go first, then the smaller names, so that the others win."""
        workload = variant.workload
        selecting = {
            (precision, policy.metadata.name): policy
            for name in (workload.metadata.name, "")
            for policy in self._index.get((scope, name), ())
            if (precision := policy.precision(workload, namespace))
        }
        rules = [rule for rank in sorted(selecting) for rule in self._rules_of(selecting[rank])]
        if not rules:
            return [variant]
        alike: dict[tuple[_Rule, ...], list[str]] = defaultdict(list)
        for cluster in variant.clusters:
            alike[tuple(rule for rule in rules if cluster in rule.clusters)].append(cluster)
        return [_patched(variant, applying, clusters) for applying, clusters in alike.items()]

    def _rules_of(self, policy: OverridePolicy) -> list[_Rule]:
        if policy.key not in self._rules:
            self._rules[policy.key] = [
                _Rule(
                    f"{policy.kind} {policy.metadata.name}",
                    rule.overriders,
                    frozenset(
                        name
                        for name, cluster in self._clusters.items()
                        if rule.target_cluster is None or matches(rule.target_cluster, cluster)
                    ),
                )
                for rule in policy.spec.override_rules
            ]
        return self._rules[policy.key]


def _patched(variant: _Variant, rules: Sequence[_Rule], clusters: Sequence[str]) -> _Variant:
    workload, notes = variant.workload, list(variant.notes)
    for rule in rules:
        overriders = rule.overriders
        if not (workload.template or workload.components) and any(
            p.steps[0] == "spec" for p in overriders.plaintext
        ):
            notes.append(f"{rule.policy} is not applied, since the pod template is unknown")
            continue
        try:
            changed = _overridden(workload, overriders)
        except InvalidInput as error:
            notes.append(
                f"{rule.policy} cannot be applied, so the pods would not be made here: {error}"
            )
            continue
        if changed.replicas != workload.replicas:
            notes.append(f"{rule.policy} sets the number of replicas, which is not counted")
        workload = changed
    return _Variant(workload, clusters, tuple(dict.fromkeys(notes)))


def _overridden(workload: Workload, overriders: Overriders) -> Workload:
    manifest = workload.to_manifest()
    for change in overriders.labels_overrider:
        labels = manifest["metadata"].setdefault("labels", {})
        for key, value in change.value.items():
            if change.operator == "remove":
                labels.pop(key, None)
            elif change.operator == "add" or key in labels:
                labels[key] = value
    for patch in overriders.plaintext:
        try:
            _patch(manifest, patch)
        except (jsonpatch.JsonPatchException, JsonPointerException, TypeError):
            raise InvalidInput(f"there is no {patch.path} to {patch.operator}") from None
    if isinstance(metadata := manifest.get("metadata"), dict):
        metadata["name"] = workload.metadata.name  # cut from a patch of all the metadata
    return Workload.parse(manifest)


def _patch(manifest: Json, patch: Patch) -> None:
    steps = list(_as_karmada_reads(manifest, patch))
    operation = {"op": patch.operator, "path": JsonPointer.from_parts(steps).path}
    jsonpatch.apply_patch(manifest, [operation | {"value": copy.deepcopy(patch.value)}], True)


def _as_karmada_reads(manifest: Json, patch: Patch) -> Iterator[str]:
    """It allows negative indexes, and its API server fills in some fields that files leave out."""
    parent: Any = manifest
    for depth, step in enumerate(patch.steps, start=1):
        if isinstance(parent, list) and re.fullmatch(r"-[0-9]{1,9}", step):
            is_new = patch.operator == "add" and depth == len(patch.steps)
            yield (step := str(len(parent) + is_new + int(step)))
        else:
            yield step
        if isinstance(parent, dict) and step in (*_ALWAYS_OBJECTS, *_ALWAYS_VALUES):
            parent.setdefault(step, {} if step in _ALWAYS_OBJECTS else None)
        parent = JsonPointer.from_parts([step]).resolve(parent, None)
