"""When a job will start, how it ended, and what it used."""

import time

import pytest

from moorage.api.base import to_seconds
from moorage.store.cycle.usage import DAY, HOUR, Ledger, read_usage
from moorage.store.cycle.write import Writer
from moorage.store.leadership import Leadership
from moorage.store.workers import SCHEDULER
from tests.support.fleets import becomes
from tests.support.jobs import GPU, gpu_nodes, job
from tests.support.manifests import write
from tests.support.servers import eventually


@pytest.fixture
def submit(stack):
    stack.load_member("a", gpu_nodes("r"))
    return lambda *jobs: stack.client.wait_all(list(map(stack.client.submit, jobs)))


def end_of(stack, name):
    eventually(lambda: stack.client.get(f"ml/{name}-job").is_finished)
    end = stack.client.get(f"ml/{name}-job").status.conditions[-1]
    return end.reason, end.message


def test_queue_and_explain_give_the_expected_start_and_a_short_job_passes(submit, run, stack):
    submit(job("old", 4, limit=1000), job("large"), job("endless", 1), job("short", 2, limit=60))
    becomes(stack, "ml/short-job", "Success")
    large, endless = run("queue", "-o", "json").json["items"]
    assert to_seconds(large["expectedStart"]) == pytest.approx(time.time() + 1000, abs=120)
    assert endless["expectedStart"] is None
    told = run("explain", "ml/large-job", "-o", "json").json
    assert told["expectedStart"] == large["expectedStart"]


def test_the_finished_condition_says_how_it_ended(submit, run, stack):
    [first, *_] = submit(*(job(name, 1) for name in ("status", "command", "unknown")))
    failed = {"type": "Failed", "status": "True", "message": "backoff limit reached"}
    stack.decide((first.binding, job("status", 1) | {"status": {"conditions": [failed]}}))
    run("finish", "ml/command-job", "--succeeded", "--message", "done")
    run("finish", "ml/unknown-job", "ml/status-job")
    assert end_of(stack, "unknown") == ("Finished", "")
    assert end_of(stack, "status") == ("Failed", "backoff limit reached")
    assert end_of(stack, "command") == ("Succeeded", "done")


def test_delete_takes_a_selector_and_the_files_that_submit_did(submit, run, stack, tmp_path):
    sweep = [job("a"), job("b"), job("a", namespace="lab")]
    for each in sweep:
        each["metadata"]["labels"] = {"sweep": "lr"}
    submit(*sweep, job("filed"), job("stays"))
    run("delete", "-n", "ml", "-l", "sweep=lr")
    run("delete", "-f", write(tmp_path / "job.yaml", job("filed")))
    eventually(lambda: {b.key for b in stack.client.bindings()} == {"lab/a-job", "ml/stays-job"})


def test_usage_outlasts_the_job(submit, run, stack):
    began = time.time()
    submit(job("train"))
    time.sleep(0.5)
    stack.client.wait(stack.client.delete("ml/train-job"))
    most, items = time.time() - began, run("usage", "--since", "1d", "-o", "json").json["items"]
    seconds = {item["resource"]: item["hours"] * HOUR for item in items}
    assert 8 * 0.49 < seconds[GPU] < 8 * most
    assert seconds["cpu"] == pytest.approx(seconds[GPU] / 8, rel=0.01)
    assert run("usage", "--since", "91d").status == run("usage", "--since", "soon").status == 2


def test_usage_is_kept_for_90_days_in_bounded_space(new_stack):
    stack = new_stack()
    store, now = stack.store, stack.store.now()
    (leadership := Leadership(store, SCHEDULER, 60)).acquire()
    ledger = Ledger(store, writer := Writer(store, leadership, tuple), now)
    for days_ago, gpus in (400, 1), (10, 3), (1, 0):
        ledger.note({"ml": {GPU: gpus} if gpus else {}}, now - days_ago * DAY)
    writer.send()
    assert read_usage(store, 90 * DAY)["ml"][GPU] == pytest.approx(24 * (80 + 3 * 9), rel=1e-3)
    assert read_usage(store, 36 * HOUR)["ml"][GPU] == pytest.approx(3 * 12, rel=1e-2)
    ttls = [store.redis.ttl(key) for key in store.redis.scan_iter(store.key("usage:*"))]
    assert 0 < min(ttls) <= max(ttls) <= 91 * DAY
