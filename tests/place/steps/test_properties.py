"""What holds for any binding in any fleet, tried on seeded random ones."""

import random
from dataclasses import dataclass

import pytest

from moorage.api.binding import APPLIED_PLACEMENT, Binding
from moorage.place.decision import Situation
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.placement import group_constraint
from moorage.place.steps.decide import candidates, rejections
from moorage.place.steps.due import follows_fleet, why_due
from moorage.place.steps.record import record
from tests.support.placing import (
    AGGREGATED,
    DEAD,
    DUPLICATED,
    DYNAMIC,
    EQUAL,
    NOW,
    after,
    binding,
    by,
    cluster,
    decided,
    edited,
    static,
    term,
)

NAMES = "abcdef"
DIVIDED = ("dynamic", "aggregated", "static", "equal")


@dataclass
class World:
    binding: Binding
    fleet: Fleet
    rooms: dict
    situation: dict

    def decide(self):
        return decided(self.binding, self.rooms, self.fleet, **self.situation)

    def total(self, name):
        return self.rooms.get(name, 0) + self.binding.targets.get(name, 0)

    def move_on(self, subject):
        """Replace the binding, and charge the rooms for what it took or gave back."""
        self.rooms = {
            name: max(self.total(name) - subject.targets.get(name, 0), 0) for name in self.rooms
        }
        self.binding = subject


def some(rng, least=1):
    return "".join(rng.sample(NAMES, rng.randint(least, 4)))


def random_spread(rng):
    spans = [(1, 1), (1, 2), (2, 2), (2, 3), (0, 0), (2, 0), (3, 4)]
    ways = rng.choice([["cluster"], ["cluster", "region"], ["region"]])
    return [by(way, *rng.choice(spans)) for way in ways]


def random_world(rng, strategies, **fixed):
    def maybe(value, chance=0.3):
        return value if rng.random() < chance else None

    strategy = {
        "dynamic": DYNAMIC,
        "aggregated": AGGREGATED,
        "static": static(**{name: rng.randint(1, 5) for name in some(rng, 2)}),
        "equal": EQUAL,
        "duplicated": DUPLICATED,
    }[rng.choice(strategies)]
    on = {name: rng.randint(1, 6) for name in some(rng)}
    first = some(rng)
    overflow = [] if strategy is DUPLICATED else [some(rng)] * rng.randint(0, 1)
    fields = {
        "on": maybe(on, 0.6),
        "spread": maybe(random_spread(rng)),
        "terms": maybe([term(first, *overflow), term(some(rng) + "z")]),
        "strict": maybe(True, 0.5),
        "partial": maybe(True),
        "bounds": maybe(
            {
                name: {"min": rng.choice([0, 0, 1, 2]), "max": rng.randint(2, 12)}
                for name in rng.sample("abc*", 2)
            }
        ),
        "ready": maybe({name: rng.randint(0, n) for name, n in on.items()}),
        "fresh": maybe(True, 0.2),
        "gracefulEvictionTasks": maybe([{"fromCluster": rng.choice(NAMES)}], 0.1),
        "tainted": rng.sample(NAMES, rng.randint(0, 1)),
        "silent": maybe(rng.sample(NAMES, 2), 0.2) or [],
        "stuck": maybe({rng.choice(NAMES): rng.randint(1, 4)}, 0.1) or {},
    } | fixed
    tainted, silent, stuck = (fields.pop(key) for key in ("tainted", "silent", "stuck"))
    clusters = [
        cluster(name, region=rng.choice("xyz"), taints=DEAD if name in tainted else [])
        for name in NAMES
    ]
    rooms = {name: rng.choice([0, 1, 3, 5, 8, 20]) for name in NAMES if name not in silent}
    subject = binding(rng.randint(1, 24), strategy, uid=str(rng.random()), **fields)
    return World(subject, Fleet(clusters), rooms, {"stuck": stuck})


