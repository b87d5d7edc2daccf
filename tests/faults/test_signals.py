"""Workers and pool processes that are killed, stopped or told to end."""

import os
import re
import signal
import sys
import time

import pytest

from moorage.store.workers import live_workers
from tests.faults.crew import Crew, family, faulty_workers, orders_of
from tests.faults.harness import background
from tests.faults.orders import SCHEDULER_STEPS, TASK_STEPS
from tests.faults.outcomes import BRIEF, assert_nothing_is_left, bindings, come_to_rest, placed
from tests.support.fleets import add_member, results
from tests.support.manifests import binding
from tests.support.operating import is_running
from tests.support.servers import eventually
from tests.support.stack import Stack, kill


@pytest.fixture(scope="module")
def _crewed(redis_server, tmp_path_factory):
    with Stack(redis_server.url, tmp_path_factory.mktemp("signals"), **BRIEF) as stack:
        crew = Crew(stack, size=2, concurrency=1)
        with background(crew.supervise):
            yield stack, crew


@pytest.fixture
def crewed(_crewed):
    stack, crew = _crewed
    stack.reset()
    add_member(stack, cpu=4)
    yield stack, crew
    assert crew.surprises == []


def publish_into(stack, step, action):
    """Publish six bindings, for which there is room for four, with a fault at this step."""
    orders_of(stack).once(step, action)
    receipts = stack.client.publish_all(bindings(6))
    orders_of(stack).wait_until_taken(step)
    return receipts


@pytest.mark.parametrize(
    ("step", "action"),
    [(step, "kill-worker") for step in SCHEDULER_STEPS + TASK_STEPS]
    + [(step, "kill-process") for step in SCHEDULER_STEPS + TASK_STEPS],
)
def test_a_kill_at_any_step_loses_nothing(crewed, step, action):
    stack, _ = crewed
    stack.client.wait_all(publish_into(stack, step, action), 90)
    come_to_rest(stack, success=4, unschedulable=2)
    assert_nothing_is_left(stack)


@pytest.mark.parametrize("step", ["after-read_events", "before-write"])
def test_a_worker_that_wakes_after_its_lease_changes_nothing(crewed, step):
    stack, crew = crewed
    publish_into(stack, step, "stop-worker")
    (sleeper,) = eventually(crew.stopped)
    come_to_rest(stack, success=4, unschedulable=2)
    assert_nothing_is_left(stack)
    stack.decide(*bindings(4, "later"))
    come_to_rest(stack, success=4)

    kill(sleeper, signal.SIGCONT)
    crew.terminate(crew.workers.index(sleeper))  # It finishes what it was doing first.
    assert placed(stack) == {f"shop/later{number}" for number in range(4)}
    assert_nothing_is_left(stack)


def test_a_rolling_restart_with_waves_in_flight_loses_nothing(crewed):
    stack, crew = crewed
    orders = orders_of(stack)
    with orders.standing("aggregate", "sleep 0.02"):
        for place in range(2):
            eventually(lambda: all(map(crew.is_ready, range(2))))
            orders.once(f"prepare-round{place}-0", "sleep 0")
            stack.client.publish_all(bindings(20, f"round{place}-"))
            orders.wait_until_taken(f"prepare-round{place}-0")
            crew.terminate(place)
    come_to_rest(stack, success=4, unschedulable=36)


def test_a_lost_estimate_only_delays_its_wave(crewed):
    stack, _ = crewed
    publish_into(stack, "send-estimate", "lose")
    come_to_rest(stack, success=4, unschedulable=2)


@pytest.mark.parametrize("action", ["lose", "double"])
def test_events_are_taken_in_whatever_becomes_of_their_validation(crewed, action):
    stack, _ = crewed
    with orders_of(stack).standing("send-validate", action):
        stack.decide(*bindings(300))
    assert orders_of(stack).done(action) >= 2
    assert placed(stack) == {f"shop/b{number}" for number in range(4)}


def test_messages_that_come_twice_decide_once(crewed):
    stack, _ = crewed
    standing = orders_of(stack).standing
    with standing("send-estimate", "double"):
        stack.decide(binding(replicas=3))
        come_to_rest(stack, success=1)
        eventually(lambda: not stack.store.redis.keys(stack.store.key("celery:waves*")))
    decided = [result.binding.targets for result in results(stack, "shop/web")]
    assert decided.count({"a": 3}) == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_a_signal_to_end_finishes_the_running_wave_and_exits_zero(new_stack, number):
    stack = new_stack(lease_seconds=3600)
    (worker,) = faulty_workers(stack)
    add_member(stack)
    # A slow wave is cut short, so only its first binding is sure to be in it.
    first, *_ = publish_into(stack, "aggregate", "sleep 1")
    # A terminal signals the whole process group, and a kubelet only the first process.
    (os.kill if number == signal.SIGTERM else os.killpg)(worker.pid, number)
    assert worker.wait(90) == 0
    assert not re.search("exited with|Traceback|ERROR", stack.logs())
    assert stack.client.wait(first, timeout=0).binding.targets == {"a": 1}
    assert live_workers(stack.store) == {}


