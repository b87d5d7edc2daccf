"""A wave's state in Redis, from its lease to its last answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson

from moorage.store.connection import Blobs, Store

# An estimate is stopped at the deadline, and needs a moment to say so.
_GRACE_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Advance:
    opened: list[str]
    summoned: list[str]
    """Waves that may now decide."""
    abandoned: list[str]


def advance(store: Store) -> Advance:
    """End the waves that are overdue, and open as many as the live workers can take."""
    reply = store.run("waves/advance", wave_size=store.settings.wave_size, **_limits(store))
    return Advance(*([wave.decode() for wave in waves] for waves in reply))


@dataclass(slots=True)
class Answer:
    """What one cluster's estimate came to."""

    counts: list[int | None] = field(default_factory=list)
    """Room for each of the wave's demands. `None` is unknown, or not asked."""
    stale: bool = False
    crashed: bool = False
    seconds: float = 0
    costly: list[int] = field(default_factory=list)
    """The demands that took long to count, or that have no count since others did."""

    def to_json(self) -> bytes:
        """Without the fields that say nothing, which an older worker may not know."""
        return orjson.dumps({name: v for name in self.__slots__ if (v := getattr(self, name))})


@dataclass(frozen=True, slots=True)
class Lease:
    phase: str
    bindings: list[str]
    passengers: list[str]
    lane: int
    fleet: str
    """The version of the fleet that its questions were made for."""


class StoredWave:
    """A step that comes late or twice changes nothing, and says so."""

    def __init__(self, store: Store, wave: str) -> None:
        self._store = store
        self.id = wave

    def lease(self) -> Lease | None:
        names = ("phase", "bindings", "passengers", "lane", "fleet")
        with self._store.reaching():
            phase, keys, passengers, lane, fleet = self._store.redis.hmget(self._key("wave"), names)
        if phase is None:
            return None
        bindings, riders = orjson.loads(keys), orjson.loads(passengers)
        return Lease(phase.decode(), bindings, riders, int(lane), (fleet or b"").decode())

    def questions(self) -> bytes | None:
        with self._store.reaching():
            text: bytes | None = self._store.redis.hget(self._key("wave"), "questions")
        return text

    def answers(self) -> dict[str, Answer]:
        with self._store.reaching():
            fields = self._store.redis.hgetall(self._key("answers"))
        return {name.decode(): Answer(**orjson.loads(text)) for name, text in fields.items()}

    def ask(self, questions: bytes, clusters: int, fleet: str) -> str | None:
        """Returns the new phase: `estimating`, or `summoned` if it may decide at once."""
        phase = self._step("fan_out", questions, expected=clusters, fleet=fleet)
        return phase.decode() if phase else None

    def answer(self, answers: Mapping[str, Answer]) -> bool:
        """Returns whether the last answer was among them, and the wave may decide."""
        texts = (answer.to_json() for answer in answers.values())
        return bool(self._step("answer", *texts, clusters=list(answers)))

    def start_deciding(self) -> float | None:
        """Returns Redis' time to the one task that is to decide the wave."""
        now = self._step("decide")
        return float(now) if now else None

    def renew(self) -> bool:
        return bool(self._step("renew"))

    def abandon(self) -> None:
        """Give up now rather than when the lease ends. Its bindings are tried again."""
        self._step("abandon")

    def _key(self, kind: str) -> str:
        return self._store.key(kind, self.id)

    def _step(self, step: str, *blobs: bytes, **arguments: Any) -> Any:
        arguments |= _limits(self._store)
        return self._store.run("waves/step", Blobs(blobs), wave=self.id, step=step, **arguments)


def _limits(store: Store) -> dict[str, float]:
    settings = store.settings
    return {"lease": settings.lease_seconds, "deadline": settings.deadline_seconds + _GRACE_SECONDS}