def worlds(strategies=(*DIVIDED, "duplicated"), count=500, **fixed):
    rng = random.Random(repr((strategies, fixed)))
    return [random_world(rng, strategies, **fixed) for _ in range(count)]


def decisions(found, only_successes=True):
    """Each world that gets targets, with its decision. Most must, or the test shows little."""
    pairs = [(world, world.decide()) for world in found]
    pairs = [
        (w, d) for w, d in pairs if d.targets and (d.reason == "Success" or not only_successes)
    ]
    assert len(pairs) > len(found) / 5
    return pairs


def test_a_divided_success_sums_to_its_replicas():
    for world, decision in decisions(worlds(DIVIDED, 1000)):
        assert sum(decision.targets.values()) == world.binding.spec.replicas
        assert min(decision.targets.values()) > 0


def test_no_filtered_cluster_is_a_target():
    for world, decision in decisions(worlds(), only_successes=False):
        subject = world.binding
        out = rejections(subject, world.fleet, Situation({}), decision.affinity_name)
        evicted = {task.from_cluster for task in subject.spec.graceful_eviction_tasks}
        tainted = {name for name, c in world.fleet.clusters.items() if c.spec.taints}
        assert not decision.targets.keys() & {*out, *evicted, *(tainted - subject.targets.keys())}
        assert decision.targets.keys() <= set(candidates(subject, world.fleet))


def test_scaling_up_by_room_takes_nothing_from_a_cluster_that_is_still_selected():
    plain = {"terms": None, "bounds": None, "fresh": False, "strict": False, "stuck": {}}
    for world, decision in decisions(worlds(("dynamic", "aggregated"), **plain)):
        before = world.binding.targets
        if sum(before.values()) <= world.binding.spec.replicas:
            assert all(n >= before.get(name, 0) for name, n in decision.targets.items())


def test_the_order_of_the_clusters_does_not_matter():
    for world in worlds(count=300):
        clusters = Fleet(reversed(list(world.fleet.clusters.values())))
        rooms = dict(reversed(world.rooms.items()))
        one, other = world.decide(), decided(world.binding, rooms, clusters, **world.situation)
        assert one == other
        assert list(one.targets or ()) == list(other.targets or ())


def test_under_strict_no_strategy_exceeds_room():
    for world, decision in decisions(worlds(count=1000, strict=True), only_successes=False):
        assert decision.respects_room
        assert all(n <= world.total(name) for name, n in decision.targets.items())


def test_under_strict_min_groups_get_a_replica():
    spread = [by("cluster", 3, 5), by("region", 2, 3)]
    for world, decision in decisions(worlds(strict=True, spread=spread), only_successes=False):
        assert len(decision.targets) >= 3
        assert len({world.fleet.clusters[name].spec.region for name in decision.targets}) >= 2


def test_under_strict_a_silent_cluster_gets_no_more():
    for world, decision in decisions(worlds(silent=["a"], strict=True), only_successes=False):
        assert decision.targets.get("a", 0) <= world.binding.targets.get("a", 0)


def test_a_silent_cluster_loses_nothing_unless_the_binding_shrinks():
    plain = {"terms": None, "bounds": None, "gracefulEvictionTasks": None, "stuck": {}}
    found = worlds(("dynamic", "aggregated"), on={"b": 1}, silent=["a", "b"], **plain)
    for _, decision in decisions(found, only_successes=False):
        assert decision.targets["b"] == 1


def test_bounds_are_kept():
    bounds = {"a": {"min": 2, "max": 3}, "*": {"max": 7}}
    for _, decision in decisions(worlds(DIVIDED, bounds=bounds), only_successes=False):
        assert all(n <= (3 if name == "a" else 7) for name, n in decision.targets.items())
    everywhere = {"terms": None, "spread": None, "gracefulEvictionTasks": None}
    found = worlds(DIVIDED, bounds=bounds, tainted=[], silent=[], stuck={}, **everywhere)
    for _, decision in decisions(found):
        assert decision.targets["a"] >= 2


