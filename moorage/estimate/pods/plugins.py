"""Steps of admission that depend on a member's namespaces and on how its API server is set up."""

import orjson

from moorage.api.cluster import Cluster
from moorage.api.member_settings import TOLERATES_EXTENDED, is_on
from moorage.api.quantity import is_extended
from moorage.api.selectors import Toleration
from moorage.estimate.facts import NAMESPACE_GATE
from moorage.estimate.limit import Limit
from moorage.estimate.pods.policies import Draft, Policies, Step
from moorage.estimate.pods.size import pod_requests

PLUGINS = "plugins"
"""The fact that lists the optional plugins that a `Cluster` says its API server runs."""

_NODE_SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


def plugins_fact(cluster: Cluster) -> bytes | None:
    runs_it = is_on(cluster.metadata.annotations, TOLERATES_EXTENDED)
    return b'["ExtendedResourceToleration"]' if runs_it else None


def _namespace(draft: Draft, policies: Policies) -> Limit | None:
    """The selector counts wherever it is present, though only PodNodeSelector enforces it."""
    for key, fact in policies.facts.items():
        if key.startswith(NAMESPACE_GATE):
            name, gate = key.removeprefix(NAMESPACE_GATE), orjson.loads(fact)
            if gate.get("terminating"):
                return Limit("Namespace", name, f"namespace {name} is being deleted")
            if problem := _select(draft, gate.get("nodeSelector", "")):
                return Limit("Namespace", name, f"{_NODE_SELECTOR} of namespace {name} {problem}")
    return None


def _select(draft: Draft, text: str) -> str | None:
    selector = dict(draft.spec.node_selector)
    for term in text.split(",") if text else ():
        if term.count("=") != 1:
            return "is not like pool=web,os=linux, so every pod is refused"
        key, value = (side.strip() for side in term.split("="))
        if (wanted := selector.setdefault(key, value)) != value:
            return f"has {key}={value}, but the pod selects {key}={wanted}"
    draft.spec = draft.spec.model_copy(update={"node_selector": selector})
    return None


def _extended_resources(draft: Draft, policies: Policies) -> None:
    if PLUGINS not in policies.facts:
        return
    if names := sorted(filter(is_extended, pod_requests(draft.spec))):
        added = [Toleration(key=name, operator="Exists", effect="NoSchedule") for name in names]
        draft.spec = draft.spec.model_copy(update={"tolerations": draft.spec.tolerations + added})
        draft.notes.append(f"ExtendedResourceToleration lets it tolerate {', '.join(names)}")


NAMESPACE = Step(_namespace, (NAMESPACE_GATE,))
EXTENDED_RESOURCES = Step(_extended_resources, (PLUGINS,))
