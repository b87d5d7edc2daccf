"""A member's facts, read into the forms that counting needs. It knows nothing of holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import orjson

from moorage.api.base import MAX_COUNT
from moorage.api.member import ResourceQuota
from moorage.api.quantity import Amounts
from moorage.estimate import facts
from moorage.estimate.facts import LOAD, NODE, OWNER
from moorage.estimate.limit import Limit
from moorage.estimate.member.nodes import IntArray, Nodes, Profile, profile_of
from moorage.estimate.member.pod_index import PodIndex
from moorage.estimate.member.summary import SUMMARY, Summary
from moorage.estimate.member.workload_pods import NOBODY, WorkloadPods, owner_of
from moorage.estimate.pods.admitted import AdmittedPod, newcomer, shared_gate, through
from moorage.estimate.pods.quota_usage import charge, hard, usage_of
from moorage.estimate.pods.traits import EVERY_POD

_NO_LOAD = b'{"free":{},"pods":{}}'


@dataclass(frozen=True, slots=True, eq=False)
class QuotaTerms:
    """A quota without its use. Quotas with equal terms share one."""

    source: ResourceQuota
    hard: Amounts

    def charge(self, pod: AdmittedPod) -> Amounts:
        return _charge(self, pod)


@dataclass(frozen=True, slots=True)
class Quota:
    terms: QuotaTerms
    free: Amounts
    ahead: Amounts
    """Use that the quota reports and that no known pod accounts for."""


@dataclass(frozen=True, slots=True)
class Layout:
    """The nodes that room is counted on. A summary stands for one, and grades for several."""

    nodes: Nodes
    free: IntArray
    """Not net of holds, and never negative."""
    summary: Summary | None = None
    """Set only where it stands in for the nodes."""

    @property
    def graded(self) -> bool:
        return self.summary is not None and bool(self.summary.grades)


class ParsedFacts:
    def __init__(self) -> None:
        self.profiles: dict[str, Profile] = {}
        self.quotas: dict[str, dict[str, Quota]] = {}
        """By namespace, then by account."""
        self.landed: dict[str, dict[str, int]] = {}
        """The pods that the last `apply` added to each node's account, by group."""
        self.rules_changed = False
        """Whether the last `apply` changed where pods may go or what they are charged."""
        self._loads: dict[str, bytes] = {}
        self.census = PodIndex(self._loads)
        self.gate = shared_gate(())
        self._owners: dict[str, bytes] = {}
        self._namespaces: dict[str, bytes] = {}
        self._policies: dict[str, bytes] = {}
        self._summary: Summary | None = None
        self._layout: Layout | None = None

    def apply(self, changes: Mapping[str, bytes | None]) -> bool:
        """Take in changed facts, and say whether room may have grown."""
        self.landed, self.rules_changed = {}, False
        policies = dict(self._policies)
        grown = False
        for key, fact in changes.items():
            grown |= self._read(key, fact)
        if policies != self._policies:
            self.gate = shared_gate(tuple(sorted(self._policies.items())))
        return grown

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            summary = None if self.profiles else self._summary
            self._layout = lay_out_summary(summary) if summary else self._lay_out_nodes()
        return self._layout

    def owner(self, key: str) -> WorkloadPods:
        fact = self._owners.get(OWNER + key)
        return NOBODY if fact is None else owner_of(fact)

    def node_free(self, account: str) -> Amounts:
        """What the node has free before holds. It is negative where the node is overcommitted."""
        free: Amounts = orjson.loads(self._loads.get(account, _NO_LOAD))["free"]
        return free

    def namespace_labels(self, name: str) -> dict[str, str]:
        labels: dict[str, str] = orjson.loads(self._namespaces.get(facts.NAMESPACE + name, b"{}"))
        return labels | {"kubernetes.io/metadata.name": name}

    def admit(self, shape_key: str) -> AdmittedPod | Limit:
        pod = through(self.gate, shape_key)
        if isinstance(pod, Limit) or not pod.revision_keys:
            return pod
        revision = tuple((key, self._revision(pod, key)) for key in pod.revision_keys)
        return newcomer(shape_key, pod.admitted, revision)

    def _revision(self, pod: AdmittedPod, key: str) -> str:
        """The hash that its controller will label the pod with.

        It cannot be computed, so running pods of the same labels and size are taken to be of the
        same revision, as they are when a workload scales up. Otherwise the revision is new.
        """
        groups = map(self.census.__getitem__, self.census.mentioning(pod.marks[:1] or [EVERY_POD]))
        revisions = [
            traits.labels[key]
            for traits in (group.traits for group in groups if group.size == pod.size)
            if key in traits.labels
            and not traits.terminating
            and traits.namespace == pod.traits.namespace
            and pod.traits.labels.items() <= traits.labels.items()
        ]
        return min(revisions, default="(new)")

    def _read(self, key: str, fact: bytes | None) -> bool:
        if key.startswith(LOAD):
            return self._read_load(key, fact)
        if key.startswith(OWNER):
            _store(self._owners, key, fact and _shared(fact))
            return False
        if key.startswith((facts.GROUP, facts.REPELLING)):
            # The first pod of its kind may be the one that another's affinity waits for.
            first = fact is not None and key not in self.census and b'"labels":' in fact
            self.census.set_group(key, fact)
            return first
        if key.startswith(NODE):
            return self._read_node(key.removeprefix(NODE), fact)
        if key.startswith(facts.QUOTA):
            return self._read_quota(key, fact)
        if key == SUMMARY:
            return self._read_summary(fact)
        kept = self._namespaces if key.startswith(facts.NAMESPACE) else self._policies
        changed = _store(kept, key, fact) != fact
        self.rules_changed |= changed
        return changed

    def _read_node(self, name: str, fact: bytes | None) -> bool:
        old = self.profiles.pop(name, None)
        if fact is not None:
            self.profiles[name] = profile_of(fact)
        if self.profiles.get(name) is old:
            return False
        # Even a node that goes can lift the floor of a topology spread.
        self._layout, self.rules_changed = None, True
        return True

    def _read_load(self, account: str, fact: bytes | None) -> bool:
        old_fact = _store(self._loads, account, fact)
        if old_fact == fact:
            return False
        old, new = orjson.loads(old_fact or _NO_LOAD), orjson.loads(fact or _NO_LOAD)
        before, after = old["pods"], new["pods"]
        self.census.move(account, before, after)
        if self._layout and (column := self._layout.nodes.columns.get(account)) is not None:
            self._layout.free[:, column] = usable(self._layout.nodes.matrix([new["free"]]))[:, 0]
        if old_fact is not None:
            self.landed[account] = {g: n for g, n in facts.less(after, before).items() if n > 0}
        return _exceeds(before, after) or _exceeds(new["free"], old["free"])

    def _read_quota(self, account: str, fact: bytes | None) -> bool:
        namespace = account.split("/")[1]
        quotas = self.quotas.pop(namespace, {})
        old = quotas.pop(account, None)
        if fact is not None:
            data = orjson.loads(fact)
            quotas[account] = Quota(
                _terms(facts.encode(data["quota"])), data["free"], data["ahead"]
            )
        if quotas:
            self.quotas[namespace] = dict(sorted(quotas.items()))
        new = quotas.get(account)
        if old is None or new is None or old.terms is not new.terms:
            self.rules_changed = True
            return old is not None
        # A pod that is charged before it is seen counts twice meanwhile: once more by its hold.
        caught_up = _exceeds(old.ahead, new.ahead)
        return caught_up or _exceeds(new.free, old.free)

    def _read_summary(self, fact: bytes | None) -> bool:
        old, new = self._summary, Summary.from_fact(fact) if fact else None
        self._summary = new
        if self.profiles or new == old:
            return False
        self._layout, self.rules_changed = None, True
        if old is None or new is None:
            return new is not None
        return old.grades != new.grades or _exceeds(new.spare, old.spare)

    def _lay_out_nodes(self) -> Layout:
        names = sorted(self.profiles)
        nodes = Nodes(names, [LOAD + name for name in names], [self.profiles[n] for n in names])
        return Layout(nodes, usable(nodes.matrix([self.node_free(a) for a in nodes.accounts])))


