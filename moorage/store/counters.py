"""The running totals behind the metrics.

They are kept in Redis, so every role can serve them and they outlive a scheduler.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from enum import StrEnum

from moorage.store.connection import Store

BUCKETS = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, math.inf)
SUM = "sum"


class Total(StrEnum):
    """Each has a number for each of a few labels. A timing's labels are its buckets and `SUM`."""

    ENDS = "ends"
    ESTIMATES = "estimates"
    WAVES = "waves"
    LATENCY = "latency"
    ESTIMATE_TIME = "estimate_time"


Totals = Mapping[Total, Mapping[str, float]]


def timing(seconds: Iterable[float]) -> dict[str, float]:
    values = [max(0.0, value) for value in seconds]
    buckets = Counter(bisect_left(BUCKETS, value) for value in values)
    return {SUM: sum(values), **{str(BUCKETS[index]): n for index, n in buckets.items()}}


def read(store: Store) -> Mapping[str, Mapping[str, float]]:
    """Every total by label. One that nothing has added to is empty."""
    with store.reaching():
        fields = store.redis.hgetall(store.key("metrics"))
    totals: dict[str, dict[str, float]] = defaultdict(dict)
    for field, value in fields.items():
        total, _, label = field.decode().partition("/")
        totals[total][label] = float(value)
    return totals
