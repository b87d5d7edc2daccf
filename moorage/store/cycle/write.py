"""The fenced write. It is all or nothing, and has no policy in it.

Where Redis has replicas, its results wait aside until one has the write, and a second write
releases them. If a failover loses only that second one, the next scheduler makes it again.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import Any

from moorage.api.events import stream_order
from moorage.store import replicas
from moorage.store.connection import Blobs, Fenced, Store
from moorage.store.leadership import Leadership
from moorage.store.replicas import Replication
from moorage.store.streams import UNRELEASED, newest_result

Value = bytes | str | int | float

# Lua unpacks only so many values.
_MOST_VALUES = 2000


class Writer:
    """Gathers commands, and sends them only while this process leads and Redis is as it left it."""

    def __init__(self, store: Store, leadership: Leadership, waiting: Callable[[], None]) -> None:
        """`waiting` is called again and again while a replica is late."""
        self._store, self._fence, self._waiting = store, leadership.fence, waiting
        self._prefix = store.key("")
        with store.reaching():
            self._last: str = (store.redis.hget(store.key("state"), "written") or b"").decode()
            left = store.redis.xrange(store.key(UNRELEASED))
        self._results: list[tuple[str, Sequence[Value]]] = [
            (number.decode(), list(chain(*fields.items()))) for number, fields in left
        ]
        self._newest = self._results[-1][0] if left else newest_result(store)
        self._commands: list[tuple[Value, ...]] = []
        self._facts: dict[str, Mapping[str, bytes | None]] = {}

    @property
    def is_empty(self) -> bool:
        return not (self._commands or self._facts or self._results)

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

    def add_result(self, now: float, fields: Sequence[Value]) -> None:
        """Its ID is chosen here, so that it is the same if it is released again."""
        milliseconds, sequence = max(stream_order(self._newest), (int(now * 1000), 0))
        self._newest = f"{milliseconds}-{sequence + 1}"
        self._results.append((self._newest, fields))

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
        replication, members = Replication.read(self._store), list(self._facts)
        if not replication.is_awaited:
            self.set_fields("state", replication.to_note(is_confirmed=False))
            marks = self._release()
        else:
            self.add("DEL", UNRELEASED)
            self._add_results(UNRELEASED)
            written = replicas.write(self._store, replication, self._call(), self._note_late)
            marks = written.reply
            self.set_fields("state", written.replication.to_note(written.is_confirmed))
            self._release()
        return {n: (at, mark.decode()) for n, (at, mark) in zip(members, marks, strict=False)}

    def _note_late(self, replication: Replication) -> None:
        """Producers then stop waiting when the scheduler does."""
        self._waiting()
        if replication.missed_at is None:
            with self._store.reaching():
                key = self._store.key("state")
                self._store.redis.hset(key, "replica_missed_at", replication.now)

    def _release(self) -> list[tuple[int, bytes]]:
        if self._results:
            self._add_results("results")
            self.add("XTRIM", "results", "MAXLEN", "~", self._store.settings.max_results)
            self.add("DEL", UNRELEASED)
            self._results = []
        script, arguments = self._call()
        with self._store.reaching():
            marks: list[tuple[int, bytes]] = script(args=arguments)
        return marks

    def _add_results(self, stream: str) -> None:
        for number, fields in self._results:
            self.add("XADD", stream, number, *fields)

    def _call(self) -> tuple[Any, list[Any]]:
        """For all that is gathered. If it fails, this writer is void."""
        values = Blobs(chain.from_iterable(self._commands))
        for facts in self._facts.values():
            values.extend(part for name, fact in facts.items() for part in (name, fact or b""))
        call = self._store.call(
            "cycle/write",
            values,
            commands=[len(command) for command in self._commands],
            members=[(name, 2 * len(facts)) for name, facts in self._facts.items()],
            last=self._last,
            this=(this := secrets.token_hex(8)),
            fence=self._fence,
        )
        self._last, self._commands, self._facts = this, [], {}
        return call