def lay_out_summary(summary: Summary) -> Layout:
    if not summary.grades:
        nodes = Nodes([""], [SUMMARY], [Profile(summary.allocatable, {})])
        return Layout(nodes, usable(nodes.matrix([summary.free])), summary)
    profiles = [p for size, count in summary.grades for p in [Profile(size, {})] * count]
    nodes = Nodes([""] * len(profiles), [], profiles)
    return Layout(nodes, nodes.allocatable, summary)


def usable(free: IntArray) -> IntArray:
    matrix: IntArray = np.maximum(free, 0)
    # Pod slots bound every count, so with this no sum of counts can overflow.
    np.minimum(matrix[0], MAX_COUNT, out=matrix[0])
    return matrix


def _store(kept: dict[str, bytes], key: str, fact: bytes | None) -> bytes | None:
    """Set or remove a fact, and return what it was."""
    old = kept.pop(key, None)
    if fact is not None:
        kept[key] = fact
    return old


def _exceeds(left: Mapping[str, int], right: Mapping[str, int]) -> bool:
    return any(value > right.get(key, 0) for key, value in left.items())


@lru_cache(maxsize=4096)
def _shared(fact: bytes) -> bytes:
    """One copy of a fact that many owners have."""
    return fact


@lru_cache(maxsize=4096)
def _terms(text: bytes) -> QuotaTerms:
    source = ResourceQuota.model_validate_json(text)
    return QuotaTerms(source, hard(source))


@lru_cache(maxsize=16384)
def _charge(terms: QuotaTerms, pod: AdmittedPod) -> Amounts:
    return charge(usage_of(pod.admitted), terms.source)
