"""Fair share: among equal priorities, the namespace with the least share is served next."""

import heapq
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Protocol, TypeVar

from moorage.api.binding import Binding
from moorage.place.queue.order import serving_order

_T = TypeVar("_T")


class Queued(Protocol):
    @property
    def binding(self) -> Binding: ...

    @property
    def arrival(self) -> str: ...

    @property
    def more_behind(self) -> bool:
        """The namespace's next binding in the queue did not fit in this wave."""


def dominant_share(use: Mapping[str, int], total: Mapping[str, int], weight: float = 1) -> float:
    """The greatest part of any of the fleet's resources that is in use, for the weight."""
    parts = (amount / total[resource] for resource, amount in use.items() if total.get(resource))
    return max(parts, default=0) / weight


def in_turn(
    items: Iterable[_T], queued: Callable[[_T], Queued], share_of: Callable[[str], float] | None
) -> Iterator[tuple[_T, bool]]:
    """Each item in its turn, and whether it must be left for a later wave.

    `share_of` a namespace is asked again after each of its items, so decide one before taking the
    next. Without it, the order is by priority and age alone.
    """
    ordered = sorted(items, key=lambda i: serving_order(queued(i).binding, queued(i).arrival))
    if share_of is None:
        yield from ((item, False) for item in ordered)
        return
    deferred = False
    for _, equals in groupby(enumerate(ordered), lambda pair: queued(pair[1]).binding.priority):
        lines: dict[str, deque[tuple[int, _T]]] = defaultdict(deque)
        for place, item in equals:
            lines[queued(item).binding.namespace].append((place, item))
        heads = sorted((share_of(name), line[0][0], name) for name, line in lines.items())
        unfinished = set()
        while heads:
            share, _, name = heapq.heappop(heads)
            if not (line := lines[name]):
                # It is the turn of a binding that is not here, and whose forerunner found room.
                deferred = True
                continue
            _, item = line.popleft()
            yield item, deferred
            after = share_of(name)
            if queued(item).more_behind and after > share:
                unfinished.add(name)
            if line or name in unfinished:
                heapq.heappush(heads, (after, line[0][0] if line else len(ordered), name))
