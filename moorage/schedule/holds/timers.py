"""Holds that end with time, and node pools that fail to deliver."""

from collections.abc import Callable, Iterator
from itertools import takewhile

from moorage.estimate.facts import LEFT_OUT, OVERDUE, POOL, POOLS, encode
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.node_pools import overdue_fact, pool_of
from moorage.schedule.holds.member_holds import MemberHolds
from moorage.schedule.holds.summaries import CROSSING_SECONDS, pods_in, settle_shown

# Karmada takes a summary every 10 s and writes it if it differs, so by now none is on its way.
_UNCHANGED_SECONDS = 20
_RECHECK_SECONDS = 10


def tend(
    holds: MemberHolds, now: float, hold_seconds: float, lasts: Callable[[str], bool]
) -> dict[str, int]:
    """Returns, by binding, the Pending pods that wait for a pool that is left out.

    `lasts` says whether a binding's hold stays however old it is.
    """
    _tend_pools(holds, now)
    _end_shown(holds, now)
    return dict(_expire(holds, now, hold_seconds, lasts))


def _end_shown(holds: MemberHolds, now: float) -> None:
    heard = holds.heard
    for key, shown in list(holds.shown.items()):
        if holds.goes_by_summary:
            if shown.at > now - _UNCHANGED_SECONDS:
                continue
            if holds.made.get(key, 0) <= heard.summarised:
                settle_shown(holds, key, now)
            else:
                holds.show(key, shown._replace(at=now - CROSSING_SECONDS))
        elif shown.at <= heard.reported - CROSSING_SECONDS * (heard.source == "watch"):
            # This is for pods that a report cannot match to their hold.
            hold = holds.member.holds.get(key)
            is_bound = hold and shown.bound >= sum(part.target for part in hold.parts)
            if hold and is_bound and not _has_pending_pods(holds, key, hold):
                holds.shrink(key, None)
            holds.show(key, None)


def _expire(
    holds: MemberHolds, now: float, hold_seconds: float, lasts: Callable[[str], bool]
) -> Iterator[tuple[str, int]]:
    """A hold expires once it is old, the member has reported since, and no pod of it is Pending."""
    heard, by_summary = holds.heard, holds.goes_by_summary
    up_to = min(now - hold_seconds, (by_summary and heard.summarised) or heard.reported)
    for key, _ in list(takewhile(lambda item: item[1] <= up_to, holds.made.items())):
        hold = holds.member.holds[key]
        if _has_pending_pods(holds, key, hold):
            pods = _on_left_out_pools(holds, hold)
            if pods and now >= holds.given_up.get(key, 0) + min(_RECHECK_SECONDS, hold_seconds):
                holds.given_up[key] = now
                yield key, pods
            continue
        if lasts(key):
            continue
        holds.shrink(key, None)
        if not by_summary and hold.owner in holds.member.facts.owners():
            holds.note(unseen=0)
        elif not by_summary and heard.source == "watch":
            holds.note(unseen=heard.unseen + 1)


def _has_pending_pods(holds: MemberHolds, key: str, hold: Hold) -> bool:
    if not holds.goes_by_summary:
        return holds.member.facts.owner(hold.owner).pending > 0
    shown = holds.shown.get(key)
    is_unbound = shown is not None and shown.created > shown.bound
    return is_unbound and pods_in(holds.heard.unbound, hold.parts[0].size) > 0


def _tend_pools(holds: MemberHolds, now: float) -> None:
    """A pool that does not add a held node in time is left out for twice that time."""
    facts = holds.member.facts
    if not facts.of_kind(POOLS):
        return
    if (overdue := overdue_fact(facts, now)) != facts.of_kind(OVERDUE).get(OVERDUE):
        holds.set_facts({OVERDUE: overdue})
    before = facts.get(LEFT_OUT) or {}
    left_out = {name: until for name, until in before.items() if until >= now}
    holds.has_grown |= left_out != before
    seconds = {p["name"]: p["seconds"] for p in facts.get(POOLS) if p["name"] not in left_out}
    held = (account for account in holds.member.held_elsewhere() if account.startswith(POOL))
    awaited = {a: holds.heard.awaited.get(a, now) for a in held if pool_of(a) in seconds}
    for account, since in awaited.items():
        if now - since > (allowed := seconds[pool_of(account)]):
            left_out[pool_of(account)] = now + 2 * allowed
    holds.note(awaited=awaited)
    if left_out != before:
        holds.set_facts({LEFT_OUT: encode(left_out) if left_out else None})


def _on_left_out_pools(holds: MemberHolds, hold: Hold) -> int:
    left_out = holds.member.facts.get(LEFT_OUT) or ()
    spots = (spot for part in hold.parts for spot in part.spots.items())
    return sum(pods for a, pods in spots if a.startswith(POOL) and pool_of(a) in left_out)
