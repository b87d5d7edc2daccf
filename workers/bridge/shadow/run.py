"""Deciding beside karmada-scheduler, writing nothing, and reporting where the two differ."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

from moorage.api.base import Json
from moorage.api.binding import APPLIED_PLACEMENT, Binding
from moorage.api.errors import InvalidInput, Unavailable
from moorage.config.settings import Settings
from moorage.kube.connection import Connection
from moorage.store.connection import Store
from moorage.workers.bridge import objects
from moorage.workers.bridge.inbox import Inbox
from moorage.workers.bridge.options import BridgeOptions
from moorage.workers.bridge.shadow.second_opinion import Case, SecondOpinion, Verdict
from moorage.workers.bridge.view import View
from moorage.workers.bridge.writing.writer import QUOTA_EXCEEDED

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_TALLY_SECONDS = 5
# Karmada writes nothing when it fails again in the same way, so silence is an answer too.
_SILENCE_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Difference:
    binding: str
    occasion: str
    """`takeover` for a binding as it stood at the start, else `decision`."""
    karmada: Verdict
    moorage: Verdict
    why: str


def run_shadow(
    settings: Settings,
    options: BridgeOptions,
    report: Callable[[Difference], None],
    stop: threading.Event,
) -> None:
    with closing(Connection(options.karmada)) as connection, closing(Store(settings)) as store:
        while not stop.is_set():
            inbox = Inbox()
            try:
                view = View(connection, options.scheduler_name, inbox)
                _Shadow(view, SecondOpinion(store), options, report).run(stop)
            except Unavailable as error:
                log.warning("%s; starting over", error, extra={"action": "shadow"})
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
        options: BridgeOptions,
        report: Callable[[Difference], None],
    ) -> None:
        self._view = view
        self._opinion = opinion
        self._options = options
        self._report = report
        self._open: dict[str, _Question] = {}
        self._answered: list[tuple[str, Json, Json]] = []
        self._tally = Counter(same=0, different=0)
        self._told = (-1, -_TALLY_SECONDS * 1.0)

    def run(self, stop: threading.Event) -> None:
        while not self._view.is_complete:
            if stop.is_set():
                return
            self._view.advance(_TICK_SECONDS)
        for name, cluster in self._view.clusters.items():
            self._opinion.put_cluster(name, cluster)
        for key, live in self._view.bindings.items():
            if objects.is_observed(live) or objects.scheduled(live).get("status") == "False":
                self._answered.append(("takeover", live, live))
            else:
                self._ask(key, live)
        while not stop.is_set():
            self._compare_answered(stop)
            self._tell(time.monotonic() - _TALLY_SECONDS)
            self._follow()
        self._tell(time.monotonic())

    def _follow(self) -> None:
        changes = self._view.advance(_TICK_SECONDS)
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
        context = self._view.companions.context(self._view.bindings[key])
        try:
            binding = objects.to_binding(before, context.annotations, self._options)
            case = Case(binding, context.workload, list(self._peers(key, before)))
            ours = self._opinion.verdict(case)
            why = "" if ours == theirs else self._opinion.explain(case, theirs)
        except InvalidInput as error:
            ours = Verdict("SchedulerError", Verdict.of(before).clusters)
            why = f"Moorage cannot read {error}"
        self._tally["different" if why else "same"] += 1
        if why:
            self._report(Difference(key, occasion, theirs, ours, why))

    def _peers(self, key: str, binding: Json) -> Iterator[Binding]:
        groups = (binding["spec"].get("workloadAffinityGroups") or {}).items()
        for other_key, other in self._view.bindings.items() if groups else ():
            shared = groups & (other["spec"].get("workloadAffinityGroups") or {}).items()
            if shared and other_key != key:
                with suppress(InvalidInput):
                    yield Binding.parse(other)

    def _tell(self, if_not_since: float) -> None:
        total, when = self._told
        if total != self._tally.total() and when <= if_not_since:
            self._told = (self._tally.total(), time.monotonic())
            log.info("compared with Karmada", extra={"action": "shadow", **self._tally})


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
