"""The live pods that a member has of one workload."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import orjson

from moorage.api.quantity import Amounts
from moorage.estimate.facts import requested


class Seen(NamedTuple):
    bound: int
    existing: int
    """Bound or pending: quotas are charged for both."""


@dataclass(frozen=True, slots=True)
class WorkloadPods:
    pending: int = 0
    sizes: Sequence[tuple[Amounts, int, int]] = ()
    """Each size with its bound and its pending pods."""
    stuck: Sequence[tuple[float, int]] = ()
    """When pods were first found unschedulable, and how many."""
    charged: Mapping[str, Amounts] = field(default_factory=dict)
    """What its pods take from each quota's account."""

    def seen(self, wanted: Sequence[tuple[Amounts, int]], replacing: bool) -> list[Seen]:
        """How many pods have arrived of each part, given the part's size and number of pods.

        A member's webhooks may resize pods, so one of no part's size still counts for some part,
        unless such pods are being replaced.
        """
        if not self.sizes:
            return [_UNSEEN] * len(wanted)
        wanted = [(requested(size), pods) for size, pods in wanted]
        bound = _share([(size, pods) for size, pods, _ in self.sizes], wanted, replacing)
        existing = _share([(size, b + p) for size, b, p in self.sizes], wanted, replacing)
        return [Seen(*counts) for counts in zip(bound, existing, strict=True)]


NOBODY = WorkloadPods()
_UNSEEN = Seen(0, 0)


@lru_cache(maxsize=4096)
def owner_of(fact: bytes) -> WorkloadPods:
    return WorkloadPods(**orjson.loads(fact))


def _share(
    pods: list[tuple[Amounts, int]], wanted: Sequence[tuple[Amounts, int]], only_alike: bool
) -> list[int]:
    shares, left_over = [0] * len(wanted), 0
    for size, count in pods:
        alike = [part for part, (own, _) in enumerate(wanted) if own == size]
        left_over += _fill(shares, alike, wanted, count)
    if not only_alike:
        _fill(shares, range(len(wanted)), wanted, left_over)
    return shares


def _fill(
    shares: list[int], parts: Sequence[int], wanted: Sequence[tuple[Amounts, int]], pods: int
) -> int:
    for part in parts:
        given = min(pods, wanted[part][1] - shares[part])
        shares[part] += given
        pods -= given
    return pods
