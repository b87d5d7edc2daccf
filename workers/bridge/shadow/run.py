"""Deciding beside karmada-scheduler, writing nothing, and reporting where the two differ."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator, Set
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from moorage.api.base import Json
from moorage.api.binding import APPLIED_PLACEMENT, Binding
from moorage.api.errors import InvalidInput, Unavailable
from moorage.config.settings import Settings
from moorage.kube.connection import Connection
from moorage.store.connection import Store
from moorage.workers.bridge import objects
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.shadow.estimators import members_with_estimators
from moorage.workers.bridge.shadow.findings import (
    CannotGrow,
    Difference,
    Finding,
    Summary,
    Unwatched,
    Verdict,
)
from moorage.workers.bridge.shadow.second_opinion import Case, SecondOpinion
from moorage.workers.bridge.view import View
from moorage.workers.bridge.writing.writer import QUOTA_EXCEEDED
from moorage.workers.leading.inbox import Inbox

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_TALLY_SECONDS = 5
_LOOK_SECONDS = 30
# Karmada writes nothing when it fails again in the same way, so silence is an answer too.
_SILENCE_SECONDS = 30


def run_shadow(
    settings: Settings,
    options: BridgeOptions,
    report: Callable[[Finding], None],
    stop: threading.Event,
    seconds: float = math.inf,
) -> Summary:
    """Until `stop` is set, or `seconds` have passed and all that was listed has been compared."""
    deadline, summary = time.monotonic() + seconds, Summary()
    with closing(Connection(options.karmada)) as connection, closing(Store(settings)) as store:
        while True:
            inbox = Inbox()
            try:
                view = View(connection, options.scheduler_name, inbox)
                estimators = partial(members_with_estimators, connection, options)
                shadow = _Shadow(view, SecondOpinion(store), estimators, options, report, summary)
                shadow.run(stop, deadline)
                return summary
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                log.warning("%s; starting over", error, extra={"action": "shadow"})
                # The takeover is tried afresh, but past decisions cannot be.
                summary = Summary(decided_otherwise=summary.decided_otherwise)
            finally:
                inbox.closed.set()
                connection.close()


@dataclass(frozen=True, slots=True)
class _Question:
    """A binding as it was before Karmada's decision."""

    before: Json
    deadline: float


