"""Holds on a member's summary.

A summary does not say whose pods it counts. So a hold on one shrinks once the binding's status has
shown the pods, and the member's figures are known to be newer than that status.
"""

from dataclasses import replace

from moorage.api.cluster import Cluster
from moorage.api.quantity import PODS, Amounts, amounts
from moorage.estimate.facts import add_to, exceeds, requested
from moorage.estimate.member.cluster_facts import settings_facts
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.summary import SUMMARY, Summary, summary_fact
from moorage.schedule.holds.member_holds import MemberHolds, Shown

CROSSING_SECONDS = 2
"""Figures that arrive this soon after a status may have been taken before it."""


def take_cluster(holds: MemberHolds, cluster: Cluster, now: float) -> None:
    """Take in its summary, and the settings in its annotations."""
    member, heard, known = holds.member, holds.heard, holds.member.facts
    settings = settings_facts(cluster).items()
    if changed := {key: fact for key, fact in settings if known.of_kind(key).get(key) != fact}:
        holds.set_facts(changed)
        holds.has_grown = True
    fact, old, decides = summary_fact(cluster), known.summary, holds.goes_by_summary
    new = Summary.from_fact(fact) if fact else None
    if new != old:
        holds.set_facts({SUMMARY: fact})
        holds.has_grown |= decides and new is not None and (old is None or _has_risen(old, new))
    figures = cluster.status.resource_summary if cluster.status else None
    unbound = amounts(figures.allocating) if figures and figures.allocatable_modelings else {}
    ready, has_changed = bool(new and cluster.ready), new != old or unbound != heard.unbound
    holds.has_grown |= member.stale and ready and not heard.ready
    holds.note(ready=ready, unbound=unbound)
    member.set_stale(member.stale, fall_back=ready)
    if new is None or cluster.ready is False:  # An unreachable cluster shows its last figures.
        return
    holds.note(summarised=now)
    if decides and has_changed:
        fall = {r: n - new.spare.get(r, 0) for r, n in old.spare.items()} if old else {}
        _settle_on_new_summary(holds, fall, now)


def settle_shown(holds: MemberHolds, key: str, now: float, fall: Amounts | None = None) -> None:
    """Let go of the shown pods that the summary counts.

    With `fall`, only of as many as the summary has just lost room for.
    """
    hold, shown = holds.member.holds.get(key), holds.shown[key]
    if hold is None:
        holds.show(key, None)
        return
    target, size = sum(part.target for part in hold.parts), hold.parts[0].size
    pending = max(pods_in(holds.heard.unbound, part.size) for part in hold.parts)
    missing, held = max(target - max(shown.bound, shown.created - pending), 0), _held_pods(hold)
    if fall is not None:
        if not held:
            return
        gone = max(min(held - missing, pods_in(fall, size)), 0)
        add_to(fall, size, -gone)
        missing = held - gone
    if missing == 0 or missing < held:
        holds.shrink(key, _with_pods(hold, missing))
    if missing <= max(target - shown.created, 0):
        holds.show(key, None)
    elif fall is None:
        holds.show(key, shown._replace(at=now - CROSSING_SECONDS))


def note_shown(holds: MemberHolds, key: str, created: int, bound: int, now: float) -> None:
    before = holds.shown.get(key)
    if key in holds.member.holds and not (before and before[:2] == (created, bound)):
        holds.show(key, Shown(created, bound, now) if created else None)


def pods_in(amounts: Amounts, size: Amounts) -> int:
    """How many pods of this size the amounts could be. Not every producer counts pod slots."""
    counts = (
        amounts.get(resource, 0) // each for resource, each in size.items() if resource != PODS
    )
    return max(min(counts, default=amounts.get(PODS, 0)), 0)


def _settle_on_new_summary(holds: MemberHolds, fall: Amounts, now: float) -> None:
    for key, shown in sorted(holds.shown.items(), key=lambda item: item[1].at):
        if now - shown.at < CROSSING_SECONDS:
            settle_shown(holds, key, now, fall)
            continue
        # The part of the fall that these pods explain is no sign of any others.
        add_to(fall, _on_summary(holds, key), -1)
        settle_shown(holds, key, now)
        add_to(fall, _on_summary(holds, key))


def _on_summary(holds: MemberHolds, key: str) -> Amounts:
    hold = holds.member.holds.get(key)
    return hold.debits.get(SUMMARY, {}) if hold else {}


def _held_pods(hold: Hold) -> int:
    """0 if it cannot shrink by pods: a status does not say which part, or which node, one is of."""
    spots = hold.parts[0].spots
    is_plain = len(hold.parts) == 1 and not hold.replacing and len(spots) == 1
    return spots.get(SUMMARY, 0) if is_plain else 0


def _with_pods(hold: Hold, pods: int) -> Hold | None:
    if not pods:
        return None
    (part,) = hold.parts
    part = part._replace(spots={SUMMARY: pods}, uncharged=min(part.uncharged, pods))
    debit = {resource: each * pods for resource, each in requested(part.size).items()}
    return replace(hold, parts=[part], debits={**hold.debits, SUMMARY: debit})


def _has_risen(old: Summary, new: Summary) -> bool:
    if exceeds(new.free, old.free) or exceeds(new.spare, old.spare):
        return True
    if len(new.grades) != len(old.grades):
        return True
    # The same room in fewer, larger nodes takes larger pods.
    larger = 0
    for (_, had), (_, has) in zip(reversed(old.grades), reversed(new.grades), strict=True):
        if (larger := larger + has - had) > 0:
            return True
    return False
