"""Finding replicas that a watched member cannot start, so that they are placed elsewhere."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress

from moorage.api.base import Json
from moorage.api.binding import Binding
from moorage.api.errors import InvalidInput
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.settling import stuck_replicas
from moorage.place.inputs.demand import is_divided, owner_of
from moorage.place.inputs.placement import BY_ROOM, strategy_of
from moorage.store.bindings.records import read_records, report_stuck
from moorage.store.connection import Store
from moorage.store.members.cache import MemberCache
from moorage.store.members.names import reported_members
from moorage.workers.bridge.objects import targets_of

log = logging.getLogger(__name__)

_LONGEST_PERIOD_SECONDS = 30


def move_stuck_replicas(
    store: Store, bindings: dict[str, Json], seconds: float, stop: threading.Event
) -> None:
    """Until `stop` is set, report those of `bindings` that have had pods stuck for `seconds`."""
    cache = MemberCache(store, holds=False)
    while not stop.wait(min(max(seconds / 2, 1), _LONGEST_PERIOD_SECONDS)):
        copies = {name: cache.read(name) for name in reported_members(store)}
        members = {name: copy.member for name, copy in copies.items() if not copy.stale}
        since = time.time() - seconds
        keys = [key for key, live in bindings.copy().items() if _has_stuck(live, members, since)]
        # The stored targets count, since they are ahead of those that are written.
        for record in read_records(store, keys):
            if replicas := _to_move(record.binding, members, since):
                extra = {"action": "stuck", "binding": record.binding.key, "replicas": replicas}
                log.info("replicas cannot start", extra=extra)
                report_stuck(store, record.binding.key, replicas)


def _has_stuck(live: Json, members: Mapping[str, Member], since: float) -> bool:
    """A quick look, which spares reading every binding from Redis."""
    with suppress(InvalidInput):
        owner = owner_of(Binding.parse(live))
        return any(
            stuck_replicas(members[n], owner, since) for n in targets_of(live).keys() & members
        )
    return False


def _to_move(binding: Binding, members: Mapping[str, Member], since: float) -> dict[str, int]:
    if not is_divided(binding) or strategy_of(binding.spec.placement) not in BY_ROOM:
        return {}
    owner, moves = owner_of(binding), {}
    for name, target in binding.targets.items():
        if member := members.get(name):
            pods = sum(bound + pending for _, bound, pending in member.facts.owner(owner).sizes)
            # Pods beyond the target belong to replicas that have been moved already.
            moves[name] = min(target, stuck_replicas(member, owner, since) - max(0, pods - target))
    return {name: replicas for name, replicas in moves.items() if replicas > 0}
