"""The real `moorage` command, patched to obey `Orders`.

FAULTS_ORDERS is the folder of orders, FAULTS_SKEW sets the clock wrong by so many seconds, and
FAULTS_WITHOUT names a safeguard to take out of the Lua.
"""

import faulthandler
import functools
import os
import signal
import time

from billiard import current_process

from tests.faults.orders import Orders

SAFEGUARDS = {
    "room-check": ("waves/commit", " or room_in_the_way(item)", ""),
    "lease-recovery": ("waves/advance", "\nend_overdue_waves()\n", "\n"),
}

orders = Orders(os.environ["FAULTS_ORDERS"])


def obey(point):
    """Carry out the order for this point. Returns it, for those that the caller must act on."""
    action = orders.take(point)
    if action is None:
        return None
    orders.note(action)
    verb, _, seconds = action.partition(" ")
    if verb == "kill-process":
        os.kill(os.getpid(), signal.SIGKILL)
    elif verb == "die-writing":
        current_process()._target.outq._writer.send_bytes(b"the rest of a message")
        os.kill(os.getpid(), signal.SIGKILL)
    elif verb == "kill-worker":
        os.killpg(0, signal.SIGKILL)
    elif verb == "stop-worker":
        os.killpg(0, signal.SIGSTOP)
    elif verb == "sleep":
        time.sleep(float(seconds))
    elif verb == "spin":
        until = time.process_time() + float(seconds)
        while time.process_time() < until:
            pass
    elif verb == "raise":
        raise RuntimeError("an injected fault")
    elif verb == "raise-more-than-a-pipe-holds":
        raise RuntimeError("an injected fault " * 10_000)
    return action


def around(owner, name):
    """Replace `owner.name` with the decorated function, which is given the real one first."""

    def patch(wrapper):
        real = getattr(owner, name)
        setattr(owner, name, functools.wraps(real)(lambda *a, **k: wrapper(real, *a, **k)))

    return patch


def patch_store(without):
    from moorage.store import connection
    from moorage.store.members.cache import MemberCache

    @around(connection.Store, "run")
    def run(real, store, script, *blobs, **arguments):
        step = arguments.get("step", script.rpartition("/")[2])
        obey(f"before-{step}")
        reply = real(store, script, *blobs, **arguments)
        idle = (step == "advance" and not reply[0]) or (step == "read_events" and not reply[1])
        if not idle:
            obey(f"after-{step}")
        return reply

    @around(connection, "_source")
    def source(real, script):
        text = real(script)
        if without and script == SAFEGUARDS[without][0]:
            _, safeguard, replacement = SAFEGUARDS[without]
            assert safeguard in text, f"{without} is no longer written this way"
            return text.replace(safeguard, replacement)
        return text

    @around(MemberCache, "_apply")
    def apply(real, cache, copy, fields):
        new_holds = {name for name, value in fields.items() if name.startswith(b"hold/") and value}
        point = "cache-update" if copy.offset > 0 else "cache-load"
        if new_holds and obey(point) == "miss-holds":
            fields = {name: value for name, value in fields.items() if name not in new_holds}
        real(cache, copy, fields)

    @around(MemberCache, "take_own")
    def take_own(real, cache, copy, holds, mark):
        missed = any(holds.values()) and obey("cache-update") == "miss-holds"
        real(cache, copy, {} if missed else holds, mark)


def patch_tasks():
    from celery.signals import task_received

    from moorage.estimate.pods.size import pod_requests
    from moorage.place.wave import jobs
    from moorage.schedule.wave import Wave
    from moorage.tasks import app, estimating
    from moorage.tasks.celery_app import MESSAGE_VERSION

    @task_received.connect(weak=False)
    def received(request, **_):
        obey(f"received-{request.name.removeprefix('moorage.')}")

    @around(app, "send_task")
    def send_task(real, task, args, kwargs, **options):
        action = obey(f"send-{task.removeprefix('moorage.')}")
        if action == "newer":
            kwargs = kwargs | {"version": MESSAGE_VERSION + 1, "novelty": True}
        for _ in range({"lose": 0, "double": 2}.get(action, 1)):
            real(task, args, kwargs, **options)

    @around(jobs, "_prepare")
    def prepare(real, entry, *rest):
        obey("open")
        obey(f"open-{entry.binding.metadata.name}")
        return real(entry, *rest)

    @around(estimating, "_count")
    def count(real, process, member, asked, answer):
        questions = asked.questions
        obey(f"estimate-{member.name}")
        for index in questions.asked[member.name]:
            for shape, _ in questions.demands[index].parts:
                obey(f"estimate-{pod_requests(shape.spec).get('cpu')}m")
        real(process, member, asked, answer)

    @around(Wave, "_decide")
    def decide(real, wave, job, *rest):
        obey("aggregate")
        obey(f"aggregate-{job.entry.binding.metadata.name}")
        outcome = real(wave, job, *rest)
        obey(f"decided-{job.entry.binding.metadata.name}")
        return outcome


def patch_broker():
    import redis

    from moorage.config.broker import Transport
    from moorage.workers.worker.conductor import Conductor

    @around(Conductor, "note_loop")
    def note_loop(real, conductor):
        real(conductor)
        obey("event-loop")

    @around(Transport, "on_readable")
    def on_readable(real, transport, descriptor):
        real(transport, descriptor)
        if obey("broker-read") == "fail-at-sigterm":
            signal.raise_signal(signal.SIGTERM)
            for channel in transport.channels:
                channel.async_pool.disconnect()
            raise redis.TimeoutError("an injected fault")


def patch_costs():
    """Makes the bindings of one namespace need a count of their own."""
    from moorage.estimate.estimator import Estimator

    def is_costly(demand):
        return demand.parts[0][0].namespace == "costly"

    @around(Estimator, "count_batch")
    def count_batch(real, estimator, member, batch):
        counts = zip(batch.demands, real(estimator, member, batch), strict=True)
        return [None if is_costly(demand) else count for demand, count in counts]

    @around(Estimator, "count")
    def count_one(real, estimator, member, demand):
        if is_costly(demand):
            obey("count-costly")
        return real(estimator, member, demand)


def skew_clock(seconds):
    true_time, true_time_ns = time.time, time.time_ns
    time.time = lambda: true_time() + seconds
    time.time_ns = lambda: true_time_ns() + seconds * 10**9


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR2)  # Logs where a worker is stuck.
    skew_clock(int(os.environ.get("FAULTS_SKEW", 0)))
    patch_store(os.environ.get("FAULTS_WITHOUT"))
    patch_tasks()
    patch_broker()
    patch_costs()

    from moorage.cli import main

    main()
