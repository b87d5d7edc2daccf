from collections import Counter
from dataclasses import dataclass

import pytest

from moorage import Binding
from moorage.place.queue.order import arrival_of
from moorage.place.queue.shares import dominant_share, in_turn
from tests.support.manifests import binding


@dataclass
class Item:
    binding: Binding
    arrival: str
    more_behind: bool = False


def items(namespaces, priority=0):
    """One for each letter, in order of arrival. A capital has more behind it."""
    urgency = {"schedulePriority": {"priority": priority}}
    return [
        Item(Binding.parse(binding(f"b{i}", ns.lower(), **urgency)), arrival_of(f"1-{i}"), ns < "a")
        for i, ns in enumerate(namespaces)
    ]


def serve(waiting, use=(), weights=None, too_large=""):
    """The namespaces as served, one CPU a binding. Those left for a later wave are capitals."""
    use, served = Counter(use), ""

    def share_of(name):
        return dominant_share({"cpu": use[name]}, {"cpu": 100}, (weights or {}).get(name, 1))

    for item, deferred in in_turn(waiting, lambda item: item, share_of):
        name = item.binding.namespace
        use[name] += not deferred and name not in too_large
        served += name.upper() if deferred else name
    return served


def test_the_dominant_share_is_of_the_scarcest_resource_for_the_weight():
    use, total = {"cpu": 10, "gpu": 4, "fpga": 1}, {"cpu": 100, "gpu": 8, "memory": 5}
    assert dominant_share(use, total, 2) == pytest.approx(0.25)
    assert dominant_share({}, total) == 0


def test_without_shares_the_order_is_by_age():
    order = [item.binding.namespace for item, _ in in_turn(items("aAb"), lambda item: item, None)]
    assert order == ["a", "a", "b"]


def test_the_least_share_goes_next_and_ties_go_to_the_older():
    assert serve(items("aaabbb")) == "ababab"
    assert serve(items("aaabbb"), use="aa") == "bbabaa"


def test_a_weight_of_two_is_served_twice_as_often():
    assert Counter(serve(items("a" * 9 + "b" * 9), weights={"b": 2})[:9]) == {"a": 3, "b": 6}


def test_priority_comes_before_share():
    assert serve(items("b") + items("aa", priority=1), use="aaaa") == "aab"


def test_the_rest_wait_once_it_is_the_turn_of_a_binding_beyond_the_wave():
    assert serve(items("aaaabB") + items("c", priority=-1), use="aaa") == "bbAAAAC"
    assert serve(items("aaaabB")) == "ababaA"


def test_a_namespace_that_finds_no_room_holds_no_one_back():
    assert serve(items("aaabB"), use="aaa", too_large="b") == "bbaaa"
