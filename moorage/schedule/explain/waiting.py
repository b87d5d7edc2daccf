"""What to say of a binding that waits: for room, for those ahead, for its budget or to move."""

from collections.abc import Iterator
from dataclasses import replace

from moorage.api.base import to_timestamp
from moorage.api.binding import Reason
from moorage.api.quantity import PODS, Amounts, format_amount
from moorage.estimate.estimator import Request
from moorage.estimate.limit import Limit
from moorage.estimate.member.sources import fits
from moorage.estimate.pods.size import pod_requests
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.rules.node_selection import no_node_is_left
from moorage.schedule.attempt import Attempt
from moorage.schedule.explain.ahead import MOST_NAMED, Rehearsal
from moorage.schedule.explain.remedies import Trial, remedies
from moorage.schedule.snapshot import Snapshot


def describe(amounts: Amounts) -> str:
    """As in `cpu 500m, memory 1Gi`."""
    listed = (f"{name} {format_amount(name, value)}" for name, value in sorted(amounts.items()))
    return ", ".join(listed) or "no requests"


def notes_on(tried: Rehearsal, snapshot: Snapshot) -> Iterator[str]:
    outcome, decision = tried.outcome, tried.outcome.decision
    for kept in tried.kept_from_it[:MOST_NAMED]:
        what = _kept(kept.resources)
        until = f" to start at {to_timestamp(at)}" if (at := kept.expected_start) else ""
        yield f"{kept.binding} is ahead of it, and keeps {what} in {kept.cluster}{until}."
    if decision and decision.reason is Reason.QUOTA_EXCEEDED:
        for key in tried.budget_keepers[:MOST_NAMED]:
            yield f"{key} is ahead of it, and keeps what is freed of the budget."
    if tried.expected_start:
        start = to_timestamp(tried.expected_start)
        yield f"By the time limits of the jobs that run, it is expected to start by {start}."
    for kept in tried.kept_by_it[:MOST_NAMED]:
        others = "the bindings behind it" if kept.from_equals else "lower priorities"
        yield f"It keeps {_kept(kept.resources)} in {kept.cluster} from {others}."
    for victim in outcome.victims[:MOST_NAMED]:
        left = ", ".join(f"{name}={n}" for name, n in victim.binding.targets.items()) or "nothing"
        yield f"It would preempt {victim.binding.key}, and leave it {left}."
    if outcome.waiting:
        yield outcome.waiting
    elif outcome.moves and not outcome.victims:
        yield f"A move is due ({outcome.why})."
    if decision and decision.lacks_room and tried.awaits_nodes:
        yield "It needs nodes that are cordoned or not ready, and keeps no room meanwhile."
    elif decision and decision.lacks_room and not tried.could_ever_fit:
        yield "It will never fit these clusters, even if nothing else runs, so it keeps no room."
    if decision and decision.shortfall and snapshot.rules.fair_share:
        share = tried.budgets.share(outcome.binding.namespace)
        yield f"Its namespace's share is {share:.1%} for its weight, and the least goes first."


def changes_for(tried: Rehearsal, snapshot: Snapshot) -> list[str]:
    """What would let it be placed, the smallest change first."""
    attempt, decision = tried.outcome.attempt, tried.outcome.decision
    assert attempt.options is not None
    trial = Trial(attempt.binding, snapshot.fleet, tried.situation, attempt.options)
    if decision and decision.reason is Reason.SUCCESS:
        return ["None: as things stand now, it fits."]
    if decision and decision.reason is Reason.QUOTA_EXCEEDED:
        return [tried.budgets.remedy(attempt, trial.decision().targets)]
    if (
        tried.kept_from_it
        and not trial.succeeds()
        and trial.with_situation(rooms=tried.free).succeeds()
    ):
        ahead = ", ".join(dict.fromkeys(kept.binding for kept in tried.kept_from_it))
        return [f"Wait for {ahead} to be placed, or give it a higher priority: the room is kept."]

    def limit(name: str) -> str:
        demand = attempt.demand_in(name)
        return snapshot.estimator.estimate(
            snapshot.member(name), Request(demand)
        ).limited_by.message

    wanted = trial.decision().wanted
    too_small = {
        name: why for name in wanted if (why := _outsizes_every_node(attempt, snapshot, name))
    }
    silent = [name for name in wanted if name not in tried.free]
    found = [f"Restore the watch on {', '.join(silent[:MOST_NAMED])}."] if silent else []
    barred = {name: why for name in wanted if (why := _bars_its_pods(attempt, snapshot, name))}
    found += remedies(replace(trial, passed_over={*too_small, *silent, *barred}), limit)
    if tried.awaits_nodes:
        found.insert(0, "Uncordon its nodes, or bring them back to Ready.")
    if barred.keys() == set(wanted) - too_small.keys():
        named = list(barred.items())[:MOST_NAMED]
        found += [f"Mend what keeps its pods out of {name}: {why}." for name, why in named]
    if wanted and len(too_small) == len(wanted):
        found.append(f"Have each pod request less: {too_small[wanted[0]]}.")
    return found


def _bars_its_pods(attempt: Attempt, snapshot: Snapshot, name: str) -> str:
    """Why no room, however much, would take one of its pods."""
    room = snapshot.member(name).room.with_pools()
    unit = admit_unit(room.facts, attempt.demand_in(name))
    if isinstance(unit, Limit):
        return unit.message
    if isinstance(charged := snapshot.estimator.counter.charges(room.facts, unit), Limit):
        return charged.message
    for pod, _ in unit if room.source.knows_nodes else ():
        if (eligible := room.nodes.eligible(pod.selection)) is not None and not eligible.any():
            return no_node_is_left(room.nodes, pod).message
    return ""


def _outsizes_every_node(attempt: Attempt, snapshot: Snapshot, name: str) -> str:
    """Why no freed room and no further node like the member's own would take one of its pods."""
    empty = snapshot.member(name).room.with_pools().emptied()
    if not (empty.source.knows_nodes and len(empty.nodes)):
        return ""
    for shape, _ in attempt.demand_in(name).parts:
        size = pod_requests(shape.spec)
        if not empty.fits(size).any():
            lacking = {r: n for r, n in size.items() if not empty.fits({r: n}).any()}
            beside = " beside its DaemonSets" * bool(
                fits(empty.nodes.rows, empty.nodes.allocatable, size).any()
            )
            return f"no node in {name} has {describe(lacking or size)}{beside}"
    return ""


def _kept(resources: Amounts) -> str:
    own = {name: amount for name, amount in resources.items() if name != PODS}
    return describe(own) if own else "whatever is freed"
