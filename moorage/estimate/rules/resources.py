"""A node takes a pod while it has a pod slot and the pod's requests free."""

from collections.abc import Callable, Hashable

import numpy as np

from moorage.api.quantity import format_amount
from moorage.estimate.member.nodes import BoolArray
from moorage.estimate.member.sources import total_free, worded
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.rule import NodeFit, Rule


class Resources(Rule):
    def bound(self, fit: NodeFit) -> None:
        fit.caps = np.minimum(fit.caps, fit.by_size)

    def pattern(self, pod: AdmittedPod) -> Hashable:
        """Sizes are what is counted on top of a pattern."""
        return ()


def scarce_resource(
    fit: NodeFit, among: BoolArray, phrase: Callable[[str], str]
) -> tuple[str, str]:
    """The resource that runs out first on most of these nodes, and a sentence on it."""
    room, pod, rows, fits = fit.room, fit.pod, fit.nodes.rows, fit.by_size

    def needs(resource: str) -> str:
        return f"needs {worded(resource, pod.size[resource])}".replace(resource, phrase(resource))

    if missing := sorted(pod.size.keys() - rows.keys()):
        return missing[0], f"{needs(missing[0])}; no node has any"
    short = {r: (room.free[rows[r]] - fits * n < n) & among for r, n in sorted(pod.size.items())}
    resource = max(short, key=lambda r: np.count_nonzero(short[r]))
    free, nodes = room.free[rows[resource]], np.count_nonzero(short[resource])
    where = f"runs out first on {nodes} of {np.count_nonzero(among)} nodes"
    if fits.any(where=among):
        total = format_amount(resource, total_free(free, short[resource]))
        return resource, f"{needs(resource)}, which {where}, with {total} free there"
    most = format_amount(resource, int(free.max(where=among, initial=0)))
    return resource, f"{needs(resource)}; the most free on a node is {most}; it {where}"
