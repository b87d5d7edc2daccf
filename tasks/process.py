"""What a pool process keeps between tasks."""

import gc
from dataclasses import dataclass, field
from functools import cache

from moorage.estimate.estimator import Estimator
from moorage.estimate.room.batch import Batch
from moorage.store.connection import Store
from moorage.store.cycle.estimates import OpenWave, Questions
from moorage.store.members.cache import MemberCache
from moorage.tasks.celery_app import settings

_estimator = cache(Estimator)


@dataclass
class Asked:
    wave: str
    questions: Questions
    batch: Batch = field(init=False)
    estimator: Estimator = field(init=False)

    def __post_init__(self) -> None:
        self.batch = Batch(self.questions.demands)
        self.estimator = _estimator(tuple(self.questions.disabled_plugins))


@dataclass
class Process:
    store: Store
    members: MemberCache
    _asked: Asked | None = None

    def asked(self, wave: OpenWave) -> Asked | None:
        """Parsed once for all the clusters that it estimates. `None` once the wave has moved on."""
        if self._asked and self._asked.wave == wave.id:
            return self._asked if wave.is_open() else None
        if (questions := wave.questions()) is None:
            return None
        self._asked = Asked(wave.id, questions)
        self.members.stale_seconds = questions.stale_seconds
        self.members.keep_only(questions.fleet)
        return self._asked


def spare_the_collector() -> None:
    """A wave makes many objects and almost no cycles, beside state that is costly to scan."""
    gc.freeze()
    # More than a wave has alive at once, so most waves meet no collection at all.
    gc.set_threshold(500_000, 4, 4)


@cache
def this_process() -> Process:
    spare_the_collector()
    store = Store(settings)
    return Process(store, MemberCache(store))
