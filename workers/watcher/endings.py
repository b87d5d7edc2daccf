"""Finishes the jobs whose pods in a member have all run to their end."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from moorage.api.base import Json, to_seconds
from moorage.api.events import Event, Reference
from moorage.api.kinds.kind import End
from moorage.api.kinds.table import all_kinds
from moorage.api.meta import join_key
from moorage.kube import watching
from moorage.kube.watching import Signal
from moorage.place.inputs.derive import binding_name
from moorage.schedule.record import Record
from moorage.store.bindings.records import read_records
from moorage.store.connection import Store
from moorage.store.streams import publish

_BATCH = 200


@dataclass(slots=True)
class _Pods:
    live: set[str] = field(default_factory=set)
    done: dict[str, float] = field(default_factory=dict)
    """When each pod that ran to its end was created."""
    reason: Literal["Succeeded", "Failed"] = "Succeeded"


class Endings:
    """One thread feeds it a member's pods, and another publishes."""

    def __init__(self, member: str) -> None:
        self._member = member
        self._kinds = {k.kind for k in all_kinds() if k.finished and k.finished.succeeded_pods}
        self._lock = threading.Lock()
        self._pods: dict[str, _Pods] = defaultdict(_Pods)
        self._bindings: dict[tuple[str, str], str] = {}
        self._changed: set[str] = set()

    def take(self, event: watching.Event) -> None:
        if event.signal not in (Signal.CHANGED, Signal.DELETED):
            return
        metadata = event.object["metadata"]
        kind, name = _controller(metadata)
        pod = metadata.get("namespace", ""), metadata["name"]
        # A pod that went while the watch was down is known only by its name.
        if (key := self._bindings.pop(pod, None)) is None:
            if kind not in self._kinds:
                return
            key = join_key(pod[0], binding_name(kind, name))
        if event.signal is Signal.CHANGED:
            self._bindings[pod] = key
        phase = event.object.get("status", {}).get("phase")
        with self._lock:
            pods = self._pods[key]
            pods.live.discard(metadata["name"])
            # A controller replaces a pod that fails. A bare one has simply ended.
            if phase == "Succeeded" or (phase == "Failed" and kind == "Pod"):
                pods.done[metadata["name"]] = to_seconds(metadata["creationTimestamp"])
                pods.reason = phase
            elif phase != "Failed" and event.signal is Signal.CHANGED:
                pods.live.add(metadata["name"])
            if event.signal is Signal.DELETED:
                pods.done.pop(metadata["name"], None)
            if pods.done:
                self._changed.add(key)
            elif not pods.live:
                del self._pods[key]

    def publish(self, store: Store) -> None:
        """Call it only while every pod is listed."""
        with self._lock:
            keys = [self._changed.pop() for _ in range(min(len(self._changed), _BATCH))]
            known = ((key, self._pods.get(key)) for key in keys)
            done = {key: list(pods.done.values()) for key, pods in known if pods and not pods.live}
            ends = {key: End(reason=self._pods[key].reason) for key in done}
        try:
            records = read_records(store, list(done)) if done else []
            if ended := [r for r in records if self._has_ended(r, done[r.binding.key])]:
                publish(store, [Event(Reference.to(r.key), end=ends[r.key]) for r in ended])
        except BaseException:
            with self._lock:
                self._changed.update(keys)
            raise

    def _has_ended(self, record: Record, done: list[float]) -> bool:
        binding, placed = record.binding, record.binding.status.last_scheduled_time
        needed = record.workload and record.workload.pods_to_finish
        if (
            not (needed and placed)
            or binding.is_finished
            or list(binding.targets) != [self._member]
        ):
            return False
        # Pods that an earlier run of the same name left behind say nothing of this one.
        return sum(created >= to_seconds(placed) for created in done) >= needed


def _controller(metadata: Json) -> tuple[str, str]:
    owners = metadata.get("ownerReferences") or ()
    named = ((owner["kind"], owner["name"]) for owner in owners if owner.get("controller"))
    return next(named, ("Pod", metadata["name"]))
