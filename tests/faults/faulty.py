"""The real `moorage` command, patched to obey `Orders`.

FAULTS_ORDERS is the folder of orders, FAULTS_SKEW sets the clock wrong by so many seconds, and
FAULTS_WITHOUT names a safeguard to take out. FAULTS_EVERY_WRITE kills a dispatcher at its first.
"""

import faulthandler
import functools
import os
import signal
import time

from billiard import current_process

from tests.faults.orders import POISON_CPU, Orders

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


def patch_store():
    from moorage.store.connection import Store
    from moorage.store.cycle.estimates import OpenWave
    from moorage.store.cycle.write import Writer
    from moorage.store.members.cache import MemberCache

    @around(Store, "run")
    def run(real, store, script, *blobs, **arguments):
        step = script.rpartition("/")[2]
        obey(f"before-{step}")
        reply = real(store, script, *blobs, **arguments)
        if reply or step != "read_events":
            obey(f"after-{step}")
        return reply

    @around(Writer, "send")
    def write(real, writer):
        # Most writes are of nothing but the time.
        if not (writer._results or any(c[0] in ("XADD", "SREM") for c in writer._commands)):
            return real(writer)
        obey("before-write")
        reply = real(writer)
        obey("after-write")
        return reply

    for step in ("ask", "answer"):

        @around(OpenWave, step)
        def pass_step(real, *arguments, step=step):
            obey(f"before-{step}")
            real(*arguments)
            obey(f"after-{step}")

    @around(MemberCache, "_apply")
    def apply(real, cache, copy, fields):
        holds = {name for name, value in fields.items() if name.startswith(b"hold/") and value}
        is_estimator = current_process().name.startswith("ForkPoolWorker")
        if holds and is_estimator and obey("estimators-cache") == "miss-holds":
            fields = {name: value for name, value in fields.items() if name not in holds}
        real(cache, copy, fields)


def take_out(safeguard):
    from moorage.schedule.holds.member_holds import MemberHolds
    from moorage.store.leadership import Leadership

    if safeguard == "holds":
        MemberHolds.promise = lambda *_: None
    elif safeguard == "election":
        Leadership.release = lambda _: None

        @around(Leadership, "__init__")
        def for_ever(real, leadership, store, role, _=0):
            real(leadership, store, role, 10**6)


def patch_tasks():
    from celery.signals import task_received

    from moorage.schedule import attempt
    from moorage.schedule.arrival import Arrival
    from moorage.schedule.wave import Wave
    from moorage.tasks import app, estimating

    @task_received.connect(weak=False)
    def received(request, **_):
        obey(f"received-{request.name.removeprefix('moorage.')}")

    @around(app, "send_task")
    def send_task(real, task, args, kwargs, **options):
        action = obey(f"send-{task.removeprefix('moorage.')}")
        for _ in range({"lose": 0, "double": 2}.get(action, 1)):
            real(task, args, kwargs, **options)

    @around(Arrival, "of")
    def validate(real, binding, workload):
        obey(f"validate-{binding.metadata.name}")
        return real(binding, workload)

    @around(attempt, "_prepare")
    def prepare(real, record, *rest):
        obey("prepare")
        obey(f"prepare-{record.binding.metadata.name}")
        return real(record, *rest)

    @around(estimating.Process, "asked")
    def asked(real, *arguments):
        obey("start-estimate")
        return real(*arguments)

    @around(estimating, "_count")
    def count(real, member, *rest):
        obey(f"estimate-{member.name}")
        real(member, *rest)

    @around(Wave, "_decide")
    def decide(real, wave, attempt, *rest):
        obey("aggregate")
        obey(f"aggregate-{attempt.binding.metadata.name}")
        return real(wave, attempt, *rest)


def patch_counting():
    from moorage.estimate.estimator import Estimator
    from moorage.estimate.pods.size import pod_requests
    from moorage.estimate.wave.wave_room import WaveRoom
    from moorage.workers.worker import waves

    def is_costly(demand):
        """These need a count of their own, as a pod with volumes does."""
        shape = demand.parts[0][0]
        return (
            shape.namespace == "costly" or f"{pod_requests(shape.spec).get('cpu')}m" == POISON_CPU
        )

    def obey_for(demand):
        if is_costly(demand):
            obey("count-costly" if demand.parts[0][0].namespace == "costly" else "count-poison")

    @around(waves, "is_costly")
    def looks_costly(real, counter, room, demand):
        return is_costly(demand) or real(counter, room, demand)

    @around(Estimator, "count_batch")
    def count_batch(real, estimator, member, batch):
        counts = zip(batch.demands, real(estimator, member, batch), strict=True)
        return [None if is_costly(demand) else count for demand, count in counts]

    @around(Estimator, "count")
    def count_one(real, estimator, member, demand):
        obey_for(demand)
        return real(estimator, member, demand)

    @around(WaveRoom, "take")
    def take(real, room, request, *rest, **named):
        obey_for(request.demand)
        return real(room, request, *rest, **named)


def patch_broker():
    import redis

    from moorage.config.broker import Transport
    from moorage.workers.worker.election import Elector

    @around(Elector, "note_loop")
    def note_loop(real, elector):
        real(elector)
        obey("event-loop")

    @around(Transport, "on_readable")
    def on_readable(real, transport, descriptor):
        real(transport, descriptor)
        if obey("broker-read") == "fail-at-sigterm":
            signal.raise_signal(signal.SIGTERM)
            for channel in transport.channels:
                channel.async_pool.disconnect()
            raise redis.TimeoutError("an injected fault")


def die_after_each_write():
    from moorage.workers.dispatcher.servers import Server

    @around(Server, "request")
    def request(real, server, method, *rest):
        answer = real(server, method, *rest)
        if method != "GET":
            os.kill(os.getpid(), signal.SIGKILL)
        return answer


def skew_clock(seconds):
    true_time, true_time_ns = time.time, time.time_ns
    time.time = lambda: true_time() + seconds
    time.time_ns = lambda: true_time_ns() + seconds * 10**9


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR2)  # Logs where a worker is stuck.
    skew_clock(int(os.environ.get("FAULTS_SKEW", 0)))
    take_out(os.environ.get("FAULTS_WITHOUT"))
    if os.environ.get("FAULTS_EVERY_WRITE"):
        die_after_each_write()
    patch_store()
    patch_tasks()
    patch_counting()
    patch_broker()

    from moorage.cli import main

    main()
