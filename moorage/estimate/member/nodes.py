"""What stays the same about a member's nodes while pods come and go, as arrays."""

import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
import orjson
from cachetools import FIFOCache
from numpy.typing import NDArray

from moorage.api.quantity import CPU, MEMORY, PODS, Amounts
from moorage.api.selectors import NodeSelector, NodeSelectorTerm, Requirement, Taint, untolerated
from moorage.estimate.facts import LOAD, requested
from moorage.estimate.pods.admitted import NodeSelection

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.float64]

_Value = TypeVar("_Value", bound=Hashable)

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
OUT_OF_SERVICE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable", _CORDON.key)
_MOST_SELECTIONS = 128
_MOST_LABELS = 16
_MOST_CELLS = 200_000
"""The most numbers that a member's patterns may take."""


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """A node's fact. Nodes whose facts are equal share one profile."""

    allocatable: Amounts
    labels: Mapping[str, str | None]
    """`None` stands for the node's own name."""
    taints: tuple[tuple[str, str, str], ...] = ()
    cordoned: bool = False

    def label(self, key: str, node_name: str) -> str | None:
        value = self.labels.get(key)
        return node_name if value is None and key in self.labels else value


@lru_cache(maxsize=8192)
def profile_of(fact: bytes) -> Profile:
    data = orjson.loads(fact)
    return Profile(
        data.get("allocatable", {}),
        {sys.intern(k): v and sys.intern(v) for k, v in data.get("labels", {}).items()},
        tuple(map(tuple, data.get("taints", ()))),
        data.get("cordoned", False),
    )


class Column(Generic[_Value]):
    """One value for each node, so that a test need run only once for each distinct value."""

    def __init__(self, values: Iterable[_Value]) -> None:
        codes: dict[_Value, int] = {}
        self.codes: IntArray = np.array([codes.setdefault(v, len(codes)) for v in values], np.int64)
        self.values = list(codes)

    @cached_property
    def present(self) -> BoolArray:
        return self.select([value is not None for value in self.values])

    @cached_property
    def is_unique(self) -> bool:
        """Whether no two nodes share a value."""
        return bool(np.bincount(self.codes[self.present], minlength=1).max() <= 1)

    def select(self, verdicts: Sequence[bool]) -> BoolArray:
        """The nodes whose value passed, given a verdict for each of `values`."""
        return np.array(verdicts, bool)[self.codes]


