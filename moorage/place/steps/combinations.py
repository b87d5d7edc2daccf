"""The best combination of regions, or other groups, without trying every one."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Group:
    name: str
    clusters: list[str]
    """Best first."""
    score: int


def by_score(groups: Sequence[Group]) -> list[Group]:
    return sorted(groups, key=lambda group: (-group.score, group.name))


def best_combination(groups: Sequence[Group], least: int, most: int, clusters: int) -> list[Group]:
    """`least` to `most` groups that hold enough `clusters`, by score; empty if there are none.

    A combination grows from the smallest groups up, and stops as soon as it is enough. The best
    has the highest summed score, then the most clusters, then was found first. How one can grow
    depends only on its numbers of groups and clusters, so one is kept for each such pair.
    """
    ordered = sorted(groups, key=lambda group: (len(group.clusters), -group.score, group.name))
    bits = [1 << place for place in reversed(range(len(ordered)))]
    # A merit is (score, clusters, members), where an earlier member is a higher bit.
    growing = {(0, 0): (0, 0, 0)}
    best = (0, 0, 0)
    for group, bit in zip(ordered, bits, strict=True):
        for (count, _), (score, size, members) in list(growing.items()):
            merit = (score + group.score, size + len(group.clusters), members | bit)
            if count + 1 >= least and merit[1] >= clusters:
                best = max(best, merit)
            elif count + 1 < most:
                state = (count + 1, min(merit[1], clusters))
                growing[state] = max(growing.get(state, merit), merit)
    return by_score([group for group, bit in zip(ordered, bits, strict=True) if best[2] & bit])


def shortest_prefix(groups: list[Group], least: int, clusters: int) -> list[Group]:
    """Drop the lowest-scoring groups for as long as the others are enough without them."""
    size = 0
    for count, group in enumerate(groups, 1):
        size += len(group.clusters)
        if count >= least and size >= clusters:
            return groups[:count]
    return groups
