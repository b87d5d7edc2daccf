import time

from moorage.store.status import read_status
from tests.support.cli import moorage
from tests.support.fleets import add_member, becomes, reason
from tests.support.manifests import binding, write
from tests.support.servers import eventually
from tests.support.stack import kill


def test_while_paused_events_are_stored_and_nothing_is_decided(stack, run, tmp_path):
    add_member(stack, cpu=4)
    stack.decide(binding("first", replicas=3), binding("waits", replicas=3))
    assert "Paused." in run("pause").stderr
    assert "Paused already." in run("pause").stderr

    assert run("delete", "shop/first").status == 0
    ran = run("apply", "-f", write(tmp_path / "new.yaml", binding("new")), "--wait", "--timeout=1")
    assert (ran.status, "paused" in ran.stderr) == (3, True)
    assert stack.client.get("shop/first") is None
    assert eventually(lambda: stack.client.get("shop/new")).scheduled is None
    assert reason(stack.client.get("shop/waits")) == "Unschedulable"
    assert "paused for" in run("status").stdout
    assert run("status", "-o", "json").json["pausedSeconds"] >= 1

    assert run("resume").stderr == "Resumed.\n"
    assert run("resume").stderr == "It was not paused.\n"
    becomes(stack, "shop/waits", "Success")
    becomes(stack, "shop/new", "Success")
    assert run("status", "-o", "json").json["pausedSeconds"] is None


def test_a_pause_stops_a_burst_at_once_and_outlives_the_workers(new_stack):
    stack = new_stack(wave_size=20)
    [worker] = stack.start_workers()
    add_member(stack, cpu=100, nodes=20)
    receipts = stack.client.publish_all(binding(f"b{n}") for n in range(1200))

    def placed():
        return read_status(stack.store).outcomes.get("Success", 0)

    eventually(placed, interval=0.005)
    assert moorage("pause", env=stack.env).status == 0
    before = placed()
    receipts += stack.client.publish_all(binding(f"late{n}") for n in range(300))
    time.sleep(0.5)
    kill(worker)
    stack.start_workers()
    time.sleep(0.5)
    assert placed() == before <= 1200

    assert moorage("resume", env=stack.env).status == 0
    assert {reason(result) for result in stack.client.wait_all(receipts, 90)} == {"Success"}
    assert stack.member("a").usage()["cpu"][2] == 1500 * 1000
