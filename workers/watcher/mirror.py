"""What a watcher knows of one member, and whether that knowledge is current."""

import logging
import math
import threading
import time
from collections.abc import Iterator

from moorage.api.base import Json, describe
from moorage.api.errors import InvalidInput
from moorage.api.member import KINDS
from moorage.estimate.report.fact_writer import FactWriter
from moorage.kube.watching import Event, Signal

log = logging.getLogger(__name__)

TIMELY = ("Node", "Pod", "ResourceQuota")
"""The kinds by which room changes from moment to moment. Their watches are short."""

_POD_SIZE_FIELDS = (
    "nodeName",
    "hostNetwork",
    "overhead",
    "resources",
    "containers",
    "initContainers",
)
_WHOLE_NODE = {"resources": {"requests": {"cpu": "1M", "memory": "100Ti"}}}


class Mirror:
    """One thread per kind feeds it, and another takes its facts."""

    def __init__(self, member: str) -> None:
        self.changed = threading.Event()
        self._member = member
        self._writer = FactWriter(complete=True)
        self._lock = threading.Lock()
        # None until a kind is listed, and again from a loss of contact until it is listed anew.
        # Infinite for a kind that is not timely, since those that are show that the line is alive.
        self._heard: dict[str, float | None] = dict.fromkeys(KINDS)
        self._unreadable: set[str] = set()

    def take(self, kind: str, event: Event) -> None:
        if event.signal is Signal.CHANGED:
            self._put(kind, event.object)
        elif event.signal is Signal.DELETED:
            self._unreadable.discard(describe(event.object))
            self._remove(kind, event.object)
        elif event.signal is Signal.SYNCED:
            with self._lock:
                self._writer.set_listed(kind, True)
        if event.signal is Signal.LOST:
            self._heard[kind] = None
        elif event.signal is Signal.SYNCED or self._heard[kind] is not None:
            self._heard[kind] = time.monotonic() if kind in TIMELY else math.inf
            if event.signal is not Signal.ALIVE:
                self.changed.set()

    def lack(self, kind: str) -> None:
        """Go on without an optional kind that the member refuses or does not serve."""
        with self._lock:
            self._writer.replace(KINDS[kind].model, [])
            self._writer.set_listed(kind, False)
        self._heard[kind] = math.inf
        self.changed.set()

    def set_release(self, version: str) -> None:
        with self._lock:
            self._writer.set_release("", version)

    def silence(self) -> float:
        """Seconds since the quietest kind was heard of. Infinite while one is not listed."""
        oldest = min(-math.inf if heard is None else heard for heard in self._heard.values())
        return time.monotonic() - oldest

    def changes(self) -> dict[str, bytes | None]:
        with self._lock:
            self.changed.clear()
            self._writer.set_time(time.time())
            return self._writer.changes()

    def facts(self) -> dict[str, bytes]:
        """All facts. The next `changes` are counted from these."""
        with self._lock:
            self._writer.changes()
            return self._writer.facts()

    def _put(self, kind: str, obj: Json) -> None:
        for reading in _readings(kind, obj):
            try:
                parsed = KINDS[kind].model.parse(reading)
                with self._lock:
                    self._writer.put(parsed)
                return
            except (ArithmeticError, TypeError, ValueError) as error:
                self._complain(obj, error)
        self._remove(kind, obj)

    def _remove(self, kind: str, obj: Json) -> None:
        named = KINDS[kind].model.parse({"metadata": _name(obj)})
        with self._lock:
            self._writer.remove(named)

    def _complain(self, obj: Json, error: Exception) -> None:
        if (name := describe(obj)) not in self._unreadable:
            self._unreadable.add(name)
            problem = (
                error if isinstance(error, InvalidInput) else f"{name}: {type(error).__name__}"
            )
            extra = {"action": "unreadable", "member": self._member}
            log.warning("cannot read %s", problem, extra=extra)


def _readings(kind: str, obj: Json) -> Iterator[Json]:
    """The object, then what stands in if it cannot be read. None of them frees any room.

    A node or a class needs no stand-in: without it there is less room, not more.
    """
    yield obj
    if kind == "Pod":
        spec = obj["spec"]
        status = {"phase": obj.get("status", {}).get("phase")}
        size = {field: spec.get(field) for field in _POD_SIZE_FIELDS}
        yield {"metadata": obj["metadata"], "spec": size, "status": status}
        node = spec.get("nodeName")
        size = {"nodeName": node, "containers": [_WHOLE_NODE] if node else []}
        yield {"metadata": _name(obj), "spec": size, "status": status}
    elif stand_in := KINDS[kind].stand_in:
        yield {"metadata": _name(obj), "spec": stand_in}


def _name(obj: Json) -> Json:
    return {field: obj["metadata"].get(field) for field in ("name", "namespace")}
