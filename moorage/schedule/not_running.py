"""The bindings that are placed and whose pods do not run, and since when."""

from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from moorage.api.binding import Binding
from moorage.api.kinds.readiness import ready_pods
from moorage.place.inputs.fleet import Fleet
from moorage.schedule.holds.member_holds import MemberHolds
from moorage.schedule.record import Record

_AT_ONCE = 2000


class Readiness(NamedTuple):
    ready: int
    wanted: int


def readiness_of(binding: Binding, fleet: Fleet) -> dict[str, Readiness]:
    """By its status, in the targets where that can tell. A dead cluster's last word is void."""
    if not (binding.is_bridged or binding.status.aggregated_status):
        return {}
    reports = {report.cluster_name: report for report in binding.status.aggregated_status}
    found = {}
    for name, replicas in binding.targets.items():
        ready: int | None = 0
        if name in reports and name not in fleet.not_ready:
            ready = ready_pods(binding.spec.resource, reports[name])
        if ready is not None:
            found[name] = Readiness(min(ready, replicas or 1), replicas or 1)
    return found


class NotRunning:
    def __init__(self, changed: Callable[[str], None]) -> None:
        self.since: dict[str, float] = {}
        self._changed = changed
        self._to_look_at = iter(list[str]())

    def note(self, key: str, is_running: bool, now: float) -> None:
        if is_running == (key in self.since):
            self._changed(key)
            if self.since.pop(key, None) is None:
                self.since[key] = now

    def look_at_some(
        self, records: Mapping[str, Record], members: Mapping[str, MemberHolds], now: float
    ) -> None:
        """Of bindings that have no status, a watcher's pods tell. Each call takes the next few."""
        if not (keys := list(islice(self._to_look_at, _AT_ONCE))):
            self._to_look_at = iter(list(records))
            keys = list(islice(self._to_look_at, _AT_ONCE))
        for record in filter(None, map(records.get, keys)):
            watched = (n in members and members[n].heard.source == "watch" for n in record.targets)
            if record.owner and record.targets and not record.statuses and all(watched):
                pods = [members[name].member.facts.owner(record.owner) for name in record.targets]
                self.note(record.key, all(own.sizes and not own.pending for own in pods), now)
