"""Says what stops the next unit, and what the count assumes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from moorage.api.quantity import format_amount
from moorage.estimate.facts import POOLS, Debits, scarcest
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.node_pools import pool_notes, pool_of
from moorage.estimate.member.sources import total_free, worded
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod, Unit
from moorage.estimate.room.sets.counting import MOST_SETS_TRIED, is_tried_set_by_set, size_of
from moorage.estimate.rules import table
from moorage.estimate.rules.domains import sure_count
from moorage.estimate.rules.node_selection import excluded_nodes, no_node_is_left
from moorage.estimate.rules.resources import scarce_resource
from moorage.estimate.rules.rule import NodeFit
from moorage.estimate.rules.table import node_fit, rules_for

_NO_PODS = Limit("NoCapacity", "", "it has no pods, so any member with nodes or a summary takes it")


def charge_limit(room: FreeRoom, charged: Debits, count: int) -> Limit:
    """The accounts that allow only `count`. The one with the least to spare is named first."""
    tied = []
    for account, each in charged.items():
        free = room.account_free(account)
        allowed, key = scarcest(free, each)
        if allowed == count:
            limits = filter(None, (rule.exhausted(room, account, each) for rule in table.RULES))
            plain = f"{account} has {free.get(key, 0)} {key} free, and each takes {each[key]}"
            spare = min(free.get(k, 0) / value for k, value in each.items())
            tied.append((spare, next(limits, Limit("Account", account, plain))))
    tied.sort(key=lambda ranked: ranked[0])
    return replace(tied[0][1], message="; ".join(limit.message for _, limit in tied))


def node_limit(room: FreeRoom, unit: Unit, is_set: bool, count: int) -> Limit:
    if not unit:
        return _NO_PODS
    if limit := room.source.limit(room.held_on(SUMMARY), size_of(unit), is_set, count):
        return limit
    if not is_set:
        return _pod_limit(node_fit(room, unit[0][0]))
    fits = [(node_fit(room, pod), pods) for pod, pods in unit]
    fit, each = min(fits, key=lambda part: part[0].count() // part[1])
    if fit.count() // each > count:
        if count == MOST_SETS_TRIED and is_tried_set_by_set(room, unit):
            return Limit(
                "Sets", "", f"more may fit: sets with such rules are counted up to {count}"
            )
        return _shared_resource(room, unit, [fit for fit, _ in fits])
    limit = _pod_limit(fit)
    message = f"a set has {each} pods of a kind of which {fit.count()} fit: {limit.message}"
    return replace(limit, message=message)


def notes(room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
    yield from pod.notes
    for rule in rules_for(pod):
        yield from rule.notes(room, pod)
        if rule.checks and not room.source.knows_nodes:
            yield f"only {room.source.known} is known, so {rule.checks} go unchecked"


def on_pools(room: FreeRoom, unit: Unit, more: int) -> Iterator[str]:
    """`room` has the pools' nodes, and `more` units fit for that."""
    if room.facts.of_kind(POOLS) and not room.source.knows_nodes:
        yield f"only {room.source.known} is known, so its node pools are not counted"
        return
    used: list[str] = []
    if more > 0:
        fitting = np.any([node_fit(room, pod).caps > 0 for pod, _ in unit], axis=0)
        fitting[: room.nodes.existing] = False
        used = sorted({pool_of(room.nodes.accounts[column]) for column in fitting.nonzero()[0]})
        pools = f"the pool{'s' * (len(used) > 1)} {', '.join(used)}" if used else "its pools"
        yield f"new nodes of {pools} would take {more} more"
    yield from pool_notes(room.facts, used)


def _pod_limit(fit: NodeFit) -> Limit:
    """What keeps it from the most nodes, of those that it selects and has the resources for."""
    pod, count = fit.pod, fit.count()
    eligible = fit.nodes.eligible(pod.selection)
    scope = "" if eligible is None else f"; {excluded_nodes(fit.nodes, pod)}"
    eligible = np.ones(len(fit.nodes), bool) if eligible is None else eligible
    if not eligible.any():
        return no_node_is_left(fit.nodes, pod)
    if fit.ceiling and count < sure_count(fit.caps, fit.domains):
        return fit.ceiling[1]
    fits = fit.by_size * eligible
    if count < fit.caps.sum():
        rule = min(fit.domains, key=lambda rule: sure_count(fit.caps, [rule]))
        message = f"{rule.reason}; the nodes have resources for {fits.sum()}"
        return Limit(rule.kind, rule.key, message + scope)
    # A node that would take no more pods anyway says nothing about what to change.
    kept_out = fit.caps < fits
    if fit.applied and kept_out.any():
        nodes = [np.count_nonzero((cap.most <= fit.caps) & kept_out) for cap in fit.applied]
        limit = fit.applied[nodes.index(closed := max(nodes))].limit
        if not count or closed >= np.count_nonzero(eligible & ~kept_out):
            where = f"on {closed} of {eligible.sum()} nodes that could run it"
            return replace(limit, message=f"{where}, {limit.message}{scope}")
    resource, message = scarce_resource(fit, eligible & ~kept_out, lambda r: _named(r)[1])
    return Limit(_named(resource)[0], resource, message + scope)


def _shared_resource(room: FreeRoom, unit: Unit, fits: list[NodeFit]) -> Limit:
    """Each part alone would fit more often, so name the resource that they compete for most."""
    usable, needs = np.any([fit.caps > 0 for fit in fits], axis=0), size_of(unit)
    free = {r: total_free(room.free[room.nodes.rows[r]], usable) for r in needs}
    resource = min(needs, key=lambda r: (free[r] / needs[r], room.nodes.rows[r]))
    kind, phrase = _named(resource)
    message = (
        f"no further set packs onto the nodes: one needs "
        f"{worded(resource, needs[resource]).replace(resource, phrase)}, and "
        f"{format_amount(resource, free[resource])} is free, spread over {usable.sum()} nodes"
    )
    return Limit(kind, resource, message)


def _named(resource: str) -> tuple[str, str]:
    names = filter(None, (rule.resource(resource) for rule in table.RULES))
    return next(names, ("Resource", resource))
