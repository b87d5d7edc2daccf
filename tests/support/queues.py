"""The queue's real scripts on a real Redis, with a test in the place of the workers."""

import json

from moorage.store.bindings.intake import take_in, unpark
from moorage.store.connection import _source
from moorage.store.waves.lease import advance

# The binding's side of a commit, with no room to check.
COMMIT = """
local wave = read(wave_of(args.wave), 'changes', 'fleet')
wave.id = args.wave
local settled = {}
for _, item in ipairs(args.items) do
  local binding = leased(item.key, wave)
  if binding then
    settle(binding, item, wave, {})
    append(settled, item.key)
  end
end
save_bindings()
close_wave(wave.id)
return settled
"""


class Queue:
    def __init__(self, stack, slots=1):
        self.stack, self.store = stack, stack.store
        self.redis, self.key = stack.store.redis, stack.store.key
        self.redis.zadd(self.key("workers"), {"test": 2**40})
        self.redis.hset(self.key("pools"), "test", slots)

    def lua(self, text, *blobs, **arguments):
        given = json.dumps({"max_results": 10**6, "reserve_seconds": 300, **arguments})
        source = _source("waves/phases") + text
        return self.redis.eval(source, 0, self.stack.settings.prefix, given, *blobs)

    def take_in(self):
        while self.redis.xlen(self.key("events")):
            take_in(self.store, 0.001)

    def publish(self, *objects):
        receipts = self.stack.client.publish_all(objects)
        self.take_in()
        return receipts

    def advance(self):
        """The keys of each wave that opens. No time need pass between sweeps."""
        unpark(self.store)
        self.redis.hdel(self.key("state"), "swept_at")
        fleet = self.redis.hget(self.key("state"), "fleet") or ""
        waves = {}
        for wave in advance(self.store).opened:
            self.redis.hset(self.key("wave", wave), "fleet", fleet)
            waves[wave] = json.loads(self.redis.hget(self.key("wave", wave), "bindings"))
        return waves

    def commit(self, wave, waits_for, **item):
        """Settle each key: waiting for room in a member, or placed. Returns those it still had."""
        blobs = ["{}", *(json.dumps([f"room/{member}"]) for member in waits_for.values())]
        common = {
            "reason": "Success",
            "fields": {},
            "type": "DECIDED",
            "result": 1,
            "saw_fleet": True,
        } | item
        items = [
            {"key": key, **common, **({"waits": index} if member else {})}
            for index, (key, member) in enumerate(waits_for.items(), 2)
        ]
        return [key.decode() for key in self.lua(COMMIT, *blobs, wave=wave, items=items)]

    def drain(self, member=None, **item):
        """Commit waves until nothing is left to do. Returns the keys, in the order served."""
        served = []
        while (waves := self.advance()) or self.redis.hexists(self.key("state"), "unfinished"):
            for wave, keys in waves.items():
                served += self.commit(wave, dict.fromkeys(keys, member), **item)
        return served

    def room_grew(self, member):
        self.lua("room_grew(args.member)", member=member)
