"""Counts under crossing domains, against the worst of all orders of arrival."""

import random
from functools import cache

import numpy as np
import pytest

from moorage.estimate.rules import domains
from moorage.estimate.rules.domains import DomainRule, sure_count


def spread(codes, skew=1, pods=None, levelled=True):
    pods = np.array(pods or [0] * (max(codes) + 1))
    floor = np.ones(len(pods), bool) if levelled else None
    return DomainRule("", "", "", np.array(codes), pods, skew, floor)


def worst_order(caps, rules):
    def is_open(rule, placed, node):
        pods = rule.pods.tolist()
        for code, count in zip(rule.codes, placed, strict=True):
            pods[code] += count
        return pods[rule.codes[node]] + 1 - (0 if rule.levelled is None else min(pods)) <= rule.skew

    @cache
    def fewest(placed):
        after = [
            (*placed[:node], placed[node] + 1, *placed[node + 1 :])
            for node, cap in enumerate(caps)
            if placed[node] < cap and all(is_open(rule, placed, node) for rule in rules)
        ]
        return min(map(fewest, after), default=sum(placed))

    return fewest((0,) * len(caps))


def drawn(seed):
    rng = random.Random(seed)
    grid = [(zone, rack) for zone in range(rng.choice([2, 3])) for rack in range(2)]
    grid = grid if rng.random() < 0.6 else rng.choices(grid, k=5)
    keys = [*zip(*grid, strict=True), *[range(len(grid))] * (rng.random() < 0.3)]
    rules = [
        spread(
            list(codes),
            rng.choice([1, 1, 2, 4]),
            [rng.choice([0, 0, 1, 2]) for _ in range(max(codes) + 1)],
            rng.random() < 0.85,
        )
        for codes in keys
    ]
    return np.array([rng.randint(rng.random() < 0.9, 4) for _ in grid]), rules


@pytest.mark.parametrize("seed", range(150))
def test_a_small_member_is_counted_exactly_and_no_shortcut_is_too_high(seed, monkeypatch):
    caps, rules = drawn(seed)
    worst = worst_order(caps.tolist(), rules)
    assert sure_count(caps, rules) == worst
    monkeypatch.setattr(domains, "_MOST_PODS_SEARCHED", 0)
    assert sure_count(caps, rules) <= worst


def test_a_large_member_takes_pods_until_one_crossing_is_full():
    """Three zones cross three racks. The 300 pods of one crossing raise all domains to 300."""
    zones, racks = [n % 3 for n in range(90)], [n // 3 % 3 for n in range(90)]
    assert 900 <= sure_count(np.full(90, 30), [spread(zones), spread(racks)]) <= 902