def test_sigterm_during_a_call_to_the_broker_that_fails_exits_zero(new_stack):
    stack = new_stack()
    (worker,) = faulty_workers(stack, concurrency=1)
    with orders_of(stack).standing("broker-read", "fail-at-sigterm"):
        assert worker.wait(90) == 0, stack.logs()


def test_clocks_that_disagree_by_days_end_no_lease_or_hold(new_stack):
    stack = new_stack(lease_seconds=600, deadline_seconds=600)
    for skew in (-200_000, 200_000):
        faulty_workers(stack, concurrency=1, skew=skew)
    add_member(stack)
    publish_into(stack, "before-write", "sleep 1")
    add_member(stack)  # After a report, a hold that looked old would expire.
    come_to_rest(stack, success=4, unschedulable=2)
    stack.decide(binding("late"))
    come_to_rest(stack, success=4, unschedulable=3)
    assert "action=fenced" not in stack.logs()


def test_sigterm_finishes_the_messages_in_hand(new_stack):
    stack = new_stack(lease_seconds=3600, deadline_seconds=3600)
    (worker,) = faulty_workers(stack, concurrency=1)
    for name in "abcd":
        add_member(stack, name, cpu=1)
    redis, key, orders = stack.store.redis, stack.store.key, orders_of(stack)
    with orders.standing("received-estimate", "count"):
        publish_into(stack, "estimate-a", "sleep 1")
        eventually(lambda: orders.done("count") == 4)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(90) == 0
    assert not redis.keys(key("celery:waves*"))
    faulty_workers(stack, concurrency=1)
    come_to_rest(stack, success=4, unschedulable=2)


def test_sigterm_between_the_handing_out_of_a_task_and_its_start_exits_zero(new_stack):
    stack = new_stack(lease_seconds=3600, deadline_seconds=3600)
    (worker,) = faulty_workers(stack, concurrency=1)
    add_member(stack)
    stack.decide(binding())
    time.sleep(1)  # Its task has ended by then.
    _, slow, _ = family(worker)
    os.kill(slow, signal.SIGSTOP)
    orders_of(stack).once("start-estimate", "raise-more-than-a-pipe-holds")
    publish_into(stack, "received-estimate", "sleep 0")
    time.sleep(1)
    worker.send_signal(signal.SIGTERM)
    eventually(lambda: not live_workers(stack.store))
    time.sleep(2)
    os.kill(slow, signal.SIGCONT)
    assert worker.wait(90) == 0
    assert "an injected fault" in stack.logs()


HANGS_ON_SIGNAL = """
import signal, time
from moorage.cli import main
from moorage.workers import monitor
from moorage.workers.worker import election

def hang_in_the_loop(self, real=election.Elector.note_loop):
    real(self)
    if signals:
        election._STALLED_SECONDS = 3
        time.sleep(600)

signals, monitor._LOOK_SECONDS = [], 0.5
election.Elector.note_loop = hang_in_the_loop
signal.signal(signal.SIGUSR2, lambda *_: signals.append(1))
main()
"""


def test_a_worker_that_hangs_ends_itself_and_says_where(new_stack):
    stack = new_stack()
    (worker,) = stack.start_workers(concurrency=1, command=(sys.executable, "-c", HANGS_ON_SIGNAL))
    add_member(stack)
    stack.decide(binding())
    worker.send_signal(signal.SIGUSR2)
    assert worker.wait(90) == 1
    assert "event loop has not moved" in stack.logs()
    assert "in hang_in_the_loop" in stack.logs()


SHORT_OF_PATIENCE = """
from celery.signals import worker_shutting_down
from moorage.cli import main
from moorage.workers.worker import election

worker_shutting_down.connect(lambda **_: setattr(election, "_STALLED_SECONDS", 3), weak=False)
main()
"""


def test_a_shutdown_that_waits_for_a_stuck_process_ends_and_leaves_none(new_stack):
    stack = new_stack()
    command = sys.executable, "-c", SHORT_OF_PATIENCE
    (worker,) = stack.start_workers(concurrency=1, command=command)
    add_member(stack)
    stack.decide(binding())
    time.sleep(1)  # Its task has ended by then.
    _, stuck, _ = family(worker)
    os.kill(stuck, signal.SIGSTOP)
    worker.send_signal(signal.SIGTERM)
    assert worker.wait(90) == 1
    assert "the shutdown has taken 3 s" in stack.logs()
    eventually(lambda: not is_running(stuck))
