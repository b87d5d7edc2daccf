"""A pod runs only on uncordoned nodes that it selects and whose taints it tolerates."""

from collections.abc import Hashable, Iterator

import numpy as np

from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import Nodes
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.rule import NodeFit, Rule


class NodeSelection(Rule):
    def bound(self, fit: NodeFit) -> None:
        if (eligible := fit.nodes.eligible(fit.pod.selection)) is not None:
            fit.caps = fit.caps * eligible

    def goes_unchecked(self, room: FreeRoom, pod: AdmittedPod) -> bool:
        return not room.source.knows_nodes and bool(_terms(pod))

    def notes(self, room: FreeRoom, pod: AdmittedPod) -> Iterator[str]:
        if self.goes_unchecked(room, pod):
            known, terms = room.source.known, ", ".join(_terms(pod))
            yield f"only {known} is known, so its choice of nodes ({terms}) goes unchecked"

    def pattern(self, pod: AdmittedPod) -> Hashable:
        return pod.selection


def no_node_is_left(nodes: Nodes, pod: AdmittedPod) -> Limit:
    selected, numbers = nodes.selected(pod.selection), excluded_nodes(nodes, pod)
    if not selected.any():
        terms = ", ".join(_terms(pod))
        return Limit("NodeSelector", terms, f"{numbers} ({terms})")
    # A cordoned node also has a taint that says so, and the cordon is the plainer cause.
    cordoned = selected & ~nodes.uncordoned(pod.selection)
    tainted = selected & ~cordoned
    if tainted.sum() >= cordoned.sum() and (taint := nodes.first_taint(pod.selection, tainted)):
        return Limit("Taint", taint.key, f"{numbers}, such as {taint}")
    return Limit("Cordon", nodes.names[int(cordoned.argmax())], numbers)


def excluded_nodes(nodes: Nodes, pod: AdmittedPod) -> str:
    selected = nodes.selected(pod.selection)
    uncordoned = selected & nodes.uncordoned(pod.selection)
    matching, open_ = np.count_nonzero(selected), np.count_nonzero(uncordoned)
    tainted = np.count_nonzero(uncordoned & ~nodes.tolerated(pod.selection))
    phrases = {
        f"{matching} of {len(nodes)} nodes match the selector": matching < len(nodes),
        f"{matching - open_} of {matching} nodes are cordoned": open_ < matching,
        f"{tainted} of {open_} nodes have a taint that it does not tolerate": tainted > 0,
    }
    return "; ".join(phrase for phrase, applies in phrases.items() if applies)


def _terms(pod: AdmittedPod) -> list[str]:
    selection = pod.selection
    terms = [f"{key}={value}" for key, value in sorted(selection.selector.items())]
    return (
        terms + ["node affinity"] * bool(selection.affinity) + ["nodeName"] * bool(selection.name)
    )
