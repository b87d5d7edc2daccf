"""A member's facts, read into the forms that counting needs. It knows nothing of holds."""

from collections.abc import Hashable, KeysView, Mapping, MutableMapping
from functools import lru_cache
from typing import Any

import orjson
from cachetools import FIFOCache

from moorage.api.quantity import Amounts
from moorage.estimate import facts
from moorage.estimate.facts import LOAD, NODE, OWNER, exceeds
from moorage.estimate.limit import Limit
from moorage.estimate.member.nodes import Nodes, Profile, profile_of
from moorage.estimate.member.own_pods import learnt
from moorage.estimate.member.pod_index import PodIndex
from moorage.estimate.member.quotas import Quota
from moorage.estimate.member.sources import Source, source_of, usable
from moorage.estimate.member.summary import SUMMARY, Summary
from moorage.estimate.member.workload_pods import NOBODY, WorkloadPods, owner_of
from moorage.estimate.pods.admission import POLICY_FACTS
from moorage.estimate.pods.admitted import AdmittedPod, admit_pod
from moorage.estimate.pods.policies import Policies
from moorage.estimate.pods.shape import Shape

_NO_LOAD = b'{"free":{},"pods":{}}'
_MOST_MEMOS = 4096

_shared_policies = lru_cache(maxsize=4096)(Policies)


