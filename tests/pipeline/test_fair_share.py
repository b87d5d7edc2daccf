"""Fair share across small waves and two workers."""

from collections import Counter

import pytest

from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding
from tests.support.stack import Stack


@pytest.fixture(scope="module")
def _fair(redis_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fair")
    with Stack(redis_server.url, folder, wave_size=12, fair_share=True) as stack:
        stack.start_workers(count=2, concurrency=1)
        yield stack


@pytest.fixture
def fair(_fair):
    _fair.reset()
    return _fair


def jobs(namespace, count, **spec):
    return [binding(f"j{i}", namespace, **spec) for i in range(count)]


def weighted(namespace, weight):
    metadata = {"name": "q", "namespace": namespace, "annotations": {"moorage/weight": str(weight)}}
    return {"kind": "FederatedResourceQuota", "metadata": metadata, "spec": {"overall": {}}}


def placed(results):
    return Counter(getattr(r, "binding", r).namespace for r in results if reason(r) == "Success")


def test_a_full_fleet_is_split_by_weight_however_the_waves_fall(fair):
    add_member(fair, cpu=40)
    results = fair.decide(weighted("c", 2), *jobs("a", 50), *jobs("b", 50), *jobs("c", 50))
    assert placed(results) == {"a": 10, "b": 10, "c": 20}


def test_room_that_a_namespace_cannot_use_is_lent(fair):
    add_member(fair, cpu=40)
    results = fair.decide(*jobs("a", 50), *jobs("few", 3), *jobs("large", 20, cpu=41))
    assert placed(results) == {"a": 37, "few": 3}


def test_a_newcomer_behind_a_flood_gets_the_next_room_that_frees(fair):
    add_member(fair, cpu=6)
    # Waves of one namespace run side by side, so any of the first may have got the room.
    running = [r.binding.key for r in fair.decide(*jobs("flood", 150)) if reason(r) == "Success"]
    fair.decide(*jobs("late", 3))
    for number in range(3):
        fair.client.delete(running[number])
        becomes(fair, f"late/j{number}", "Success")
    assert placed(fair.client.bindings()) == {"flood": 3, "late": 3}
