"""Says what stops the next pod, once the nodes have taken all that they can."""

import numpy as np

from moorage.api.quantity import PODS, format_amount
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray, Nodes
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.pods.admitted import AdmittedPod, NodeClaim, Unit
from moorage.estimate.room.node_fit import NodeFit, count_pods, scarcest
from moorage.estimate.room.sets.counting import summary_bound
from moorage.estimate.rules.topology_spread import sure_count

_NO_CAPACITY = Limit("NoCapacity", "", "the member reports neither nodes nor a resource summary")


def explain_pods(space: FreeRoom, pod: AdmittedPod) -> tuple[int, Limit]:
    """The same count as `count_pods`, with its limit."""
    if space.layout.summary:
        count = count_pods(space, pod)
        bound = scarcest(space.account_free(SUMMARY), pod.size)
        return count, _summary_limit(space, [(pod, 1)], count, *bound)
    if not len(space.nodes):
        return 0, _NO_CAPACITY
    prospect = NodeFit(space, pod)
    count = prospect.count()
    return count, _node_limit(space, pod, prospect, count)


def explain_sets(space: FreeRoom, unit: Unit, count: int) -> Limit:
    if space.layout.summary:
        return _summary_limit(space, unit, count, *summary_bound(space, unit))
    alone = [(*explain_pods(space, pod), pods) for pod, pods in unit]
    pods, limit, each = min(alone, key=lambda part: part[0] // part[2])
    if pods // each > count:
        return _shared_resource(space, unit)
    message = f"a set has {each} pods of a kind of which {pods} fit: {limit.message}"
    return Limit(limit.kind, limit.name, message)


def _shared_resource(space: FreeRoom, unit: Unit) -> Limit:
    """Each part alone would fit more often, so name the resource that they compete for most."""
    usable = np.any([NodeFit(space, pod).caps > 0 for pod, _ in unit], axis=0)
    free = {r: sum(space.free[row][usable].clip(0).tolist()) for r, row in space.nodes.rows.items()}
    needs = {r: sum(pod.size.get(r, 0) * pods for pod, pods in unit) for r in free}
    resource = min((r for r in needs if needs[r]), key=lambda r: free[r] / needs[r])
    message = (
        f"no further set packs onto the nodes: one needs {_amount(resource, needs[resource])}, and "
        f"{format_amount(resource, free[resource])} is free, spread over {usable.sum()} nodes"
    )
    return Limit("Resource", resource, message)


def _summary_limit(space: FreeRoom, unit: Unit, count: int, bound: int, resource: str) -> Limit:
    graded = space.layout.graded
    if graded and any(space.nodes.eligible(pod.claim) is not None for pod, _ in unit):
        return Limit("Grades", "", "only resource grades are known, and they have no node labels")
    needs = _amount(resource, sum(pod.size.get(resource, 0) * pods for pod, pods in unit))
    if count < bound or (graded and resource != PODS):
        message = f"needs {needs}; the {len(space.nodes)} nodes of the resource grades fit no more"
        return Limit("Grades", resource, message)
    free = format_amount(resource, max(space.account_free(SUMMARY).get(resource, 0), 0))
    return Limit("Summary", resource, f"needs {needs}; the cluster's summary has {free} free")


def _node_limit(space: FreeRoom, pod: AdmittedPod, prospect: NodeFit, count: int) -> Limit:
    total = len(space.nodes)
    eligible = np.ones(total, bool) if prospect.eligible is None else prospect.eligible
    candidates = int(np.count_nonzero(eligible))
    if not candidates:
        return _claim_limit(space.nodes, pod.claim)
    scope = "" if candidates == total else f"; {_claim_numbers(space.nodes, pod.claim)}"
    if prospect.rules and count < prospect.caps.sum():
        rule = min(prospect.rules, key=lambda rule: sure_count(prospect.caps, [rule]))
        message = f"{rule.reason}; the nodes have resources for {prospect.fits.sum()}"
        return Limit(rule.kind, rule.key, message + scope)
    out_of_resources = eligible
    if prospect.barriers:
        # A node that would take no more pods anyway says nothing about what to change.
        kept_out = prospect.caps < prospect.fits
        out_of_resources = eligible & ~kept_out
        barrier = max(prospect.barriers, key=lambda b: np.count_nonzero(b.closed & kept_out))
        closed = np.count_nonzero(barrier.closed & kept_out)
        if closed and (not count or closed >= np.count_nonzero(out_of_resources)):
            message = f"on {closed} of {candidates} nodes that could run it, {barrier.reason}"
            return Limit(barrier.kind, barrier.name, message + scope)
    resource, message = _scarce_resource(space, pod, prospect, out_of_resources)
    return Limit("Resource", resource, message + scope)


def _scarce_resource(
    space: FreeRoom, pod: AdmittedPod, prospect: NodeFit, among: BoolArray
) -> tuple[str, str]:
    rows = space.nodes.rows
    if missing := sorted(pod.size.keys() - rows.keys()):
        return missing[0], f"needs {_amount(missing[0], pod.size[missing[0]])}; no node has any"
    left = {r: space.free[rows[r]] - prospect.fits * value for r, value in sorted(pod.size.items())}
    short = {r: (left[r] < pod.size[r]) & among for r in left}
    resource = max(short, key=lambda r: np.count_nonzero(short[r]))
    free, needs = space.free[rows[resource]], f"needs {_amount(resource, pod.size[resource])}"
    where = f"{np.count_nonzero(short[resource])} of {np.count_nonzero(among)} nodes"
    if prospect.fits[among].any():
        total = format_amount(resource, sum(free[short[resource]].clip(0).tolist()))
        return resource, f"{needs}, which runs out first on {where}, with {total} free there"
    most = format_amount(resource, int(free.max(where=among, initial=0)))
    return resource, f"{needs}; the most free on a node is {most}; it runs out first on {where}"


def _claim_limit(nodes: Nodes, claim: NodeClaim) -> Limit:
    selected, numbers = nodes.selected(claim), _claim_numbers(nodes, claim)
    if not selected.any():
        terms = [f"{key}={value}" for key, value in sorted(claim.selector.items())]
        terms += ["node affinity"] * bool(claim.affinity) + ["nodeName"] * bool(claim.name)
        return Limit("NodeSelector", ", ".join(terms), f"{numbers} ({', '.join(terms)})")
    # A cordoned node also has a taint that says so, and the cordon is the plainer cause.
    cordoned = selected & ~nodes.uncordoned(claim)
    tainted = selected & ~cordoned
    if tainted.sum() >= cordoned.sum() and (taint := nodes.first_taint(claim, tainted)):
        return Limit("Taint", taint.key, f"{numbers}, such as {taint}")
    return Limit("Cordon", nodes.names[int(cordoned.argmax())], numbers)


def _claim_numbers(nodes: Nodes, claim: NodeClaim) -> str:
    selected = nodes.selected(claim)
    uncordoned = selected & nodes.uncordoned(claim)
    matching, open_ = np.count_nonzero(selected), np.count_nonzero(uncordoned)
    tainted = np.count_nonzero(uncordoned & ~nodes.tolerated(claim))
    phrases = {
        f"{matching} of {len(nodes)} nodes match the selector": matching < len(nodes),
        f"{matching - open_} of {matching} nodes are cordoned": open_ < matching,
        f"{tainted} of {open_} nodes have a taint that it does not tolerate": tainted > 0,
    }
    return "; ".join(phrase for phrase, applies in phrases.items() if applies)


def _amount(resource: str, value: int) -> str:
    if resource == PODS:
        return "a pod slot" if value == 1 else f"{value} pod slots"
    return f"{format_amount(resource, value)} {resource}"