class ParsedFacts:
    def __init__(self) -> None:
        self.profiles: dict[str, Profile] = {}
        self.summary: Summary | None = None
        self.quotas: dict[str, dict[str, Quota]] = {}
        """By namespace, then by account."""
        self.landed: dict[str, dict[str, int]] = {}
        """The pods that the last `apply` added to each node's account, by group."""
        self.rules_changed = False
        """Whether the last `apply` changed where pods may go or what they are charged."""
        self.likenesses: dict[str, object] = {}
        """What `room.lone` has worked out for each namespace from its policies and quotas."""
        self._loads: dict[str, bytes] = {}
        self.pods = PodIndex(self._loads)
        self._quotas: dict[str, Quota] = {}
        self._owners: dict[str, bytes] = {}
        self._containers: dict[str, bytes] = {}
        self._succeeded: dict[str, bytes] = {}
        self._kinds: dict[str, dict[str, bytes]] = {}
        self._memos: dict[tuple[str, ...], MutableMapping[Hashable, Any]] = {}
        self._policy_facts: dict[str, dict[str, bytes]] = {}
        self._policies: dict[str, Policies] = {}
        self._on_nodes: Source | None = None
        self._on_summary: Source | None = None

    def apply(self, changes: Mapping[str, bytes | None]) -> bool:
        """Take in changed facts, and say whether room on the nodes or quotas may have grown."""
        self.landed, self.rules_changed = {}, False
        grown = [self._read(key, fact) for key, fact in changes.items()]
        if self.rules_changed or len(self.likenesses) > _MOST_MEMOS:
            self.likenesses = {}
        return any(grown)

    def source(self, stale: bool = False) -> Source:
        """The nodes, unless they are unknown or `stale` and there is a summary."""
        if self.summary and (stale or not self.profiles):
            self._on_summary = self._on_summary or source_of(self.summary)
            return self._on_summary
        if self._on_nodes is None:
            names = sorted(self.profiles)
            nodes = Nodes(names, [LOAD + n for n in names], [self.profiles[n] for n in names])
            loads = [orjson.loads(self._loads.get(a, _NO_LOAD)) for a in nodes.accounts]
            free, staying = ([load.get(part, {}) for load in loads] for part in ("free", "staying"))
            self._on_nodes = Source(nodes, nodes.matrix(free))
            self._on_nodes.staying = nodes.matrix(staying)
        return self._on_nodes

    @property
    def complete(self) -> bool:
        """Whether every kind was listed, so that a kind with no objects really has none."""
        return facts.COMPLETE in self.of_kind(facts.COMPLETE)

    def of_kind(self, prefix: str) -> Mapping[str, bytes]:
        """The facts, by key, of a kind that is not parsed here, such as one that a rule reads."""
        return self._kinds.get(prefix, {})

    def get(self, key: str) -> Any:
        """One such fact, parsed, or `None`."""
        fact = self.of_kind(_kind(key)).get(key)
        return None if fact is None else orjson.loads(fact)

    def memo(self, prefixes: tuple[str, ...]) -> MutableMapping[Hashable, Any]:
        """A cache that is emptied when a node changes, or a fact of one of these kinds."""
        if prefixes not in self._memos:
            self._memos[prefixes] = FIFOCache(_MOST_MEMOS)
        return self._memos[prefixes]

    def free(self, account: str) -> Amounts:
        """What the account has free before holds. It is negative where it is overcommitted."""
        if quota := self._quotas.get(account):
            return quota.free
        if account == SUMMARY:
            return self.summary.free if self.summary else {}
        fact = self._loads.get(account) or self.of_kind(_kind(account)).get(account, _NO_LOAD)
        free: Amounts = orjson.loads(fact)["free"]
        return free

    def created(self, account: str) -> int | None:
        """When a node was."""
        created: int | None = orjson.loads(self._loads.get(account, _NO_LOAD)).get("created")
        return created

    def owner(self, key: str) -> WorkloadPods:
        fact = self._owners.get(key)
        return NOBODY if fact is None else owner_of(fact)

    def succeeded(self, owner: str) -> list[tuple[Amounts, int]]:
        """Each size of its pods that have run to their end, with their number."""
        found: list[tuple[Amounts, int]] = orjson.loads(self._succeeded.get(owner, b"[]"))
        return found

    def owners(self) -> KeysView[str]:
        return self._owners.keys()

    def namespace_labels(self, name: str) -> dict[str, str]:
        labels: dict[str, str] = self.get(facts.NAMESPACE + name) or {}
        return labels | {"kubernetes.io/metadata.name": name}

    def policies(self, namespace: str) -> Policies:
        if namespace not in self._policy_facts:
            namespace = ""
        if namespace not in self._policies:
            stored = self._policy_facts.get("", {}) | self._policy_facts.get(namespace, {})
            self._policies[namespace] = _shared_policies(tuple(sorted(stored.items())))
        return self._policies[namespace]

    def admit(self, shape_key: str) -> AdmittedPod | Limit:
        """The pod before rules add to its size. `rules.table.admit` gives it whole."""
        pod = admit_pod(self.policies(Shape.from_key(shape_key).namespace), shape_key)
        return pod if isinstance(pod, Limit) else learnt(pod, self.pods, self._containers)

    def _read(self, key: str, fact: bytes | None) -> bool:
        if key.startswith(LOAD):
            return self._read_load(key, fact)
        if key.startswith((OWNER, facts.CONTAINERS)):
            kept = self._owners if key.startswith(OWNER) else self._containers
            _store(kept, key.partition("/")[2], fact and _shared(fact))
            return False
        if key.startswith(facts.SUCCEEDED):
            _store(self._succeeded, key.removeprefix(facts.SUCCEEDED), fact and _shared(fact))
            return False
        if key.startswith((facts.GROUP, facts.REPELLING)):
            # The first pod of its kind may be the one that another's affinity waits for.
            first = fact is not None and key not in self.pods and b'"labels":' in fact
            self.pods.set_group(key, fact)
            return first
        if key.startswith(NODE):
            return self._read_node(key.removeprefix(NODE), fact)
        if key.startswith(facts.QUOTA):
            return self._read_quota(key, fact)
        if key == SUMMARY:
            self.summary, self._on_summary = Summary.from_fact(fact) if fact else None, None
            self.rules_changed |= not self.profiles
            return False
        return self._read_other(key, fact)

    def _read_node(self, name: str, fact: bytes | None) -> bool:
        old = self.profiles.pop(name, None)
        if fact is not None:
            self.profiles[name] = profile_of(fact)
        if self.profiles.get(name) is old:
            return False
        # Even a node that goes can lift the floor of a topology spread.
        self._on_nodes, self._memos, self.rules_changed = None, {}, True
        return True

    def _read_load(self, account: str, fact: bytes | None) -> bool:
        old_fact = _store(self._loads, account, fact)
        if old_fact == fact:
            return False
        old, new = orjson.loads(old_fact or _NO_LOAD), orjson.loads(fact or _NO_LOAD)
        before, after = old["pods"], new["pods"]
        self.pods.move(account, before, after)
        if (source := self._on_nodes) and (column := source.nodes.columns.get(account)) is not None:
            source.free[:, column] = usable(source.nodes.matrix([new["free"]]))[:, 0]
            if (staying := new.get("staying", {})) != old.get("staying", {}):
                source.staying[:, column] = source.nodes.matrix([staying])[:, 0]
        if old_fact is not None:
            self.landed[account] = {g: n for g, n in facts.less(after, before).items() if n > 0}
        return exceeds(before, after) or exceeds(new["free"], old["free"])

    def _read_quota(self, account: str, fact: bytes | None) -> bool:
        namespace = account.split("/")[1]
        quotas = self.quotas.pop(namespace, {})
        quotas.pop(account, None)
        old, new = self._quotas.pop(account, None), None
        if fact is not None:
            new = quotas[account] = self._quotas[account] = Quota.from_fact(fact)
        if quotas:
            self.quotas[namespace] = dict(sorted(quotas.items()))
        if old is None or new is None or old.stated != new.stated:
            self.rules_changed = True
            return old is not None
        # A pod that is charged before it is seen counts twice meanwhile: once more by its hold.
        return exceeds(old.ahead, new.ahead) or exceeds(new.free, old.free)

    def _read_other(self, key: str, fact: bytes | None) -> bool:
        kind = _kind(key)
        if _store(self._kinds.setdefault(kind, {}), key, fact) == fact:
            return False
        self.rules_changed = True
        self._memos = {reads: memo for reads, memo in self._memos.items() if kind not in reads}
        if kind in POLICY_FACTS:
            namespace, _, name = key.removeprefix(kind).rpartition("/")
            _store(self._policy_facts.setdefault(namespace, {}), kind + name, fact)
            self._policies = {}
        return True


def _kind(key: str) -> str:
    return "".join(key.partition("/")[:2])


def _store(kept: dict[str, bytes], key: str, fact: bytes | None) -> bytes | None:
    """Set or remove a fact, and return what it was."""
    old = kept.pop(key, None)
    if fact is not None:
        kept[key] = fact
    return old


@lru_cache(maxsize=4096)
def _shared(fact: bytes) -> bytes:
    """One copy of a fact that many owners have."""
    return fact
