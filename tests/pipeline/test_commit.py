"""The commit, with waves that this process opens and interleaves by hand."""

import pytest

from moorage.api.events import stream_order
from moorage.estimate.room.batch import Batch
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.schedule.wave import Wave
from moorage.schedule.attempt import Questions
from moorage.store.bindings.budgets import namespace_use
from moorage.store.bindings.intake import take_in
from moorage.store.waves import commit
from moorage.store.waves.cargo import load_cargo
from moorage.store.waves.commit import Commit
from moorage.store.waves.lease import StoredWave, advance
from moorage.store.waves.rivals import Rivals
from moorage.store.snapshot import Seen, Snapshots
from moorage.store.workers import run_timers
from tests.pipeline.test_holds import pod
from tests.pipeline.test_reports import watch
from tests.support.fleets import add_member, facts_of, results, summarised, urgent
from tests.support.manifests import binding, deployment, node


class ByHand:
    """Decides the bindings at once, in a process's own caches, and commits when told to."""

    def __init__(self, stack, *objects):
        store = stack.store
        stack.client.publish_all(objects)
        while take_in(store, 0.01):
            pass
        run_timers(store, "worker", processes=4)
        (opened,) = advance(store).opened
        stored, self.snapshots, seen = StoredWave(store, opened), Snapshots(store), Seen()
        cargo = load_cargo(self.snapshots, opened, stored.lease())
        stored.ask(b"", 0, cargo.fleet_version)
        now, bindings = stored.start_deciding(), [job.entry.binding for job in cargo.jobs]
        snapshot = self.snapshots.of(cargo.fleet, bindings, now, seen, str)
        batch, count = Batch(Questions.of(cargo.jobs).demands), snapshot.estimator.count
        counts = {
            name: [count(snapshot.member(name), demand) for demand in batch.demands]
            for name in cargo.fleet.clusters
        }
        self._wave = Wave(snapshot, WaveRoom(snapshot.estimator, snapshot.member, batch, counts))
        self._outcomes = list(self._wave.run(cargo.jobs))
        rivals = Rivals(self.snapshots.members, seen.members)
        records = seen.preemptible | cargo.records
        self._commit = Commit(store, opened, records, seen.stamps, rivals, False, False, now)

    def commit(self):
        ends = self._commit.run(self._wave, self._outcomes, ())
        return {outcome.binding.metadata.name: word for outcome, word in ends}


@pytest.fixture(params=["one script", "a script a binding"])
def idle(request, new_stack, monkeypatch):
    if request.param != "one script":
        monkeypatch.setattr(commit, "_WRITES_AT_ONCE", 1)
    return new_stack()


def labelled(name, app, repels=None):
    term = {"topologyKey": "host", "labelSelector": {"matchLabels": {"app": repels}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    workload = deployment(name, **({"affinity": apart} if repels else {}))
    workload["spec"]["template"]["metadata"] = {"labels": {"app": app}}
    return binding(name), workload


@pytest.mark.parametrize(("first", "second"), [("db", None), (None, "db")])
def test_only_the_binding_that_meets_a_newer_hold_loses(idle, first, second):
    idle.load_member("a", [node("n0", 100, labels={"host": "n0"})])
    early = ByHand(idle, labelled("one", "db", first))
    late = ByHand(idle, labelled("other", "web"), labelled("two", "db", second))
    assert early.commit() == {"one": "published"}
    assert late.commit() == {"other": "published", "two": "lost"}


def test_a_wave_keeps_what_still_fits_of_room_that_another_took(idle):
    add_member(idle, cpu=4)
    early = ByHand(idle, binding("one", replicas=2))
    late = ByHand(idle, *(binding(f"b{n}") for n in range(4)))
    early.commit()
    assert list(late.commit().values()) == ["published", "published", "lost", "lost"]
    for wave in (early, late):
        assert wave.snapshots.members.read("a").member.holds == idle.member("a").holds


def test_holds_on_a_stale_members_nodes_count_against_its_summary(idle):
    cluster = summarised(cpu=10)
    cluster["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
    watch(idle).replace(facts_of([node("n0", 10)]))
    ByHand(idle, cluster, binding(replicas=4)).commit()
    idle.store.redis.hset(idle.store.key("member", "a"), "reported", 0)
    early, late = (ByHand(idle, binding(name, replicas=4)) for name in ("one", "two"))
    assert early.commit() == {"one": "published"}
    assert idle.member("a").holds["shop/one"].debits.keys() == {"summary"}
    assert late.commit() == {"two": "lost"}


def victim(**spec):
    made = binding(replicas=4, annotations={"moorage/preemptible": "true"}, **spec)
    made["metadata"]["generation"] = 3
    return made


@pytest.fixture(params=["held", "running"])
def full(request, idle):
    """A member whose four CPUs go to one preemptible binding."""
    add_member(idle, cpu=4)
    ByHand(idle, victim()).commit()
    if request.param == "running":
        add_member(idle, cpu=4, extra=[pod(f"p{n}", "web") for n in range(4)])
    return idle


def test_two_waves_never_count_on_the_same_victim(full):
    early, late = (ByHand(full, urgent(name, 5, replicas=4)) for name in ("one", "two"))
    assert early.commit() == {"one": "published"}
    assert late.commit() == {"two": "lost"}
    assert full.member("a").holds.keys() == {"shop/one"}
    (_, preempted), (won,) = results(full, "shop/web"), results(full, "shop/one")
    assert preempted.binding.targets == {}
    assert stream_order(preempted.id) < stream_order(won.id)
    assert namespace_use(full.store) == {"shop": {"cpu": 4000, "pods": 4}}


def test_a_winner_that_loses_leaves_its_victim_whole(full):
    winner = ByHand(full, urgent("one", 5, replicas=4))
    ByHand(full, binding(replicas=4)).commit()
    assert winner.commit() == {"one": "lost"}
    assert full.client.get("shop/web").targets == {"a": 4}


def test_an_event_from_before_a_preemption_does_not_undo_it(full):
    ByHand(full, urgent("one", 5, replicas=4)).commit()
    ByHand(full, victim(clusters=[{"name": "a", "replicas": 4}])).commit()
    assert full.client.get("shop/web").targets == {}
