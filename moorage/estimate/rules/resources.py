"""A node takes a pod while it has a pod slot and the pod's requests free."""

from collections.abc import Callable, Hashable

import numpy as np

from moorage.api.quantity import format_amount
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.member.sources import worded
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.rule import NodeFit, Rule


class Resources(Rule):
    def bound(self, fit: NodeFit) -> None:
        fit.caps = np.minimum(fit.caps, fit.room.fits(fit.pod.size))

    def pattern(self, pod: AdmittedPod) -> Hashable:
        """Sizes are what is counted on top of a pattern."""
        return ()


def scarce_resource(
    room: FreeRoom, pod: AdmittedPod, among: BoolArray, phrase: Callable[[str], str]
) -> tuple[str, str]:
    """The resource that runs out first on most of these nodes, and a sentence on it."""
    rows, fits = room.nodes.rows, room.fits(pod.size)

    def needs(resource: str) -> str:
        return f"needs {worded(resource, pod.size[resource])}".replace(resource, phrase(resource))

    if missing := sorted(pod.size.keys() - rows.keys()):
        return missing[0], f"{needs(missing[0])}; no node has any"
    left = {r: room.free[rows[r]] - fits * value for r, value in sorted(pod.size.items())}
    short = {r: (left[r] < pod.size[r]) & among for r in left}
    resource = max(short, key=lambda r: np.count_nonzero(short[r]))
    free = room.free[rows[resource]]
    where = f"runs out first on {np.count_nonzero(short[resource])} of {among.sum()} nodes"
    if fits[among].any():
        total = format_amount(resource, sum(free[short[resource]].clip(0).tolist()))
        return resource, f"{needs(resource)}, which {where}, with {total} free there"
    most = format_amount(resource, int(free.max(where=among, initial=0)))
    return resource, f"{needs(resource)}; the most free on a node is {most}; it {where}"
