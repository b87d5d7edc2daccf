"""Following a kind that its reader can do without, and may not be allowed to read."""

import logging
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import NamedTuple

from moorage.kube.connection import Connection, KubeError
from moorage.kube.watching import REFUSALS, Event, Signal, follow

log = logging.getLogger(__name__)

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+")
_PATIENT_ATTEMPTS = 5
_ASK_AGAIN_SECONDS = 30


class Kind(NamedTuple):
    api_version: str
    name: str


def follow_if_able(connection: Connection, kind: Kind, stop: threading.Event) -> Iterator[Event]:
    """As `follow`, but `LOST` means that it is no use waiting for the kind."""
    failures = 0
    while not stop.is_set():
        try:
            with closing(follow(connection, _locate(connection, kind), stop)) as events:
                listed = False
                for event in until_refused(events):
                    listed = listed or event.signal is Signal.SYNCED
                    if not event.error:
                        yield event
                    # Left to list again by itself, `follow` also tells what went meanwhile.
                    elif not listed:
                        raise event.error
        except KubeError as error:
            failures += 1
            if error.status not in REFUSALS and failures < _PATIENT_ATTEMPTS:
                stop.wait(max(1, min(error.retry_after, _ASK_AGAIN_SECONDS)))
                continue
            log.warning("going on without %s: %s", kind.name, error, extra={"action": "lack"})
            yield Event(Signal.LOST, {}, error)
            stop.wait(_ASK_AGAIN_SECONDS)


def until_refused(events: Iterable[Event]) -> Iterator[Event]:
    """Raises a refusal that lasts. An API server that is starting refuses all for a moment."""
    patience = 0
    for event in events:
        if event.signal is Signal.SYNCED:
            patience = _PATIENT_ATTEMPTS
        elif event.error and event.error.status in REFUSALS and (patience := patience - 1) < 0:
            raise event.error
        yield event


def _locate(connection: Connection, kind: Kind) -> str:
    """The path of the kind's collection, which has just been read with success."""
    prefix = f"/apis/{kind.api_version}" if "/" in kind.api_version else f"/api/{kind.api_version}"
    if _API_VERSION.fullmatch(kind.api_version):
        for resource in connection.request("GET", prefix).get("resources") or ():
            if resource["kind"] == kind.name and "/" not in resource["name"]:
                path = f"{prefix}/{resource['name']}"
                connection.request("GET", path, query={"limit": 1})
                return path
    raise KubeError(f"GET {prefix}", "the API server has no such kind", 404)
