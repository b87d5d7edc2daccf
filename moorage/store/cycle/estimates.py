"""A wave's questions to the estimate tasks, and their answers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import orjson

from moorage.estimate.pods.shape import Demand
from moorage.store.connection import Store

_KEPT_SECONDS = 600


@dataclass(frozen=True)
class Questions:
    """Demands, the most urgent first, and the indexes of those that each cluster is asked about."""

    demands: Sequence[Demand]
    asked: Mapping[str, Sequence[int]]
    fleet: Sequence[str] = ()
    """Every cluster, so that a worker can forget those that have gone."""
    disabled_plugins: Sequence[str] = ()
    stale_seconds: float = 60
    """These two are the scheduler's, whatever the worker that answers has."""

    def to_json(self) -> bytes:
        return orjson.dumps(vars(self) | {"demands": [d.to_dict() for d in self.demands]})

    @staticmethod
    def from_json(text: bytes) -> "Questions":
        data = orjson.loads(text)
        return Questions(**data | {"demands": list(map(Demand.from_dict, data["demands"]))})


@dataclass(slots=True)
class Answer:
    """What one cluster's estimate came to."""

    cluster: str
    counts: list[int | None] = field(default_factory=list)
    """Room for each demand, `UNCOUNTED` if it was left out, or `None` if counting it failed."""
    offset: int = -1
    """How far the member's log had been read."""
    stale: bool = False
    failed: bool = False
    """It ended in a way that no one demand can be blamed for."""
    seconds: float = 0


class OpenWave:
    """A wave's keys last only while it waits. An answer that comes late or twice is dropped."""

    def __init__(self, store: Store, wave: str) -> None:
        self._store, self.id = store, wave
        self._questions, self._answers = store.key("wave", wave), store.key("answers", wave)

    def ask(self, questions: Questions) -> None:
        with self._store.reaching():
            self._store.redis.set(self._questions, questions.to_json(), ex=_KEPT_SECONDS)

    def is_open(self) -> bool:
        with self._store.reaching():
            return bool(self._store.redis.exists(self._questions))

    def questions(self) -> Questions | None:
        with self._store.reaching():
            text = self._store.redis.get(self._questions)
        return Questions.from_json(text) if text else None

    def answer(self, answers: Iterable[Answer]) -> None:
        with self._store.reaching(), self._store.redis.pipeline() as pipeline:
            pipeline.rpush(self._answers, orjson.dumps(list(answers)))
            pipeline.expire(self._answers, _KEPT_SECONDS).execute()

    def next_answers(self, seconds: float) -> list[Answer]:
        with self._store.reaching():
            reply = self._store.redis.blmpop(
                seconds, 1, self._answers, direction="LEFT", count=1000
            )
        return [
            Answer(**each) for text in (reply[1] if reply else ()) for each in orjson.loads(text)
        ]

    def close(self) -> None:
        with self._store.reaching():
            self._store.redis.delete(self._questions, self._answers)
