"""The room that a member would have once other bindings' pods had gone, and taking that room."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits, merge, requested
from moorage.estimate.holds.making import RoomRequest, promise, without_own_pods
from moorage.estimate.limit import Limit
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold
from moorage.estimate.member.summary import SUMMARY
from moorage.estimate.room.counting import admit_unit
from moorage.estimate.room.debits import freed_by, own_use, positive
from moorage.estimate.rules.table import node_fit
from moorage.estimate.wave.wave_room import WaveRoom


@dataclass(frozen=True, slots=True)
class Vacancy:
    """What a binding gives up in one member."""

    binding: str
    hold: Hold | None
    """What it still holds afterwards."""
    groups: Sequence[str]
    credit: Debits
    """What its running pods take, and will go on taking until they are seen to go."""
    pods: Sequence[tuple[Amounts, int]] = ()
    """Their sizes and numbers, in a member whose nodes are not known."""


class Vacating:
    """For one binding that wants the room. It has been counted in each cluster that is named."""

    def __init__(self, wave: WaveRoom, request: RoomRequest) -> None:
        self._wave, self._request = wave, request

    def vacancy(self, victim: RoomRequest, name: str, lost: int) -> Vacancy:
        """Pods that have not arrived go first, and then those on the most crowded nodes."""
        room, victim = self._room(name), victim.in_cluster(name)
        current, hold = victim.current[name], room.hold(victim.binding)
        staying, credit, pods = current - lost, Debits(), list[tuple[Amounts, int]]()
        if not room.source.knows_nodes:
            pods = _in_the_summary(room, victim, hold, lost)
            for size, count in pods:
                merge(credit, _credit(room, size, {SUMMARY: count}))
        elif not staying:
            return Vacancy(victim.binding, None, *own_use(room.facts, victim.owner))
        else:
            size, spots = _running(room, victim.owner)
            turns = sorted((-rank, node) for node, n in spots.items() for rank in range(n))
            going = Counter(node for _, node in turns[: max(len(turns) - staying, 0)])
            credit = _credit(room, size, going)
        if hold and staying:
            hold = promise(self._wave.counter, room, victim, current, staying).hold
        return Vacancy(victim.binding, hold if staying else None, (), credit, pods)

    def leaving(self, name: str, owners: Iterable[str]) -> Vacancy | None:
        """What comes free with no further victim: terminating pods, and those of these owners."""
        if not (room := self._room(name)).source.knows_nodes:
            return None
        groups, credit = room.facts.pods.terminating(), Debits()
        for owner in owners:
            groups += room.facts.pods.owned_by(owner)
            merge(credit, room.facts.owner(owner).charged)
        return Vacancy("/", None, groups, credit | freed_by(room.facts, groups)) if groups else None

    def short_of(self, name: str, units: int) -> set[str]:
        """The requests of which the cluster has too little, even if all else were plenty."""
        room, short = self._room(name), set()
        unit = admit_unit(room.facts, self._request.in_cluster(name).demand)
        for pod, each in () if isinstance(unit, Limit) else unit:
            eligible = room.nodes.eligible(pod.selection) if room.source.knows_nodes else None
            for resource, amount in pod.requests.items():
                fitting = room.fits({resource: amount})
                if (fitting if eligible is None else fitting * eligible).sum() < each * units:
                    short.add(resource)
        return short

    def room(self, name: str, vacancies: Sequence[Vacancy]) -> int:
        room, request = self._without(name, vacancies), self._request.in_cluster(name)
        if request.replacing:
            room = without_own_pods(room, request)
        return self._wave.counter.count(room, request.demand)

    def fewest(self, name: str, others: Sequence[Vacancy], victim: RoomRequest, need: int) -> int:
        """How many replicas the victim must lose for `need` units to fit, whichever pods go."""
        current = victim.current[name]

        def enough(lost: int) -> bool:
            return self.room(name, [*others, self.vacancy(victim, name, lost)]) >= need

        lost = bisect_left(range(current), True, 1, key=enough)
        size, spots = _running(self._room(name), victim.owner)
        running = sum(spots.values())
        if len(spots) < 2 or current - lost >= running or not self._room(name).source.knows_nodes:
            return lost
        # Its controller chooses the pods, and may choose those that help least.
        arrived = self.vacancy(victim, name, max(current - running, 0))
        room = self._without(name, [*others, replace(arrived, credit={})])
        unit = admit_unit(room.facts, self._request.in_cluster(name).demand)
        if isinstance(unit, Limit) or self._request.demand.is_set or self._request.replacing:
            return current
        caps = []
        for going in range(max(spots.values()) + 1):
            scratch = room.fork()
            scratch.vacate((), _credit(room, size, {n: min(going, k) for n, k in spots.items()}))
            caps.append(node_fit(scratch, unit[0][0]).caps)
        columns = [room.nodes.columns[node] for node in spots]
        gains = (np.array(caps) - caps[0])[:, columns].T.tolist()
        in_vain = _most_in_vain(gains, list(spots.values()), need - int(caps[0].sum()))
        return min(max(lost, current - running + in_vain + 1), current)

    def take(
        self, targets: Mapping[str, int], vacancies: Mapping[str, Sequence[Vacancy]]
    ) -> dict[str, Hold | None] | None:
        """As `WaveRoom.take`. The new holds overdraw the nodes until the vacancies' pods go."""
        request, holds = self._request, {}
        for name, own in vacancies.items():
            current = 0 if request.replacing else request.current.get(name, 0)
            room, units = self._without(name, own), targets[name]
            holds[name], fitted = promise(
                self._wave.counter, room, request.in_cluster(name), current, units
            )
            if fitted < units:
                return None
        elsewhere = replace(request, held_in=[n for n in request.held_in if n not in vacancies])
        rest = self._wave.take(
            elsewhere, {n: u for n, u in targets.items() if n not in holds}, True
        )
        if rest is None:
            return None
        for name, own in vacancies.items():
            for vacancy in own:
                self._wave.counts.set_hold(self._member(name), vacancy.binding, vacancy.hold)
            self._wave.counts.set_hold(self._member(name), request.binding, holds[name])
        return rest | holds

    def _without(self, name: str, vacancies: Sequence[Vacancy]) -> FreeRoom:
        room, groups, credit = self._room(name).fork(), list[str](), Debits()
        for vacancy in vacancies:
            if room.hold(vacancy.binding) is not vacancy.hold:
                room.set_hold(vacancy.binding, vacancy.hold)
            groups += vacancy.groups
            merge(credit, vacancy.credit)
        room.vacate(groups, credit, [pods for vacancy in vacancies for pods in vacancy.pods])
        return room

    def _room(self, name: str) -> FreeRoom:
        return self._wave.counts.room(self._member(name))

    def _member(self, name: str) -> int:
        found = self._wave.find(self._request, name)
        assert found is not None
        return found[0]


