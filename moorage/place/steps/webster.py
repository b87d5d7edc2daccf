"""Webster's apportionment, at a cost that does not grow with the number of replicas."""

import heapq
from collections.abc import Iterable, Mapping


def apportion(
    count: int,
    names: Iterable[str],
    weight: Mapping[str, int],
    start: Mapping[str, int],
    cap: Mapping[str, int],
    uid: str,
) -> dict[str, int]:
    """Share out `count` replicas, of which `start` (sparse) are assigned already.

    Each goes to the greatest weight / (2 x assigned + 1) among the clusters below their `cap`.
    Ties go to fewer assigned, then by name, in a direction that `uid` picks.
    """
    order = sorted(names, reverse=hash_is_odd(uid))
    assigned = {name: start[name] for name in order if start.get(name)} if start else {}
    left = count - sum(assigned.values())
    order = [name for name in order if weight[name] and cap[name]]
    if left > len(order):
        assigned |= _head_start(left, order, weight, assigned, cap)
        left = count - sum(assigned.values())
    elif not assigned:
        # A cluster gets its first replica only after every heavier one has.
        order = sorted(order, key=weight.__getitem__, reverse=True)[:left]

    queue = [
        (-weight[name] / (2 * has + 1), has, place, name)
        for place, name in enumerate(order)
        if (has := assigned.get(name, 0)) < cap[name]
    ]
    heapq.heapify(queue)
    for _ in range(left):
        _, has, place, name = heapq.heappop(queue)
        assigned[name] = has = has + 1
        if has < cap[name]:
            heapq.heappush(queue, (-weight[name] / (2 * has + 1), has, place, name))
    return assigned


def _head_start(
    left: int,
    names: list[str],
    weight: Mapping[str, int],
    start: Mapping[str, int],
    cap: Mapping[str, int],
) -> dict[str, int]:
    """Where one-by-one assignment stands when at most a replica per cluster is still to come.

    Bisects for the lowest bar, heaviest / scale, that no more than `left` quotients are above.
    """
    rows = [(weight[name], start.get(name, 0), cap[name]) for name in names]
    heaviest = max(w for w, _, _ in rows)
    count = left + sum(least for _, least, _ in rows)

    def above_bar(scale: int) -> list[int]:
        return [
            max(least, min(most, (w * scale + heaviest - 1) // (2 * heaviest)))
            for w, least, most in rows
        ]

    low, high = 0, 2 * count * heaviest // min(w for w, _, _ in rows) + 2
    while high - low > 1:
        middle = (low + high) // 2
        found = sum(above_bar(middle))
        low, high = (middle, high) if found <= count else (low, middle)
        if 0 <= count - found <= len(rows):
            break
    return {name: has for name, has in zip(names, above_bar(low), strict=True) if has}


def hash_is_odd(uid: str) -> bool:
    """Whether a non-empty uid's 32-bit FNV-1a hash is odd.

    The hash starts odd and is only multiplied by an odd prime, so each odd byte flips its parity.
    """
    return bool(uid) and sum(uid.encode(errors="replace")) % 2 == 0
