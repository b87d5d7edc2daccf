"""The faults of the harness. Each returns the time from which Moorage has to recover."""

import resource
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from moorage.store.operating.controls import Cordon, pause, resume, set_cordon
from tests.faults.orders import POISON_CPU, SCHEDULER_STEPS, TASK_STEPS
from tests.faults.sentinel import freeze
from tests.faults.traffic import Version, persistently
from tests.support.servers import eventually
from tests.support.stack import kill


def _order(run, point, action):
    with run.locks[point]:
        run.orders.once(point, action)
        run.orders.wait_until_taken(point, run.patience)
    return time.time()


def kill_worker(run, random):
    return _order(run, random.choice(SCHEDULER_STEPS + TASK_STEPS), "kill-worker")


def kill_pool_process(run, random):
    return _order(run, random.choice(TASK_STEPS), "kill-process")


def kill_scheduler(run, random):
    return _order(run, random.choice(SCHEDULER_STEPS), "kill-process")


def hang_scheduler(run, random):
    return _order(run, "aggregate", "sleep 3600")


def stop_worker(run, random):
    """Until its lease has run out. The others have to recover while it is stopped."""
    began = _order(run, random.choice(SCHEDULER_STEPS + TASK_STEPS), "stop-worker")
    time.sleep(run.stack.settings.lease_seconds + 2)
    for worker in run.crew.stopped():
        kill(worker, signal.SIGCONT)
    return began


def terminate_worker(run, random):
    return _restart(run, random.randrange(len(run.crew.workers)))


def rolling_restart(run, random):
    return [_restart(run, place) for place in range(len(run.crew.workers))][-1]


def skew_clock(run, random):
    place = random.randrange(len(run.crew.workers))
    run.crew.skews[place] = random.choice((-86_400, -600, 600, 86_400))
    return _restart(run, place)


def _restart(run, place):
    eventually(lambda: run.crew.is_ready(place), run.patience)
    began = time.time()
    run.crew.terminate(place)
    eventually(lambda: run.crew.is_ready(place), run.patience)
    return began


def restart_redis(run, random):
    run.redis.master.kill()
    time.sleep(random.choice((0, 0, 1, 3)))
    run.redis.master.start()
    return time.time()


def start_without_redis(run, random):
    run.redis.master.kill()
    kill(random.choice(run.crew.workers))
    time.sleep(4)
    run.redis.master.start()
    return time.time()


def exhaust_memory(run, random):
    with run.redis.master.client() as client:
        client.config_set("maxmemory", 1)
        time.sleep(random.uniform(0.5, 3))
        client.config_set("maxmemory", 0)
    return time.time()


def flush_scripts(run, random):
    with run.redis.master.client() as client:
        client.script_flush()
    return time.time()


def fail_over(run, random):
    return run.redis.fail_over(cut_for=random.uniform(0, 2))


def fail_over_silently(run, random):
    return run.redis.fail_over(freeze, cut_for=random.uniform(0, 2))


def fill_disk(run, random):
    """No file may grow, so Redis exits at the next write. It starts again once there is space."""
    process = run.redis.master.process
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    process.wait(run.patience)
    time.sleep(random.uniform(0.5, 3))
    run.redis.master.start()
    return time.time()


def move_primary(run, random):
    return run.redis.move_primary(cut_for=random.uniform(0, 2))


def forget_connections(run, random):
    return _partition(run, run.redis.proxy.silence, 0)


def partition(run, random):
    return _partition(run, run.redis.proxy.silence, random.uniform(1, 6))


def lose_replies(run, random):
    return _partition(run, run.redis.proxy.drop_replies, random.uniform(1, 6))


def _partition(run, begin, seconds):
    begin()
    time.sleep(seconds)
    run.redis.proxy.resume()
    return time.time()


def slow_network(run, random):
    run.redis.proxy.delay = random.choice((0.02, 0.2))
    time.sleep(random.uniform(1, 4))
    run.redis.proxy.delay = 0
    return time.time()


def drain_member(run, random):
    """No fault, but it moves replicas while faults strike."""
    member = random.choice(run.members)
    for cordon in (Cordon.DRAINING, Cordon.NONE):
        persistently(lambda cordon=cordon: set_cordon(run.stack.store, member, cordon))
        time.sleep(2 * (cordon is Cordon.DRAINING))
    return time.time()


def pause_briefly(run, random):
    persistently(lambda: pause(run.stack.store))
    time.sleep(1)
    persistently(lambda: resume(run.stack.store))
    return time.time()


def lose_message(run, random):
    return _order(run, "send-estimate", "lose")


def double_message(run, random):
    return _order(run, "send-estimate", "double")


def hang_estimate(run, random):
    return _order(run, f"estimate-{random.choice(run.members)}", "sleep 3600")


def raise_in_estimate(run, random):
    return _order(run, f"estimate-{random.choice(run.members)}", "raise")


def lie_in_cache(run, random):
    """For a while the estimators' caches miss new holds, and so they see room that is taken."""
    with run.orders.standing("estimators-cache", "miss-holds"):
        enough = run.orders.done("miss-holds") + 20
        eventually(lambda: run.orders.done("miss-holds") >= enough, run.patience)
    return time.time()


def poison_binding(run, random):
    # Only one that has room gets as far as taking it, so `count` is left to the directed tests.
    point = f"{random.choice(('prepare', 'aggregate'))}-poison"
    poison = Version("poison", f"poison-{random.random()}", POISON_CPU)

    def has_failed():
        standing = run.history.standing.get(poison.key)
        return standing and (standing.uid, standing.reason) == (poison.uid, "SchedulerError")

    began = time.time()
    with run.orders.standing(point, "kill-process"):
        run.traffic.publish([poison])
        try:
            eventually(has_failed, run.patience)
        finally:
            run.traffic.publish([poison.gone()])
            eventually(lambda: not run.history.is_open(poison.key), run.patience)
    return began


@dataclass(frozen=True)
class Kind:
    inject: Callable
    weight: int
    excludes: str = ""
    """Faults that share this word never overlap."""
    needs: str = ""
    """The only sort of Redis that it can happen to."""


KINDS = {
    kind.inject.__name__.replace("_", "-"): kind
    for kind in (
        Kind(kill_worker, 5),
        Kind(kill_pool_process, 4),
        Kind(kill_scheduler, 4),
        Kind(hang_scheduler, 1),
        Kind(stop_worker, 2, "signals"),
        Kind(terminate_worker, 1, "signals"),
        Kind(rolling_restart, 1, "signals"),
        Kind(skew_clock, 1, "signals"),
        Kind(restart_redis, 2, "redis"),
        Kind(start_without_redis, 1, "redis"),
        Kind(exhaust_memory, 1, "redis"),
        Kind(flush_scripts, 2, "redis"),
        Kind(fill_disk, 1, "redis"),
        Kind(fail_over, 1, "redis", "sentinel"),
        Kind(fail_over_silently, 1, "redis", "sentinel"),
        Kind(move_primary, 1, "redis", "managed"),
        Kind(forget_connections, 1, "redis", "managed"),
        Kind(partition, 1, "redis", "managed"),
        Kind(lose_replies, 1, "redis", "managed"),
        Kind(slow_network, 1, "redis", "managed"),
        Kind(drain_member, 2, "controls"),
        Kind(pause_briefly, 1, "controls"),
        Kind(lose_message, 4),
        Kind(double_message, 4),
        Kind(hang_estimate, 2),
        Kind(raise_in_estimate, 2),
        Kind(lie_in_cache, 2, "cache"),
        Kind(poison_binding, 2, "poison"),
    )
}
