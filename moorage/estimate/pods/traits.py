"""What pods see of one another: labels, host ports and required pod affinity terms.

A *mark* is a word that describes a pod, such as `app=web` or `TCP/80`. A rule *watches* some
marks, and can only concern pods that bear one of them. That keeps searches for peers short.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.pod import PodAffinity, PodAffinityTerm, PodSpec
from moorage.api.selectors import LabelRequirement, LabelSelector
from moorage.estimate.facts import without_empty
from moorage.estimate.pods.size import is_sidecar

TEMPLATE_HASH = "pod-template-hash"
EVERY_POD = "*"
"""Watched by a selector that names no label value."""

# Any one of a selector's labels would do as its mark. These are shared by the fewest workloads.
_TELLING_LABELS = ("app.kubernetes.io/instance", "app", "app.kubernetes.io/name")
_EVERY_ADDRESS = ("", "0.0.0.0")

HostPort = tuple[str, str]
"""A protocol and port such as `TCP/80`, and the address that it is bound to."""


@dataclass(frozen=True, slots=True, eq=False)
class Traits:
    namespace: str
    labels: Mapping[str, str]
    ports: Sequence[HostPort]
    repels: Sequence[PodAffinityTerm]
    terminating: bool = False

    @staticmethod
    def of(
        namespace: str, labels: Mapping[str, str], spec: PodSpec, terminating: bool = False
    ) -> "Traits":
        rules = spec.affinity.pod_anti_affinity if spec.affinity else None
        repels = required_terms(rules, namespace, labels)
        return Traits(namespace, labels, _host_ports(spec), repels, terminating)

    @staticmethod
    def from_dict(data: Json) -> "Traits":
        return Traits(
            data["namespace"],
            dict(label.split("=", 1) for label in data.get("labels", ())),
            [(port, address) for port, address in data.get("ports", ())],
            [PodAffinityTerm.model_validate(term) for term in data.get("repels", ())],
            data.get("terminating", False),
        )

    def to_dict(self) -> Json:
        return without_empty(
            namespace=self.namespace,
            labels=_label_marks(self.labels),
            ports=self.ports,
            repels=[term.model_dump(mode="json", exclude_defaults=True) for term in self.repels],
            watches=self.watches(),
            terminating=self.terminating,
        )

    def marks(self) -> list[str]:
        return _label_marks(self.labels) + sorted({port for port, _ in self.ports})

    def watches(self) -> list[str]:
        """The marks of the pods that its anti-affinity may turn away."""
        return watched(term.label_selector for term in self.repels)

    def clashing_port(self, other: "Traits") -> str | None:
        for port, address in self.ports:
            for theirs, at in other.ports:
                if port == theirs and (address == at or not address or not at):
                    return port
        return None


def required_terms(
    rules: PodAffinity | None, namespace: str, labels: Mapping[str, str]
) -> list[PodAffinityTerm]:
    """The terms, rewritten so that they no longer refer to the pod that carries them."""
    return [
        PodAffinityTerm(
            topology_key=term.topology_key,
            label_selector=narrowed(
                term.label_selector, labels, term.match_label_keys, term.mismatch_label_keys
            ),
            namespaces=term.namespaces or ([] if term.namespace_selector else [namespace]),
            namespace_selector=term.namespace_selector,
        )
        for term in (rules.required if rules else ())
    ]


def narrowed(
    selector: LabelSelector | None,
    labels: Mapping[str, str],
    same: Sequence[str],
    different: Sequence[str] = (),
) -> LabelSelector | None:
    """The selector with `matchLabelKeys` and `mismatchLabelKeys` worked into it."""
    if selector is None:
        return None
    extra = [
        LabelRequirement(key=key, operator="In" if key in same else "NotIn", values=[labels[key]])
        for key in (*same, *different)
        if key in labels
    ]
    return LabelSelector(
        match_labels=selector.match_labels, match_expressions=selector.match_expressions + extra
    )


def watched(selectors: Iterable[LabelSelector | None]) -> list[str]:
    """Marks of which a pod bears at least one, if any of the selectors matches it."""
    marks: set[str] = set()
    for selector in filter(None, selectors):
        labels = selector.match_labels
        if key := next((key for key in _TELLING_LABELS if key in labels), None):
            marks.add(f"{key}={labels[key]}")
            continue
        named = _label_marks(labels) + [
            f"{rule.key}={value}"
            for rule in selector.match_expressions
            if rule.operator == "In"
            for value in rule.values
        ]
        marks.update(named or [EVERY_POD])
    return sorted(marks)


def _label_marks(labels: Mapping[str, str]) -> list[str]:
    return sorted(f"{key}={value}" for key, value in labels.items())


def _host_ports(spec: PodSpec) -> list[HostPort]:
    ports = set()
    for container in (*spec.containers, *filter(is_sidecar, spec.init_containers)):
        for port in container.ports:
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                address = "" if port.host_ip in _EVERY_ADDRESS else port.host_ip
                ports.add((f"{port.protocol or 'TCP'}/{number}", address))
    return sorted(ports)
