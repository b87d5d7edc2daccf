"""The fenced write. It is all or nothing, and has no policy in it."""

import secrets
from collections.abc import Iterable, Mapping
from itertools import chain, islice

from moorage.store.connection import Blobs, Fenced, Store
from moorage.store.leadership import Leadership

Value = bytes | str | int | float

# Lua unpacks only so many values.
_MOST_VALUES = 2000


class Writer:
    """Gathers commands, and sends them only while this process leads and Redis is as it left it."""

    def __init__(self, store: Store, leadership: Leadership) -> None:
        self._store, self._fence = store, leadership.fence
        self._prefix = store.key("")
        with store.reaching():
            self._last: str = (store.redis.hget(store.key("state"), "written") or b"").decode()
        self._commands: list[tuple[Value, ...]] = []
        self._facts: dict[str, Mapping[str, bytes | None]] = {}

    @property
    def is_empty(self) -> bool:
        return not (self._commands or self._facts)

    def add(self, command: str, key: str, *values: Value) -> None:
        self._commands.append((command, self._prefix + key, *values))

    def add_each(self, command: str, key: str, values: Iterable[Value]) -> None:
        """For a command that takes any number of values, or of pairs. With none it does nothing."""
        values = iter(values)
        while some := list(islice(values, _MOST_VALUES)):
            self.add(command, key, *some)

    def set_fields(self, key: str, fields: Mapping[str, Value | None]) -> None:
        """Of a hash. `None` removes one."""
        given = ((name, value) for name, value in fields.items() if value is not None)
        self.add_each("HSET", key, chain.from_iterable(given))
        self.add_each("HDEL", key, (name for name, value in fields.items() if value is None))

    def set_scores(self, key: str, scores: Mapping[str, float | None]) -> None:
        """Of a sorted set. `None` removes one."""
        given = ((score, name) for name, score in scores.items() if score is not None)
        self.add_each("ZADD", key, chain.from_iterable(given))
        self.add_each("ZREM", key, (name for name, score in scores.items() if score is None))

    def set_facts(self, member: str, facts: Mapping[str, bytes | None]) -> None:
        if facts:
            self._facts[member] = facts

    def check(self, written: bytes | None, leader: bytes | None) -> None:
        """Raise as a write would, given what Redis now has."""
        if (written or b"").decode() != self._last:
            raise Fenced("Redis is not as this scheduler left it")
        if (leader or b"").decode() != self._fence["token"]:
            raise Fenced("this scheduler's lead has lapsed")

    def send(self) -> dict[str, tuple[int, str]]:
        """Returns the new offset and mark of each member that was written to, where it can."""
        values = Blobs(chain.from_iterable(self._commands))
        for facts in self._facts.values():
            values.extend(part for name, fact in facts.items() for part in (name, fact or b""))
        marks = self._store.run(
            "cycle/write",
            values,
            commands=[len(command) for command in self._commands],
            members=[(name, 2 * len(facts)) for name, facts in self._facts.items()],
            last=self._last,
            this=(this := secrets.token_hex(8)),
            fence=self._fence,
        )
        written = {
            n: (at, mark.decode()) for n, (at, mark) in zip(self._facts, marks, strict=False)
        }
        self._last, self._commands, self._facts = this, [], {}
        return written
