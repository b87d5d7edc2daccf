"""What a worker process keeps between tasks."""

import gc
from dataclasses import dataclass, field
from functools import cache

from moorage.place.wave.jobs import Questions
from moorage.store.connection import Store
from moorage.store.waves.lease import StoredWave
from moorage.store.waves.snapshot import Snapshots
from moorage.tasks.celery_app import settings

_KEPT_WAVES = 16


@dataclass
class Process:
    store: Store
    snapshots: Snapshots
    _questions: dict[str, Questions] = field(default_factory=dict)

    def questions(self, wave: StoredWave) -> Questions | None:
        """Parsed once for all the clusters of a wave that this process estimates."""
        if wave.id not in self._questions:
            if (text := wave.questions()) is None:
                return None
            if len(self._questions) >= _KEPT_WAVES:
                del self._questions[next(iter(self._questions))]
            self._questions[wave.id] = Questions.from_json(text)
        return self._questions[wave.id]


@cache
def this_process() -> Process:
    # A wave makes many objects and almost no cycles, beside caches that are costly to scan.
    gc.freeze()
    gc.set_threshold(100_000, 10, 10)
    store = Store(settings)
    return Process(store, Snapshots(store))
