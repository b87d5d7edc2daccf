import random

import pytest

from moorage.place.steps.webster import apportion


def fnv1a(text):
    value = 0x811C9DC5
    for byte in text.encode():
        value = (value ^ byte) * 0x01000193 % 2**32
    return value


def one_by_one(count, weight, start, cap, uid):
    names = sorted(weight, reverse=bool(uid) and fnv1a(uid) % 2 == 1)
    has = {name: start.get(name, 0) for name in names}
    for _ in range(count - sum(has.values())):
        open_names = [name for name in names if weight[name] and has[name] < cap[name]]
        has[min(open_names, key=lambda n: (-weight[n] / (2 * has[n] + 1), has[n]))] += 1
    return {name: n for name, n in has.items() if n}


def test_it_equals_handing_out_replicas_one_by_one():
    rng = random.Random(1)
    for _ in range(1500):
        top = rng.choice([1, 3, 9, 1000, 2**62])
        weight = {f"c{i}": rng.randint(0, top) for i in range(rng.randint(1, 8))}
        cap = {name: rng.choice([0, 2, 7, 40]) for name in weight}
        start = {name: rng.randint(0, cap[name]) for name in weight if rng.random() < 0.2}
        most = sum(cap[name] if weight[name] else start.get(name, 0) for name in weight)
        count = rng.randint(sum(start.values()), most)
        uid = rng.choice(["", f"{rng.getrandbits(64):x}-é"])
        expected = one_by_one(count, weight, start, cap, uid)
        assert apportion(count, weight, weight, start, cap, uid) == expected


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        ({"a": 1, "b": 3}, {"a": 250_000_000, "b": 750_000_000}),
        ({"a": 1, "b": 1, "c": 1}, {"a": 333_333_334, "b": 333_333_333, "c": 333_333_333}),
        ({"a": 1, "b": 2**62}, {"a": 100_000_000, "b": 900_000_000}),
    ],
)
def test_a_billion_replicas_are_shared_exactly(weight, expected):
    cap = dict.fromkeys(weight, 900_000_000)
    assert apportion(10**9, weight, weight, {}, cap, "") == expected