@pytest.mark.parametrize(("strategy", "strict"), [("dynamic", 0), ("aggregated", 0), ("equal", 1)])
def test_partial_places_the_lesser_of_the_count_and_the_room(strategy, strict):
    plain = {"terms": None, "spread": None, "bounds": None, "gracefulEvictionTasks": None}
    found = worlds([strategy], 200, partial=True, strict=strict, tainted=[], stuck={}, **plain)
    for world in found:
        count, room = world.binding.spec.replicas, sum(map(world.total, NAMES))
        decision = world.decide()
        assert sum((decision.targets or {}).values()) == min(count, room)
        assert decision.shortfall == max(count - room, 0)
        assert (decision.reason == "Success") == (count <= room)


def test_a_partial_binding_never_loses_a_replica_as_room_appears():
    rng = random.Random(3)
    grew = 0
    for world in worlds(DIVIDED, 300, partial=True, strict=True, on=None, stuck={}):
        world.rooms = dict.fromkeys(world.rooms, 1)
        free_to_move = (
            world.binding.spec.placement.spread_constraints
            or world.binding.spec.placement.cluster_affinities
        )
        for _ in range(5):
            before = world.binding.targets
            world.move_on(after(world.binding, world.rooms, world.fleet, **world.situation))
            now = world.binding.targets
            done = world.binding.scheduled.reason == "Success"
            assert sum(now.values()) >= sum(before.values())
            if not (done and free_to_move):
                assert all(now.get(name, 0) >= n for name, n in before.items())
            if done:
                break
            grew += bool(before) and now != before
            world.rooms[rng.choice(list(world.rooms))] += rng.randint(1, 6)
    assert grew > 100


def test_deciding_an_unchanged_binding_again_changes_nothing():
    for world, decision in decisions(worlds(count=1000, stuck={})):
        settled = edited(record(world.binding, decision, NOW))
        world.move_on(settled)
        if not follows_fleet(settled):
            assert not why_due(settled, world.fleet, fleet_changed=True)
        # As in Karmada, Duplicated may swap a region when its own replicas change the scores.
        if not (follows_fleet(settled) and group_constraint(settled.spec.placement)):
            assert after(settled, world.rooms, world.fleet, NOW + 60, **world.situation) == settled


def test_dividing_by_room_settles_even_when_a_decision_is_forced():
    found = worlds(("dynamic", "aggregated"), spread=None, ready=None, stuck={})
    for world, decision in decisions(found, only_successes=False):
        data = record(world.binding, decision, NOW).to_dict()
        del data["metadata"]["annotations"][APPLIED_PLACEMENT]
        world.move_on(Binding.parse(data))
        assert world.decide().targets == decision.targets


def test_by_room_min_groups_get_a_replica_as_far_as_there_are_replicas():
    fixed = {"strict": False, "spread": [by("cluster", 3, 5)], "bounds": None}
    for world, decision in decisions(worlds(("dynamic", "aggregated"), **fixed)):
        assert len(decision.targets) >= min(3, world.binding.spec.replicas)


def test_a_tainted_target_gets_no_more_of_divided_replicas():
    for world, decision in decisions(worlds(DIVIDED, tainted=["a"]), only_successes=False):
        assert decision.targets.get("a", 0) <= world.binding.targets.get("a", 0)


def test_an_unchecked_member_gets_only_what_the_others_cannot_take():
    plain = {"terms": None, "spread": None, "bounds": None, "gracefulEvictionTasks": None}
    found = worlds(("dynamic", "aggregated"), tainted=[], stuck={}, **plain)
    for world in found:
        world.situation["unchecked"] = {"a", "b"}
    for world, decision in decisions(found):
        had, has = (
            on.get("a", 0) + on.get("b", 0) for on in (world.binding.targets, decision.targets)
        )
        checked = sum(map(world.total, set(NAMES) - {"a", "b"}))
        assert has <= max(had, world.binding.spec.replicas - checked)
