"""Counts room on a space: what its nodes take, lowered by the plugins that are on."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from moorage.api.base import MAX_COUNT
from moorage.api.errors import InvalidInput
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.nodes import IntArray
from moorage.estimate.pods import quota_usage
from moorage.estimate.pods.admitted import AdmittedPod, Unit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.node_fit import count_pods
from moorage.estimate.room.sets.counting import count_sets
from moorage.estimate.rules.quota import PLUGINS


class RoomCounter:
    def __init__(self, disabled_plugins: Iterable[str]) -> None:
        disabled = set(disabled_plugins)
        if unknown := sorted(disabled - PLUGINS.keys()):
            known = ", ".join(PLUGINS)
            raise InvalidInput(f"no estimator plugin is named {unknown[0]!r}; choose from {known}")
        self._plugins = [plugin for name, plugin in PLUGINS.items() if name not in disabled]
        self.holds_quotas = quota_usage.KIND not in disabled

    def count(self, space: FreeRoom, demand: Demand) -> int:
        unit = admit_unit(space, demand)
        if isinstance(unit, Limit):
            return 0
        count = count_on_nodes(space, unit, demand.is_set)
        opinion = self.opinion(space, unit)
        return count if opinion is None else min(count, opinion[0])

    def allowed(
        self, space: FreeRoom, namespace: str, pods: tuple[AdmittedPod, ...]
    ) -> IntArray | None:
        """The lowest count that a plugin gives for each pod alone, if any has a say."""
        concerned = (plugin for plugin in self._plugins if plugin.concerns(space, namespace))
        rooms = [plugin.rooms(space, namespace, pods) for plugin in concerned]
        return reduce(np.minimum, rooms) if rooms else None

    def opinion(self, space: FreeRoom, unit: Unit) -> tuple[int, Limit] | None:
        """The lowest count that a plugin gives."""
        lowest = None
        for plugin in self._plugins:
            opinion = plugin.room(space, unit)
            if opinion and (lowest is None or opinion[0] < lowest[0]):
                lowest = opinion
        return lowest


def admit_unit(space: FreeRoom, demand: Demand) -> Unit | Limit:
    """The demand's pods as the member admits them, leaving out parts with none."""
    unit = []
    for shape, pods in demand.parts:
        if pods:
            pod = space.inventory.admit(shape.key)
            if isinstance(pod, Limit):
                return pod
            unit.append((pod, pods))
    return unit


def count_on_nodes(space: FreeRoom, unit: Unit, is_set: bool) -> int:
    if not unit:
        return MAX_COUNT if space.layout.summary or len(space.nodes) else 0
    return count_sets(space, unit) if is_set else count_pods(space, unit[0][0])
