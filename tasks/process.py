"""What a worker process keeps between tasks."""

import gc
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TypeVar

from moorage.estimate.room.batch import Batch
from moorage.place.wave.jobs import Questions
from moorage.store.connection import Store
from moorage.store.waves.cargo import Cargo, load_cargo
from moorage.store.waves.lease import Lease, StoredWave
from moorage.store.waves.snapshot import Snapshots
from moorage.tasks.celery_app import settings

_T = TypeVar("_T")
_KEPT_QUESTIONS, _KEPT_CARGOES = 8, 2


@dataclass
class Asked:
    questions: Questions

    @cached_property
    def batch(self) -> Batch:
        return Batch(self.questions.demands)


@dataclass
class Process:
    store: Store
    snapshots: Snapshots
    _questions: dict[str, Asked] = field(default_factory=dict)
    _cargoes: dict[str, Cargo] = field(default_factory=dict)

    def opened(self, wave: StoredWave, cargo: Cargo, questions: Questions) -> None:
        _keep(self._cargoes, wave.id, cargo, _KEPT_CARGOES)
        _keep(self._questions, wave.id, Asked(questions), _KEPT_QUESTIONS)

    def cargo(self, wave: StoredWave, lease: Lease) -> Cargo:
        """A leased record never changes, so the process that opened the wave reads none again."""
        cargo = self._cargoes.pop(wave.id, None)
        if cargo and not lease.passengers and cargo.fleet is self.snapshots.fleet.read()[1]:
            return cargo
        return load_cargo(self.snapshots, wave.id, lease)

    def asked(self, wave: StoredWave) -> Asked | None:
        """Parsed once for all the clusters of a wave that this process estimates."""
        if wave.id not in self._questions:
            if (text := wave.questions()) is None:
                return None
            _keep(self._questions, wave.id, Asked(Questions.from_json(text)), _KEPT_QUESTIONS)
        return self._questions[wave.id]


def _keep(kept: dict[str, _T], wave: str, value: _T, most: int) -> None:
    if len(kept) >= most:
        del kept[next(iter(kept))]
    kept[wave] = value


@cache
def this_process() -> Process:
    # A wave makes many objects and almost no cycles, beside caches that are costly to scan.
    gc.freeze()
    # More than a wave has alive at once, so most waves meet no collection at all.
    gc.set_threshold(500_000, 4, 4)
    store = Store(settings)
    return Process(store, Snapshots(store))