class _Shadow:
    def __init__(
        self,
        view: View,
        opinion: SecondOpinion,
        estimators: Callable[[Set[str]], Set[str]],
        options: BridgeOptions,
        report: Callable[[Finding], None],
        summary: Summary,
    ) -> None:
        self._view = view
        self._opinion = opinion
        self._estimators = estimators
        self._options = options
        self._report = report
        self._open: dict[str, _Question] = {}
        self._answered: list[tuple[str, Json, Json]] = []
        self._summary = summary
        self._told = (-1, -_TALLY_SECONDS * 1.0)
        self._warned: set[str] = set()
        self._look_at = time.monotonic() + _LOOK_SECONDS / 3  # a watcher may be starting too

    def run(self, stop: threading.Event, deadline: float) -> None:
        while not self._view.is_complete:
            if stop.is_set():
                return
            self._view.advance(_TICK_SECONDS)
        for name, cluster in self._view.clusters.items():
            self._opinion.put_cluster(name, cluster)
        self._opinion.put_overrides(self._view.overrides)
        for key, live in self._view.bindings.items():
            if objects.is_observed(live) or objects.scheduled(live).get("status") == "False":
                self._answered.append(("takeover", live, live))
            else:
                self._ask(key, live)
        while not stop.is_set():
            self._compare_answered(stop)
            self._tell(time.monotonic() - _TALLY_SECONDS)
            is_over = time.monotonic() > deadline and not self._answered
            if is_over or time.monotonic() > self._look_at:
                self._look_ahead(stop)
            if is_over:
                break
            self._follow()
        self._tell(time.monotonic())

    def _follow(self) -> None:
        changes = self._view.advance(_TICK_SECONDS)
        if changes.policies:
            self._opinion.put_overrides(self._view.overrides)
        for name in changes.clusters:
            self._opinion.put_cluster(name, self._view.clusters.get(name))
        for key, old, new in changes.bindings:
            if new is None:
                self._open.pop(key, None)
            else:
                same = old is not None and old["metadata"]["uid"] == new["metadata"]["uid"]
                self._step(key, old if same else None, new)
        for key in [key for key, q in self._open.items() if q.deadline < time.monotonic()]:
            before, live = self._open.pop(key).before, self._view.bindings[key]
            if objects.scheduled(live).get("status") == "False":
                self._answered.append(("decision", before, live))
            else:
                self._ask(key, before)

    def _step(self, key: str, old: Json | None, new: Json) -> None:
        answered = _answer(new) != (_answer(old) if old else _answer(_undecided(new)))
        if old is None or _is_edit(old, new):
            # After a break in the watch, one step can hold an edit and its decision.
            self._ask(key, _undecided(new, old) if answered else new)
        elif key not in self._open and (
            _placed(old) != _placed(new) or objects.scheduled(old) != objects.scheduled(new)
        ):
            self._ask(key, old)
        if answered and key in self._open and _covers(new, self._open[key].before):
            self._answered.append(("decision", self._open.pop(key).before, new))

    def _ask(self, key: str, before: Json) -> None:
        self._open[key] = _Question(before, time.monotonic() + _SILENCE_SECONDS)

    def _compare_answered(self, stop: threading.Event) -> None:
        if not (self._answered and self._view.companions.are_listed):
            return
        self._opinion.read_members()
        answered, self._answered = self._answered, []
        for occasion, before, after in answered:
            if stop.is_set():
                return
            self._compare(occasion, before, after)

    def _compare(self, occasion: str, before: Json, after: Json) -> None:
        key, theirs = objects.key_of(before), Verdict.of(after)
        # The quota webhook refused Karmada's answer, so what that was is not known.
        if key not in self._view.bindings or theirs.reason == QUOTA_EXCEEDED:
            return
        try:
            case = self._case(key, before)
            ours = self._opinion.verdict(case)
            why = "" if ours == theirs else self._opinion.explain(case, theirs)
        except InvalidInput as error:
            ours = Verdict("SchedulerError", Verdict.of(before).clusters)
            why = f"Moorage cannot read {error}"
        if not why:
            self._summary.same += 1
            return
        if occasion == "takeover":
            self._summary.on_takeover += 1
        else:
            self._summary.decided_otherwise += 1
        self._report(Difference(key, occasion, theirs, ours, why))

    def _look_ahead(self, stop: threading.Event) -> None:
        """Warn of what would go wrong after a switch, once for as long as it stands."""
        started = time.monotonic()
        self._opinion.read_members()
        unwatched = sorted(self._estimators(self._view.clusters.keys()) - self._opinion.watched)
        found: dict[str, Finding] = {f"/{name}": Unwatched(name) for name in unwatched}
        for key, live in self._view.bindings.items():
            if stop.is_set():
                return
            with suppress(InvalidInput):
                is_placed = objects.scheduled(live).get("status") == "True"
                if why := is_placed and self._opinion.why_it_cannot_grow(self._case(key, live)):
                    found[key] = CannotGrow(key, why)
        for key in [key for key in found if key not in self._warned]:
            self._report(found[key])
        self._warned = set(found)
        self._summary.unwatched = len(unwatched)
        self._summary.cannot_grow = len(found) - len(unwatched)
        self._look_at = time.monotonic() + max(_LOOK_SECONDS, 10 * (time.monotonic() - started))

    def _case(self, key: str, state: Json) -> Case:
        context = self._view.companions.context(self._view.bindings[key])
        binding = objects.to_binding(state, context.annotations, self._options)
        return Case(binding, context.workload, list(self._peers(key, state)))

    def _peers(self, key: str, binding: Json) -> Iterator[Binding]:
        groups = (binding["spec"].get("workloadAffinityGroups") or {}).items()
        for other_key, other in self._view.bindings.items() if groups else ():
            shared = groups & (other["spec"].get("workloadAffinityGroups") or {}).items()
            if shared and other_key != key:
                with suppress(InvalidInput):
                    yield Binding.parse(other)

    def _tell(self, if_not_since: float) -> None:
        told, when = self._told
        counts = {"same": self._summary.same, "different": self._summary.different}
        if told != sum(counts.values()) and when <= if_not_since:
            self._told = (sum(counts.values()), time.monotonic())
            log.info("compared with Karmada", extra={"action": "shadow", **counts})


def _placed(binding: Json) -> object:
    return objects.targets_of(binding), objects.applied_placement(binding)


def _answer(binding: Json) -> object:
    """What changes with the last of Karmada's writes for a decision."""
    fields = objects.only(binding["status"], "schedulerObservedGeneration", "lastScheduledTime")
    return objects.scheduled(binding), fields


def _is_edit(old: Json, new: Json) -> bool:
    """Whether someone other than the scheduler changed the spec."""
    if old["spec"] | {"clusters": None} != new["spec"] | {"clusters": None}:
        return True
    # The descheduler only takes replicas away, and leaves the scheduler to place them.
    replicas = sum(objects.targets_of(new).values())
    return _placed(old) != _placed(new) and 0 < replicas < new["spec"].get("replicas", 0)


def _covers(after: Json, before: Json) -> bool:
    observed = after["status"].get("schedulerObservedGeneration", 0)
    failed = objects.scheduled(after).get("status") == "False"
    return bool(failed or observed >= before["metadata"]["generation"])


def _undecided(binding: Json, earlier: Json | None = None) -> Json:
    """The binding with what a scheduler writes taken from an earlier state, or else left out."""
    applied = {APPLIED_PLACEMENT: objects.applied_placement(earlier) if earlier else ""}
    metadata = binding["metadata"] | {"annotations": binding["metadata"]["annotations"] | applied}
    return binding | {
        "metadata": metadata,
        "spec": binding["spec"] | {"clusters": earlier["spec"]["clusters"] if earlier else []},
        "status": earlier["status"] if earlier else {},
    }
