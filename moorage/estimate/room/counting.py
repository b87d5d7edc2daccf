"""The plain computation of room: what the nodes take, lowered by what the pods are charged."""

from collections.abc import Iterable

from moorage.api.base import MAX_COUNT
from moorage.api.errors import InvalidInput
from moorage.api.quantity import MAX_AMOUNT
from moorage.estimate.facts import Debits, scarcest
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods import quota_usage
from moorage.estimate.pods.admitted import Unit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.room.picking import count_pods
from moorage.estimate.room.sets.counting import count_sets
from moorage.estimate.room.topology import roomiest, topology_of
from moorage.estimate.rules.table import admit, charges, still_to_take


class RoomCounter:
    def __init__(self, disabled_plugins: Iterable[str]) -> None:
        disabled, known = set(disabled_plugins), quota_usage.KIND
        if unknown := sorted(disabled - {known}):
            raise InvalidInput(f"no estimator plugin is named {unknown[0]!r}; choose from {known}")
        self.holds_quotas = not disabled

    def count(self, room: FreeRoom, demand: Demand) -> int:
        if (topology := topology_of(demand)) and topology.required and room.source.knows_nodes:
            return roomiest(self.count, room, demand, topology.key)[0]
        unit = admit_unit(room.facts, demand)
        if isinstance(unit, Limit):
            return 0
        return count_on_nodes(room, unit, demand.is_set, self.allowed(room, unit))

    def charges(self, facts: ParsedFacts, unit: Unit) -> Debits | Limit:
        return charges(facts, unit) if self.holds_quotas else {}

    def once(self, facts: ParsedFacts, unit: Unit) -> Debits:
        return still_to_take(facts, unit[0][0]) if unit and self.holds_quotas else {}

    def allowed(self, room: FreeRoom, unit: Unit) -> int:
        """How many units the accounts that they are charged to have room for."""
        return allowed(room, self.tightest(room, unit))

    def tightest(self, room: FreeRoom, unit: Unit) -> Debits | Limit:
        """What each unit is charged, or what its workload is if there is no room even for that."""
        once = self.once(room.facts, unit)
        return once if once and not allowed(room, once) else self.charges(room.facts, unit)


def allowed(room: FreeRoom, charged: Debits | Limit) -> int:
    if isinstance(charged, Limit):
        return 0
    counts = [scarcest(room.account_free(account), each)[0] for account, each in charged.items()]
    return min(counts, default=MAX_AMOUNT)


def admit_unit(facts: ParsedFacts, demand: Demand) -> Unit | Limit:
    """The demand's pods as the member admits them, leaving out parts with none."""
    unit = []
    for shape, pods in demand.parts:
        if pods:
            pod = admit(facts, shape.key)
            if isinstance(pod, Limit):
                return pod
            unit.append((pod, pods))
    return unit


def count_on_nodes(room: FreeRoom, unit: Unit, is_set: bool, most: int) -> int:
    if not (most and len(room.nodes)):
        return 0
    if not unit:
        return MAX_COUNT
    return count_sets(room, unit, most) if is_set else min(count_pods(room, unit[0][0]), most)