class Nodes:
    """Node `i` is column `i` of every array, and a resource is a row."""

    def __init__(self, names: list[str], accounts: list[str], profiles: list[Profile]) -> None:
        self.names = names
        self.accounts = accounts
        self.columns = {account: column for column, account in enumerate(accounts)}
        self.future = False
        self.existing = len(names)
        """How many of them exist. The rest are nodes that a pool could add."""
        self.awaited: Mapping[str, Amounts] = {}
        """What new nodes are yet to advertise, by account. It is part of `allocatable`."""
        self._profiles = profiles
        distinct = Column(profiles)
        others = {resource for profile in distinct.values for resource in profile.allocatable}
        self.resources = [PODS, CPU, MEMORY, *sorted(others - {PODS, CPU, MEMORY})]
        self.rows = {resource: row for row, resource in enumerate(self.resources)}
        sizes = self.matrix([profile.allocatable for profile in distinct.values])
        self.allocatable: IntArray = sizes.take(distinct.codes, axis=1)
        self.patterns = FIFOCache[Hashable, Any](max(_MOST_CELLS // (len(names) + 1), 32))
        """What `room.patterns` has worked out for these nodes."""
        self._labels = FIFOCache[str, Column[str | None]](_MOST_LABELS)
        self._eligible = FIFOCache[NodeSelection, BoolArray | None](_MOST_SELECTIONS)

    def __len__(self) -> int:
        return len(self.names)

    def followed_by(self, future: Mapping[str, Profile], awaited: Mapping[str, Amounts]) -> "Nodes":
        """These, with what each is yet to advertise, and some that do not exist yet, by account."""
        profiles = [
            replace(own, allocatable=own.allocatable | awaited[name]) if name in awaited else own
            for name, own in zip(self.names, self._profiles, strict=True)
        ]
        nodes = Nodes(
            [*self.names, *future], [*self.accounts, *future], [*profiles, *future.values()]
        )
        nodes.future, nodes.existing = True, len(self)
        nodes.awaited = {LOAD + name: amounts for name, amounts in awaited.items()}
        return nodes

    def matrix(self, columns: Sequence[Mapping[str, int]]) -> IntArray:
        rows = [[column.get(resource, 0) for column in columns] for resource in self.resources]
        return np.array(rows, np.int64)

    @cached_property
    def total(self) -> Amounts:
        # Python's integers, since a sum over nodes can exceed 64 bits.
        return requested(
            dict(zip(self.resources, map(sum, self.allocatable.tolist()), strict=True))
        )

    @cached_property
    def in_service(self) -> BoolArray:
        """The nodes that are ready and not cordoned."""
        taints = [{key for key, _, _ in each} for each in self._taints.values]
        ready = self._taints.select([keys.isdisjoint(OUT_OF_SERVICE) for keys in taints])
        return ready & self._cordons.select([not value for value in self._cordons.values])

    @cached_property
    def shares(self) -> FloatArray:
        """What one unit of CPU, and one of memory, adds to each node's mean free share."""
        sizes = self.allocatable[1:3]
        return np.where(sizes > 0, 0.5 / sizes.clip(1), 0.0)

    def label(self, key: str) -> Column[str | None]:
        """Each node's value of the label, `None` where it has none."""
        if key not in self._labels:
            self._labels[key] = Column(
                profile.label(key, name)
                for name, profile in zip(self.names, self._profiles, strict=True)
            )
        return self._labels[key]

    def labelled(self, key: str) -> BoolArray:
        """The nodes that have the label. The array is shared, so do not change it."""
        return self.label(key).present

    def eligible(self, selection: NodeSelection) -> BoolArray | None:
        """The nodes that the pod may run on, or `None` if that is all of them."""
        if selection not in self._eligible:
            mask = self.selected(selection) & self.tolerated(selection) & self.uncordoned(selection)
            self._eligible[selection] = None if mask.all() else mask
        return self._eligible[selection]

    def selected(self, selection: NodeSelection) -> BoolArray:
        mask = np.ones(len(self), bool)
        if selection.name:
            mask &= _equal(self._names, selection.name)
        for key, value in selection.selector.items():
            mask &= _equal(self.label(key), value)
        if selection.affinity is not None:
            mask &= self.matching(selection.affinity)
        return mask

    def matching(self, selector: NodeSelector) -> BoolArray:
        mask = np.zeros(len(self), bool)
        for term in selector.node_selector_terms:
            mask |= self._meets(term)
        return mask

    def tolerated(self, selection: NodeSelection) -> BoolArray:
        return self._taints.select([taint is None for taint in self._untolerated(selection)])

    def first_taint(self, selection: NodeSelection, among: BoolArray) -> Taint | None:
        """A taint that keeps the pod off the first of these nodes."""
        return self._untolerated(selection)[int(self._taints.codes[among.argmax()])]

    def uncordoned(self, selection: NodeSelection) -> BoolArray:
        ignored = untolerated([_CORDON], selection.tolerations) is None
        return self._cordons.select([ignored or not value for value in self._cordons.values])

    def _untolerated(self, selection: NodeSelection) -> list[Taint | None]:
        return [untolerated(map(_taint, t), selection.tolerations) for t in self._taints.values]

    def _meets(self, term: NodeSelectorTerm) -> BoolArray:
        # A term with no requirements matches nothing.
        mask = np.full(len(self), bool(term.match_expressions or term.match_fields))
        for rule in term.match_expressions:
            mask &= _accepted(self.label(rule.key), rule)
        for rule in term.match_fields:
            mask &= _accepted(self._names, rule) & (rule.key == "metadata.name")
        return mask

    @cached_property
    def _names(self) -> Column[str | None]:
        return Column(self.names)

    @cached_property
    def _taints(self) -> Column[tuple[tuple[str, str, str], ...]]:
        return Column(profile.taints for profile in self._profiles)

    @cached_property
    def _cordons(self) -> Column[bool]:
        return Column(profile.cordoned for profile in self._profiles)


@lru_cache(maxsize=1024)
def _taint(fields: tuple[str, str, str]) -> Taint:
    return Taint.model_validate(dict(zip(("key", "value", "effect"), fields, strict=True)))


def _equal(column: Column[str | None], wanted: str) -> BoolArray:
    code = column.values.index(wanted) if wanted in column.values else -1
    return np.equal(column.codes, code)


def _accepted(column: Column[str | None], rule: Requirement) -> BoolArray:
    return column.select([rule.accepts(value) for value in column.values])
