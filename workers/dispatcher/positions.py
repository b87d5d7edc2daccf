"""Telling waiting jobs their place in the queue, at a bounded rate."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from moorage.api.base import Json, to_timestamp
from moorage.kube.connection import KubeError
from moorage.store.connection import Store
from moorage.store.operating.waiting import starts_of, waiters
from moorage.store.rules import adopt_rules
from moorage.workers.dispatcher.marks import EXPECTED_START, POSITION, Name
from moorage.workers.dispatcher.servers import Server

_SECONDS = 5
# Each start moves everyone up, so the rest of a long queue is told in turn, or it never would be.
_FROM_THE_HEAD, _IN_TURN = 25, 25


def tell_positions(
    store: Store,
    hub: Server,
    waiting: Callable[[], Mapping[str, tuple[Name, Json]]],
    stop: threading.Event,
) -> None:
    """`waiting` gives the hub's jobs that have no member, by their bindings' keys."""
    turn = 0
    while not stop.wait(_SECONDS):
        if not (jobs := waiting()):
            continue
        outdated = list(_outdated(store, jobs))
        rest = outdated[_FROM_THE_HEAD:]
        later = [each for each in rest if each[0] > turn][:_IN_TURN] or rest[:_IN_TURN]
        turn = later[-1][0] if later else 0
        for _, name, patch in outdated[:_FROM_THE_HEAD] + later:
            with suppress(KubeError):  # It has changed meanwhile, and has its turn next time.
                hub.request("PATCH", name.path, patch)


def _outdated(
    store: Store, jobs: Mapping[str, tuple[Name, Json]]
) -> Iterator[tuple[int, Name, Json]]:
    adopt_rules(store)
    positions = {w.record.key: w.position for w in waiters(store) if w.record.key in jobs}
    starts = starts_of(store, positions.keys())
    # One that has left the queue, as by a suspension, loses its position.
    for key, position in (dict.fromkeys(jobs.keys() - positions.keys(), 0) | positions).items():
        name, metadata = jobs[key][0], jobs[key][1]["metadata"]
        start = to_timestamp(starts[key]) if key in starts else None
        told = {POSITION: str(position) if position else None, EXPECTED_START: start}
        if any(metadata.get("annotations", {}).get(each) != told[each] for each in told):
            version = metadata["resourceVersion"]
            yield position, name, {"metadata": {"resourceVersion": version, "annotations": told}}
