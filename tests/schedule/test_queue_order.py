"""Random histories of a GPU queue, held to a plain model of who may start.

No binding is given room with which one ahead of it could start, nor room that is kept for one.
And once the scheduler is at rest, nothing waits that could start.
"""

import random
from collections import Counter
from dataclasses import dataclass, replace
from itertools import count

import pytest

from moorage.api.binding import Binding
from moorage.api.events import Reference
from moorage.schedule.arrival import Arrival
from moorage.schedule.intake import delete_binding, finish_binding, put_binding
from moorage.schedule.plan import serve
from moorage.schedule.state import Schedule
from tests.support.fleets import facts_of
from tests.support.manifests import binding, node
from tests.support.waves import ONE_CLUSTER, snapshot

GPU, GPUS_A_NODE, RESERVE_SECONDS = "nvidia.com/gpu", 8, 50
MODELS = ("a100", "t4")


@dataclass
class Job:
    key: str
    model: str
    gpus: int
    priority: int
    keeps_room: bool
    arrival: int
    node: tuple[str, str] | None = None
    short_since: float | None = None

    def manifest(self):
        namespace, name = self.key.split("/")
        annotations = {"moorage/strict": "true", "moorage/keep-room": str(self.keeps_room).lower()}
        asked = {
            "resourceRequest": {GPU: self.gpus},
            "nodeClaim": {"nodeSelector": {"model": self.model}},
        }
        return binding(
            name,
            namespace,
            annotations=annotations,
            placement=ONE_CLUSTER,
            replicaRequirements=asked,
            schedulePriority={"priority": self.priority},
        )


class World:
    """The real schedule, beside plain lists of nodes and jobs."""

    def __init__(self, seed):
        self.dice, self.events = random.Random(seed), count(1)
        self.fair_share, self.keeping = seed % 2 == 1, seed % 4 > 1
        self.nodes = {(cluster, f"n{n}"): MODELS[n % 2] for cluster in "ab" for n in range(3)}
        self.jobs, self.starts = {}, 0
        world = snapshot(**{cluster: self._objects(cluster) for cluster in "ab"})
        reserve = RESERVE_SECONDS * self.keeping
        rules = replace(world.rules, fair_share=self.fair_share, reserve_seconds=reserve)
        self.schedule = Schedule(replace(world, rules=rules))

    def submit(self):
        dice = self.dice
        for _ in range(dice.choice((1, 1, 8))):
            number = next(self.events)
            key = f"{dice.choice(('team', 'team-a', 'lab'))}/job{number}"
            size, keeps = dice.choice((1, 2, 2, 4, 8, 9)), self.keeping and dice.random() < 0.3
            self._publish(
                Job(key, dice.choice(MODELS), size, dice.choice((0, 0, 10)), keeps, number)
            )

    def promote(self):
        if waiting := self.waiting():
            self._publish(replace(self.dice.choice(waiting), priority=20))

    def end(self):
        running = [job for job in self.jobs.values() if job.node]
        for job in self.dice.sample(running, min(len(running), self.dice.randint(1, 3))):
            self._remove(job, self.dice.choice((finish_binding, delete_binding)))

    def withdraw(self):
        if waiting := self.waiting():
            self._remove(self.dice.choice(waiting), delete_binding)

    def add_node(self):
        cluster = self.dice.choice("ab")
        self.nodes[cluster, f"n{len(self.nodes)}"] = self.dice.choice(MODELS)
        holds = self.schedule.holds_in(cluster)
        holds.has_grown |= holds.member.apply(facts_of(self._objects(cluster)))
        self.schedule.budgets.forget_total()

    def cycle(self):
        schedule = self.schedule
        schedule.room_grew([name for name, holds in schedule.members.items() if holds.has_grown])
        for holds in schedule.members.values():
            holds.has_grown = False
        for outcome in serve(schedule):
            job = self.jobs[outcome.binding.key]
            if outcome.holds:
                ((cluster, hold),) = outcome.holds.items()
                (account,) = hold.debits
                self._start(job, (cluster, account.removeprefix("load/")))
            elif not job.node and job.short_since is None:
                job.short_since = schedule.now
        for job in self.waiting():
            assert not self._could_start(job), f"{job} waits beside room"

    def waiting(self):
        return sorted((job for job in self.jobs.values() if not job.node), key=self._place)

    def _start(self, job, where):
        assert self.nodes[where] == job.model
        assert self._free()[where] >= job.gpus
        for other in self.waiting():
            if self._place(other) < self._place(job):
                assert not self._could_start(other), f"{job} went before {other}"
        nearest, keepers = self._most_free(job.model), self._keepers(job)
        job.node, self.starts = where, self.starts + 1
        if keepers and nearest < keepers[0].gpus:
            assert self._most_free(job.model) == nearest, f"{job} took from {keepers[0]}"

    def _could_start(self, job):
        """Each keeper may keep one node, so with more nodes that fit than keepers one is left."""
        fitting = [
            n for n, free in self._free().items() if self.nodes[n] == job.model and free >= job.gpus
        ]
        return len(fitting) > len(self._keepers(job, or_soon=True))

    def _keepers(self, job, or_soon=False):
        """Those that keep room from it. `or_soon` adds those that may have just begun to."""

        def keeps_for_a_while(other):
            since, now = other.short_since, self.schedule.now
            has_begun = since is not None and (since < now or or_soon)
            return self.keeping and has_begun and now < since + RESERVE_SECONDS

        return [
            other
            for other in self.waiting()
            if other.model == job.model
            and other.gpus <= GPUS_A_NODE
            and self._place(other) < self._place(job)
            and (other.keeps_room or (other.priority > job.priority and keeps_for_a_while(other)))
        ]

    def _place(self, job):
        namespace = job.key.partition("/")[0]
        own = (
            each
            for each in self.jobs.values()
            if each.node and each.key.startswith(f"{namespace}/")
        )
        return -job.priority, self.fair_share * sum(each.gpus for each in own), job.arrival

    def _free(self):
        free = Counter(dict.fromkeys(self.nodes, GPUS_A_NODE))
        for job in self.jobs.values():
            if job.node:
                free[job.node] -= job.gpus
        return free

    def _most_free(self, model):
        return max(free for where, free in self._free().items() if self.nodes[where] == model)

    def _publish(self, job):
        self.jobs[job.key] = job
        arrival = Arrival.of(Binding.parse(job.manifest()), None)
        put_binding(self.schedule, f"{next(self.events)}-0", arrival, {})

    def _remove(self, job, how):
        del self.jobs[job.key]
        how(self.schedule, f"{next(self.events)}-0", Reference.to(job.key))

    def _objects(self, cluster):
        own = {name: model for (where, name), model in self.nodes.items() if where == cluster}
        return [
            node(name, labels={"model": model}, **{GPU: GPUS_A_NODE}) for name, model in own.items()
        ]


@pytest.mark.parametrize("seed", range(6))
def test_bindings_start_in_order_and_none_waits_beside_room(seed):
    world = World(seed)
    steps = [world.submit, world.end, world.promote, world.withdraw, world.add_node]
    longest = 0
    for _ in range(80):
        world.schedule.advance(world.schedule.now + world.dice.choice((1, 1, 1, 30)))
        for step in world.dice.choices(steps, (10, 10, 1, 2, 0.5), k=world.dice.randint(1, 2)):
            step()
        world.cycle()
        longest = max(longest, len(world.waiting()))
    assert world.starts > 40
    assert longest > 15
