"""Random histories with budgets, time limits and racks, held to a plain model of who may start."""

import math
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from moorage.api.events import Reference
from moorage.schedule.arrival import Arrival
from moorage.schedule.intake import finish_binding, put_binding
from moorage.schedule.plan import serve
from moorage.store.bindings.submission import submitted
from tests.support.jobs import GPU, RACK, Fleet, gpu_nodes, job

RACKS = {f"n{n}": rack for n, rack in enumerate("xxyyy")}
BUDGETS = {"ml": 24, "lab": math.inf}


@dataclass
class Job:
    name: str
    team: str
    gpus: int
    pods: int
    in_a_rack: bool
    limit: int | None
    place: tuple[int, int]
    nodes: Counter | None = None
    ends: float = math.inf

    @property
    def size(self):
        return self.gpus * self.pods


class World:
    """The real schedule, beside plain lists. Every job keeps room, as a submitted one does."""

    def __init__(self, seed):
        self.dice, self.jobs, self.seen = random.Random(seed), {}, Counter()
        self.fleet = Fleet(a=gpu_nodes(*RACKS.values()))
        self.fleet.set_budget(**{GPU: BUDGETS["ml"]})
        self.schedule = self.fleet.schedule

    def submit(self):
        dice, number = self.dice, self.seen["events"]
        gpus, pods = dice.choice([(1, 1), (2, 1), (4, 1), (4, 1), (8, 1), (8, 2), (8, 3)])
        limit, priority = dice.choice([None, *[20, 50, 100, 400] * 3]), dice.choice((0, 0, 0, 9))
        team, racked = dice.choice(list(BUDGETS)), pods > 1 and dice.random() < 0.6
        new = Job(f"j{number}", team, gpus, pods, racked, limit, (-priority, number))
        self.jobs[new.name] = new
        asked = {"kueue.x-k8s.io/podset-required-topology": RACK} if racked else None
        manifest = job(new.name, gpus, pods, limit, team, on_pods=asked)
        arrival = Arrival.of(*submitted(manifest, priority=priority))
        put_binding(self.schedule, self._event(), arrival, {})

    def pass_time(self):
        """No job outruns its limit, and some end early."""
        self.schedule.advance(self.schedule.now + self.dice.choice((1, 5, 15)))
        for each in self._running():
            if each.ends <= self.schedule.now + 15 or self.dice.random() < 0.1:
                del self.jobs[each.name]
                key = f"{each.team}/{each.name}-job"
                finish_binding(self.schedule, self._event(), Reference.to(key))
        self.schedule.room_grew(["a"])

    def cycle(self):
        for outcome in serve(self.schedule):
            if hold := outcome.holds.get("a"):
                spots = {a.removeprefix("load/"): n for a, n in hold.parts[0].spots.items()}
                self._start(self.jobs[outcome.binding.spec.resource.name], Counter(spots))
        if waiting := self._waiting():
            assert self._could_start_at(waiting[0]) > self.schedule.now, "it waits beside room"

    def _start(self, new, nodes):
        now, first = self.schedule.now, self._waiting()[0]
        before = self._could_start_at(first)
        had_budget = self._used(first.team, now) + first.size <= BUDGETS[first.team]
        assert first is new or before > now, f"{new} went before {first}"
        new.nodes, new.ends = nodes, now + (new.limit or math.inf)
        assert min(self._free(now).values()) >= 0
        assert self._used(new.team, now) <= BUDGETS[new.team]
        assert not new.in_a_rack or len({RACKS[name] for name in nodes}) == 1
        self.seen["in a rack"] += new.in_a_rack
        if first is not new and had_budget:
            assert self._could_start_at(first) <= before, f"{new} delays {first}"
            self.seen["passed a keeper of nodes"] += before < math.inf
        elif first is not new and new.team == first.team:
            others = [each for each in self._running() if each is not new]
            assert self._has_budget_at(first) == self._has_budget_at(first, others)
            self.seen["passed a keeper of budget"] += 1

    def _could_start_at(self, waiting):
        times = [self.schedule.now, *sorted(each.ends for each in self._running())]
        fitting = (at for at in times if self._fits(waiting, at))
        return max(next(fitting), self._has_budget_at(waiting))

    def _has_budget_at(self, waiting, running=None):
        running = self._running() if running is None else running
        times = [self.schedule.now, *sorted(each.ends for each in running)]
        left = BUDGETS[waiting.team] - waiting.size
        return next(at for at in times if self._used(waiting.team, at, running) <= left)

    def _fits(self, waiting, at):
        room = Counter()
        for name, free in self._free(at).items():
            room[RACKS[name] * waiting.in_a_rack] += free // waiting.gpus
        return max(room.values()) >= waiting.pods

    def _free(self, at):
        free = dict.fromkeys(RACKS, 8)
        for each in (each for each in self._running() if each.ends > at):
            for name, pods in each.nodes.items():
                free[name] -= pods * each.gpus
        return free

    def _used(self, team, at, running=None):
        running = self._running() if running is None else running
        return sum(each.size for each in running if each.team == team and each.ends > at)

    def _running(self):
        return [each for each in self.jobs.values() if each.nodes]

    def _waiting(self):
        return sorted(
            (each for each in self.jobs.values() if not each.nodes), key=lambda j: j.place
        )

    def _event(self):
        self.seen["events"] += 1
        return f"{self.seen['events']}-0"


@pytest.mark.parametrize("seed", range(4))
def test_nothing_delays_the_first_in_line_or_breaks_a_budget_or_a_rack(seed):
    world = World(seed)
    for _ in range(200):
        world.pass_time()
        for _ in range(world.dice.choice((0, 1, 1, 2))):
            world.submit()
        world.cycle()
    assert world.seen["in a rack"] > 3
    assert world.seen["passed a keeper of nodes"] + world.seen["passed a keeper of budget"] > 3