def still_leaving(
    wave: WaveRoom, victim: RoomRequest, winner: str, names: Iterable[str]
) -> Iterator[str]:
    """Clusters that may still run the pods that it lost. Given more there, it would keep them."""
    each = sum(pods for _, pods in victim.demand.parts)
    for name in names:
        if found := wave.find(victim, name):
            room = wave.counts.room(found[0])
            running = sum(bound for _, bound, _ in room.facts.owner(victim.owner).sizes)
            unseen = not room.source.knows_nodes and room.hold(winner)
            if unseen or running > victim.current.get(name, 0) * each:
                yield name


def _running(room: FreeRoom, owner: str) -> tuple[Amounts, Counter[str]]:
    """What the least of the owner's pods takes, and how many it has on each node."""
    pods, spots = room.facts.pods, Counter[str]()
    sizes = [pods[group].size | pods[group].claimed for group in pods.owned_by(owner)]
    for group in pods.owned_by(owner):
        spots.update(
            {n: count for n, count in pods.spots(group).items() if n in room.nodes.columns}
        )
    return {r: min(size.get(r, 0) for size in sizes) for size in sizes[:1] for r in size}, spots


def _credit(room: FreeRoom, size: Amounts, going: Mapping[str, int]) -> Debits:
    """An overcommitted account must first get back to zero."""
    return positive(
        {
            account: {
                r: n * pods + min(room.facts.free(account).get(r, 0), 0) for r, n in size.items()
            }
            for account, pods in going.items()
        }
    )


def _in_the_summary(
    room: FreeRoom, victim: RoomRequest, hold: Hold | None, lost: int
) -> list[tuple[Amounts, int]]:
    """The lost pods that are not held any more. Of a stale member's nothing is sure."""
    unit = admit_unit(room.facts, victim.demand)
    if room.facts.profiles or isinstance(unit, Limit):
        return []
    held = dict(enumerate(part.pods for part in hold.parts)) if hold else {}
    return [
        (requested(pod.size), max(lost * each - held.get(part, 0), 0))
        for part, (pod, each) in enumerate(unit)
    ]


def _most_in_vain(gains: list[list[int]], pods: list[int], missing: int) -> int:
    """The most pods that can go while less than `missing` is gained.

    `gains[node][n]` is the room gained there when `n` of its `pods[node]` go.
    """
    most = np.zeros(max(missing, 1), np.int64)  # by the gain that is not exceeded
    for gain_by_count, count in zip(gains, pods, strict=True):
        before = most.copy()
        for going, gain in enumerate(gain_by_count[: count + 1]):
            if gain < len(most):
                np.maximum(most[gain:], before[: len(most) - gain] + going, out=most[gain:])
    return int(most[-1]) if missing > 0 else 0
