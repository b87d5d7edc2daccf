import random

from moorage import Binding
from moorage.api.base import to_seconds
from moorage.place.queue.order import AGE_LENGTH, arrival_of, serving_order
from tests.support.manifests import binding


def made(name, created=None, priority=0, namespace="shop"):
    data = binding(name, namespace, schedulePriority={"priority": priority})
    data["metadata"]["creationTimestamp"] = created
    return Binding.parse(data)


def names(*entries):
    return [entry[0].metadata.name for entry in sorted(entries, key=lambda e: serving_order(*e))]


def test_arrivals_sort_as_their_stream_ids_do():
    draw = random.Random(0)
    ids = sorted(
        {(draw.randrange(2 ** draw.randint(1, 47)), draw.randrange(9)) for _ in range(500)}
    )
    ages = [arrival_of(f"{milliseconds}-{sequence}") for milliseconds, sequence in ids]
    assert ages == sorted(set(ages))
    assert {len(age) for age in ages} == {AGE_LENGTH}


def test_priority_comes_before_age():
    old, urgent = made("old", "2020-01-01T00:00:00Z"), made("urgent", "2026-01-01T00:00:00Z", 1)
    assert names((old,), (urgent,)) == ["urgent", "old"]


def test_a_binding_without_a_timestamp_is_as_old_as_its_first_event():
    arrival = arrival_of(f"{int(to_seconds('2025-01-01T00:00:00Z')) * 1000}-0")
    before, after = made("z", "2024-12-31T23:59:59Z"), made("a", "2025-01-01T00:00:01Z")
    assert names((after,), (made("m"), arrival), (before,)) == ["z", "m", "a"]


def test_files_without_timestamps_come_last_by_namespace_and_name():
    stamped = made("z", "9999-12-31T23:59:59Z")
    others = [made("a", namespace="b"), made("c", namespace="a"), made("b", namespace="a")]
    assert names(*((each,) for each in [*others, stamped])) == ["z", "b", "c", "a"]
