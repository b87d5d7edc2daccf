"""Each shortcut against the plain computation, on drawn members and drawn pods."""

import random

import pytest

from moorage.api.member import LimitRange
from moorage.estimate.holds import making
from moorage.estimate.room import picking
from moorage.estimate.room.batch import Batch
from moorage.estimate.wave import wave_counts
from moorage.estimate.wave.wave_room import WaveRoom
from tests.support.rooms import (
    ESTIMATOR,
    HOST,
    Live,
    avoiding,
    beside,
    claim,
    ledger,
    node,
    pod,
    quota,
    replica,
    rooms_in,
    set_of,
    spread,
    summary,
    term,
)

GPU = "nvidia.com/gpu"
APPS = [f"app{n}" for n in range(12)]
NAMESPACES = ["shop", "lab", "free"]
TAINT = {"key": "gpu", "effect": "NoSchedule"}


def draw_spec(rng, app):
    def someone():
        return app if rng.random() < 0.8 else rng.choice(APPS)

    def key():
        return rng.choice([HOST, "zone", "zone", "rack"])

    def constraint():
        policy = rng.choice([{}, {"nodeAffinityPolicy": "Ignore"}, {"nodeTaintsPolicy": "Honor"}])
        more = rng.choice([{}, {}, {"minDomains": 3}, {"matchLabelKeys": ["pod-template-hash"]}])
        return spread(key(), rng.choice([1, 2]), app=someone(), **policy, **more)

    features = [
        (0.2, lambda: {"extra": {GPU: 1}}),
        (0.3, lambda: {"nodeSelector": {"pool": rng.choice("ab")}}),
        (0.3, lambda: {"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
        (0.3, lambda: {"affinity": avoiding(term(key(), someone()))}),
        (0.05, lambda: {"affinity": beside(term(key(), someone()))}),
        (0.02, lambda: {"affinity": avoiding({"topologyKey": HOST, "labelSelector": {}})}),
        (0.3, lambda: {"topologySpreadConstraints": [constraint()]}),
        (0.05, lambda: {"topologySpreadConstraints": [constraint(), constraint()]}),
        (0.1, lambda: {"ports": [rng.choice([80, 443])]}),
    ]
    spec = {"cpu": rng.choice([None, "300m", 1, 2, 5]), "memory": rng.choice([None, "1Gi", "7Gi"])}
    for chance, feature in features:
        spec |= feature() if rng.random() < chance else {}
    return spec


def draw_demand(rng):
    namespace, app = rng.choice(NAMESPACES), rng.choice(APPS)
    if rng.random() < 0.1:
        parts = [replica({"app": app}, namespace, **draw_spec(rng, app)), replica(None, namespace)]
        return set_of(*((part, rng.randint(1, 3)) for part in parts))
    return replica({"app": app}, namespace, app, **draw_spec(rng, app))


def draw_member(rng, name):
    totals = {"cpu": 60, "memory": "200Gi", "pods": rng.choice([20, 500]), GPU: 6}
    grades = [({"cpu": 2, "memory": "8Gi"}, 3), ({"cpu": 8, "memory": "16Gi"}, 2)]
    figures = rng.choice([{}, summary(totals), summary(totals, grades=grades)])
    objects = []
    for number in range(rng.choice([0, 5, 9, 9])):
        labels = {"zone": rng.choice("xyz"), "rack": rng.choice("12"), "pool": rng.choice("ab")}
        labels.pop(rng.choice(["zone", *"......."]), None)
        size = {"pods": rng.choice([4, 30]), "extra": {GPU: rng.choice([0, 2])}}
        taints = [TAINT] * (rng.random() < 0.2)
        objects.append(
            node(f"n{number}", rng.choice([4, 16]), labels=labels, taints=taints, **size)
        )
        if rng.random() < 0.4:
            app = rng.choice(APPS)
            labels, spec = {"app": app, "pod-template-hash": "old"}, draw_spec(rng, app)
            objects.append(pod(f"p{number}", f"n{number}", app, labels, **spec))
    for namespace in NAMESPACES[:2]:
        if rng.random() < 0.6:
            hard = {rng.choice(["cpu", "pods", f"requests.{GPU}"]): rng.choice([3, 15, 90])}
            hard |= rng.choice([{}, {"count/statefulsets.apps": rng.randrange(3)}])
            objects.append(quota(hard, namespace=namespace))
        if rng.random() < 0.3:
            limits = [{"type": "Container", "default": {"cpu": rng.choice([1, 3])}}]
            metadata = {"name": "defaults", "namespace": namespace}
            objects.append(LimitRange.parse({"metadata": metadata, "spec": {"limits": limits}}))
    return Live(*objects, name=name, facts=figures)


def draw_world(seed):
    rng = random.Random(seed)
    members = [draw_member(rng, name) for name in "abcd"]
    return rng, members, Batch(list(dict.fromkeys(draw_demand(rng) for _ in range(40))))


def test_a_batch_is_counted_as_its_demands_are_one_by_one():
    quick = total = 0
    for seed in range(25):
        rng, members, batch = draw_world(seed)
        for member in members:
            member.place("held", rng.choice(batch.demands), 1, must_fit=False)
            counts = ESTIMATOR.count_batch(member, batch)
            for demand, count in zip(batch.demands, counts, strict=True):
                plain = ESTIMATOR.count(member, demand)
                assert count in (None, plain) or (demand.is_set and count > plain), seed
            quick, total = quick + sum(count is not None for count in counts), total + len(counts)
    assert quick > total * 0.6


def test_rare_patterns_are_left_to_the_caller_and_crowd_out_no_common_one():
    rare = [replica(nodeSelector={"rack": str(n)}) for n in range(200)]
    counts = ESTIMATOR.count_batch(Live(node("a")), Batch([*rare, replica(), replica(cpu=2)]))
    assert counts[-2:] == [4, 2]
    assert counts.count(None) > 100


@pytest.mark.parametrize("seed", range(20))
def test_a_waves_room_is_what_a_fresh_count_gives_after_each_take(seed, monkeypatch):
    monkeypatch.setattr(wave_counts, "_COUNTS_A_MEMBER", seed % 3)
    monkeypatch.setattr(wave_counts, "_PLENTY_OF_SETS", 2**31)
    rng, members, batch = draw_world(seed)
    answers = {}
    for member in members:
        quick = zip(ESTIMATOR.count_batch(member, batch), batch.demands, strict=True)
        answers[member.name] = [ESTIMATOR.count(member, d) if n is None else n for n, d in quick]
    wave = WaveRoom(
        ESTIMATOR, {member.name: member for member in members}.get, batch.demands, answers
    )
    # The plain side takes the same holds in the same order, which matters on grades.
    rooms, placed = {member.name: member.room.fork() for member in members}, {}
    for _ in range(40):
        name = f"b{rng.randrange(25)}"
        demand, current = placed.get(name, (rng.choice(batch.demands), {}))
        fresh = [ESTIMATOR.counter.count(rooms[cluster], demand) for cluster in wave.names]
        column = wave.column(claim("new", demand), bounded=True).tolist()
        assert all(bound >= count for bound, count in zip(column, fresh, strict=True))
        if demand.is_set:
            assert column.index(max(column)) == fresh.index(max(fresh))
        assert list(rooms_in(wave, claim("new", demand)).values()) == fresh
        asked = claim(name, demand, current, [n for n in rooms if rooms[n].hold(name)])
        most = 1 if demand.is_set else 3
        targets = {n: rng.randint(0, min(most, room)) for n, room in rooms_in(wave, asked).items()}
        placed[name] = demand, targets
        for cluster, hold in wave.take(asked, targets, must_fit=False).items():
            rooms[cluster].set_hold(name, hold)


@pytest.mark.parametrize("seed", range(3))
def test_demands_that_come_during_a_wave_are_counted_as_afresh(seed):
    rng = random.Random(seed)
    members = [
        Live(*(node(f"n{i}", rng.randint(4, 16)) for i in range(30)), name=name) for name in "abc"
    ]
    demands = [replica(cpu=f"{size}m") for size in rng.sample(range(100, 3000), 30)]
    wave, rooms = ledger(members, *demands[:5]), {m.name: m.room.fork() for m in members}
    for number, demand in enumerate(demands * 2):
        asked = claim(f"b{number}", demand)
        fresh = [ESTIMATOR.counter.count(rooms[name], demand) for name in wave.names]
        assert wave.column(asked).tolist() == fresh
        for name, hold in wave.take(asked, {rng.choice("abc"): 2}, must_fit=False).items():
            rooms[name].set_hold(asked.binding, hold)


def test_a_hold_is_the_same_whether_or_not_it_is_made_by_a_shortcut(monkeypatch):
    def promised():
        return [
            making.promise(ESTIMATOR.counter, member.room, claim(owner, demand), 0, units)
            for _, members, batch in worlds
            for member in members
            for demand in batch.demands
            for units in (1, 4)
            if not demand.is_set and (owner := demand.parts[0][0].labels["app"])
        ]

    worlds = [draw_world(seed) for seed in range(8)]
    quickly = promised()
    monkeypatch.setattr(picking, "pattern_in", lambda room, pod: None)
    monkeypatch.setattr(making, "lone", lambda counter, room, demand: None)
    assert quickly == promised()
    assert any(hold and len(hold.debits) > 3 for hold, _ in quickly)
