"""The process in each worker that stands by, and is the scheduler while the worker leads."""

import gc
import logging
import signal
import time

from moorage.api.errors import InvalidInput, Unavailable
from moorage.store.connection import Fenced, Store
from moorage.store.leadership import Leadership
from moorage.store.members.cache import MemberCache
from moorage.store.members.fleet import FleetCache
from moorage.store.operating.switches import Switches
from moorage.store.workers import SCHEDULER
from moorage.tasks.celery_app import settings
from moorage.tasks.process import spare_the_collector
from moorage.workers.worker.cycle import Cycle
from moorage.workers.worker.pulse import Pulse
from moorage.workers.worker.reporting import Announcer

log = logging.getLogger(__name__)

_YOUNG_OBJECTS = 100_000
_POLL_SECONDS, _PAUSE_SECONDS, _WARM_SECONDS = 0.1, 0.5, 5


def run_scheduler(worker: str, leadership: Leadership, pulse: Pulse) -> None:
    """Its worker takes and renews the lead, for as long as the pulse beats."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(each, signal.SIG_IGN)  # Its worker stops it, between two cycles.
    signal.set_wakeup_fd(-1)
    spare_the_collector()
    store, announcer = Store(settings), Announcer(worker)
    switches = Switches(store)
    while pulse.goes_on():
        try:
            cache = _stand_by(store, leadership, pulse, switches)
            if pulse.goes_on():
                _lead(Cycle(store, leadership, cache, pulse, announcer, switches), pulse)
        except Fenced as error:
            log.warning("Starting over: %s", error, extra={"action": "fenced"})
        except (Unavailable, InvalidInput) as error:
            log.warning("The scheduler waits: %s", error, extra={"action": "wait"})
            time.sleep(_PAUSE_SECONDS)
        except Exception:
            log.exception("The scheduler has crashed", extra={"action": "crash"})
            raise SystemExit(1) from None
        gc.unfreeze()
        gc.collect(1)


def _stand_by(
    store: Store, leadership: Leadership, pulse: Pulse, switches: Switches
) -> MemberCache:
    """Members take far longer to load than bindings do, so it keeps those current."""
    cache, fleet, warmed = MemberCache(store), FleetCache(store), time.monotonic()
    while pulse.goes_on():
        switches.keep()
        with store.reaching():
            if (
                store.redis.get(store.key("leader", SCHEDULER))
                == leadership.fence["token"].encode()
            ):
                break
        if time.monotonic() > warmed + _WARM_SECONDS:
            cache.keep_only(names := fleet.read().clusters)
            for copy in cache.read_all(names).values():
                _ = copy.member.room
            warmed = time.monotonic()
        time.sleep(_POLL_SECONDS)
    return cache


def _lead(cycle: Cycle, pulse: Pulse) -> None:
    log.info("This worker is the scheduler", extra={"action": "lead"})
    gc.freeze()
    while pulse.goes_on():
        cycle.run()
        if gc.get_count()[0] > _YOUNG_OBJECTS:
            gc.collect(0)
            gc.freeze()  # What is left is state, which would make each later collection longer.
    cycle.close()
