"""Random histories of events, signals and waves, against a model that only knows who is due."""

import random
from dataclasses import dataclass, field
from itertools import count

import pytest

from moorage.api.events import stream_order
from tests.support.fleets import urgent
from tests.support.queues import Queue

MEMBERS = "abc"


@dataclass
class Modelled:
    arrival: int
    priority: int = 0
    replicas: int = 1
    event: str = ""
    new_event: bool = True
    """No wave has been given its newest event."""
    waits_for: str | None = None
    signals: set[str] = field(default_factory=set)
    """Members whose room has grown since its last wave opened."""
    waves_in_vain: int = 0
    """How many waves have taken it since one last settled it."""

    @property
    def due(self):
        return self.new_event or self.waits_for in self.signals


class History:
    def __init__(self, stack, seed):
        self.draw, self.queue = random.Random(seed), Queue(stack, slots=2)
        self.bindings, self.waves, self.arrivals = {}, {}, count()

    def some_key(self):
        return f"shop/b{self.draw.randrange(14)}"

    def send(self):
        key = self.some_key()
        model = self.bindings.setdefault(key, Modelled(next(self.arrivals)))
        if self.draw.random() < 0.5:
            self.publish(key, self.draw.randrange(3), self.draw.randrange(1, 4))
        else:
            self.publish(key, model.priority, model.replicas)

    def publish(self, key, priority, replicas):
        model, manifest = self.bindings[key], urgent(key[5:], priority, replicas=replicas)
        model.priority, model.replicas = priority, replicas
        model.event, model.new_event = self.queue.publish(manifest)[0].event_id, True

    def change_then_commit(self):
        """Every binding in a wave changes before that wave ends."""
        for key in [key for keys in self.waves.values() for key in keys]:
            self.publish(key, self.bindings[key].priority, self.bindings[key].replicas + 1)
        while self.waves:
            self.commit()

    def delete(self):
        key = self.some_key()
        self.bindings.pop(key, None)
        self.queue.stack.client.delete(key)
        self.queue.take_in()
        for keys in self.waves.values():
            keys.pop(key, None)

    def free_room(self):
        member = self.draw.choice(MEMBERS)
        self.queue.room_grew(member)
        for model in self.bindings.values():
            model.signals.add(member)

    def advance(self):
        leased = {key for keys in self.waves.values() for key in keys}
        arrived = [key for key, m in self.bindings.items() if m.new_event and key not in leased]
        arrived.sort(key=lambda key: (-self.bindings[key].priority, self.bindings[key].arrival))
        opened = self.queue.advance()
        for wave, keys in opened.items():
            self.waves[wave] = dict.fromkeys(keys)
            for key in keys:
                model = self.bindings[key]
                assert model.due, f"{key} was woken for nothing"
                assert model.waves_in_vain <= 2, f"{key} starves"
                model.new_event, model.signals = False, set()
                model.waves_in_vain += 1
        # One that was waiting too may be taken early, as a retry.
        taken = [not self.bindings[k].new_event for k in arrived if not self.bindings[k].waits_for]
        assert taken == sorted(taken, reverse=True), "an arrival was passed over"
        return opened

    def commit(self):
        if not self.waves:
            return
        wave = self.draw.choice(sorted(self.waves))
        outcomes = {key: self.draw.choice([None, *MEMBERS]) for key in self.waves.pop(wave)}
        settled = self.queue.commit(wave, outcomes)
        for key, member in outcomes.items():
            model = self.bindings[key]
            if key in settled:
                model.waits_for, model.waves_in_vain = member, 0

    def come_to_rest(self):
        while self.advance() or self.waves:
            self.commit()


@pytest.mark.parametrize("seed", range(6))
def test_the_queue_serves_in_order_whoever_is_due_and_no_one_else(new_stack, seed):
    history = History(new_stack(wave_size=4), seed)
    steps = [history.send, history.advance, history.commit, history.free_room, history.delete]
    for _ in range(5):
        for step in history.draw.choices(steps, [8, 5, 4, 2, 1], k=60):
            step()
        for step in [history.advance, history.change_then_commit] * 4:
            step()
        history.come_to_rest()
        for key, model in history.bindings.items():
            assert not model.due, f"{key} was not woken"
            record = history.queue.stack.record(key)
            assert stream_order(record.answered) == stream_order(model.event)
            assert record.binding.spec.replicas == model.replicas
