"""Deciding one binding in this process, with no holds, and saying why Karmada may differ."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

from moorage.api.binding import Binding, Reason
from moorage.api.cluster import Cluster
from moorage.api.errors import Unavailable
from moorage.api.policies.override import OverridePolicy
from moorage.api.workload import ANNOTATION_PREFIX, Workload
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.place.decision import Rules
from moorage.place.inputs.demand import is_divided
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.attempt import RESIZED, room_request
from moorage.schedule.outcome import Outcome
from moorage.schedule.plan import plan, room_for
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot, members_of
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.rules import adopt_rules, rules_of
from moorage.workers.bridge.shadow.defaults import rules_beyond_karmada
from moorage.workers.bridge.shadow.findings import Verdict

log = logging.getLogger(__name__)

_MOST_LISTED = 10


@dataclass(frozen=True, slots=True)
class Case:
    binding: Binding
    workload: Workload | None
    peers: Sequence[Binding]
    """The other bindings of its workload groups."""


class SecondOpinion:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._rules = rules_of(store.settings)
        self._disabled = store.settings.disabled_plugins
        self._estimator = Estimator(self._disabled)
        self._cache = MemberCache(store, holds=False)
        self._clusters: dict[str, Cluster] = {}
        self._overrides: list[OverridePolicy] = []
        self._fleets: dict[bool, Fleet] = {}
        self._summaries: dict[str, Member] = {}
        self._watched: dict[str, Member] = {}
        self._has_redis = True

    def put_cluster(self, name: str, cluster: Cluster | None) -> None:
        self._fleets = {}
        if cluster is None:
            self._clusters.pop(name, None)
            self._summaries.pop(name, None)
        else:
            self._clusters[name] = cluster
            self._summaries |= members_of([cluster], {})

    def put_overrides(self, policies: Iterable[OverridePolicy]) -> None:
        self._fleets, self._overrides = {}, list(policies)

    @property
    def watched(self) -> Set[str]:
        return self._watched.keys()

    def read_members(self) -> None:
        """Redis is only read, and only for the nodes of watched members."""
        try:
            # Only a worker lists a member as reported, and a shadow may run without one.
            copies = self._cache.read_all(self._clusters)
            self._take_the_schedulers_rules()
            self._has_redis = True
        except Unavailable as error:
            if self._has_redis:
                log.warning("going on from summaries: %s", error, extra={"action": "lack"})
            copies, self._has_redis = {}, False
        current = (copy.member for copy in copies.values() if not copy.stale)
        self._watched = {member.name: member for member in current if member.node_count}

    def _take_the_schedulers_rules(self) -> None:
        settings = adopt_rules(self._store)
        self._rules = rules_of(settings)
        if settings.disabled_plugins != self._disabled:
            self._disabled = settings.disabled_plugins
            self._estimator = Estimator(self._disabled)

    def verdict(self, case: Case) -> Verdict:
        return _verdict(self._decide(case, self._watched, self._rules))

    def explain(self, case: Case, theirs: Verdict) -> str:
        """Take away what Moorage adds, a piece at a time, until it agrees with Karmada."""
        ours = self._decide(case, self._watched, self._rules)
        if self._watched and _verdict(self._decide(case, {}, self._rules)) == theirs:
            if ours.why == RESIZED:
                return "Moorage decides again, since its running pods have other requests"
            if unchecked := sorted(self._unchecked(ours) & theirs.clusters.keys()):
                return f"Moorage uses checked room before that of {', '.join(unchecked)}"
            return f"Moorage counts room on the nodes of watched members: {self._rooms(ours)}"
        if _verdict(self._as_karmada(case)) == theirs:
            return self._what_is_added(case)
        if rule := next(rules_beyond_karmada(ours, theirs, self._fleets[True]), ""):
            return rule
        said = ours.decision.message if ours.decision else "no decision is due."
        rooms = f" It counts this room: {self._rooms(ours)}." if ours.attempt.clusters else ""
        return (
            f"Moorage says: {said}{rooms} karmada-scheduler may have had other figures, from its "
            "estimators or its own holds, or other feature gates"
        )

    def why_it_cannot_grow(self, case: Case) -> str:
        """Why one more replica would be refused where Karmada's figures take it, if it would."""
        binding = case.binding
        if not (is_divided(binding) and binding.spec.clusters):
            return ""
        spec = binding.spec.model_copy(update={"replicas": binding.spec.replicas + 1})
        grown = replace(case, binding=binding.model_copy(update={"spec": spec}))
        ours = self._decide(grown, self._watched, self._rules)
        if _verdict(ours).reason == Reason.SUCCESS:
            return ""
        theirs = _verdict(self._as_karmada(grown))
        return self.explain(grown, theirs) if theirs.reason == Reason.SUCCESS else ""

    def _as_karmada(self, case: Case) -> Outcome:
        """From the binding and the summaries alone."""
        plain = replace(case, binding=_without_options(case.binding), workload=None)
        return self._decide(plain, {}, Rules(), overrides=False)

    def _what_is_added(self, case: Case) -> str:
        without_options = replace(case, binding=_without_options(case.binding))
        if _verdict(self._decide(without_options, {}, Rules())) == _verdict(self._as_karmada(case)):
            return "a moorage/ annotation, MOORAGE_STRICT or MOORAGE_PARTIAL changes the answer"
        return "Moorage sizes the pod from the workload's template, after its override policies"

    def _decide(
        self, case: Case, watched: Mapping[str, Member], rules: Rules, overrides: bool = True
    ) -> Outcome:
        snapshot = self._snapshot(watched, rules, overrides).beside(case.peers)
        return plan([Record.of(case.binding, case.workload)], snapshot)[0]

    def _unchecked(self, outcome: Outcome) -> Set[str]:
        attempt, room = outcome.attempt, room_for(self._snapshot(self._watched, self._rules))
        return room.unchecked(room_request(attempt), attempt.clusters) if attempt.demand else set()

    def _snapshot(
        self, watched: Mapping[str, Member], rules: Rules, overrides: bool = True
    ) -> Snapshot:
        if overrides not in self._fleets:
            self._fleets[overrides] = Fleet(self._clusters.values(), self._overrides * overrides)
        fleet, members = self._fleets[overrides], {**self._summaries, **watched}
        return Snapshot.of(fleet, members, rules, self._estimator, time.time())

    def _rooms(self, outcome: Outcome) -> str:
        demand, names = outcome.attempt.demand, outcome.attempt.clusters
        if demand is None:
            return "none is needed"
        members = self._summaries | self._watched
        counts = {n: self._estimator.count(members[n], demand) for n in names[:_MOST_LISTED]}
        rooms = [f"{name}:{count}" for name, count in counts.items()]
        return ", ".join(rooms) + (" and more" if len(names) > _MOST_LISTED else "")


def _verdict(outcome: Outcome) -> Verdict:
    return Verdict.of({"status": {}} | outcome.binding.to_dict())


def _without_options(binding: Binding) -> Binding:
    annotations = binding.metadata.annotations
    kept = {k: v for k, v in annotations.items() if not k.startswith(ANNOTATION_PREFIX)}
    metadata = binding.metadata.model_copy(update={"annotations": kept})
    return binding.model_copy(update={"metadata": metadata})
