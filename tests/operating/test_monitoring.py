import json
import re
import signal
import socket
import sys
import time
from urllib.parse import urlencode

import yaml

from moorage.store import roles
from moorage.workers.monitor import Monitor
from tests.support.cases import ROOT
from tests.support.cli import moorage
from tests.support.fleets import add_member, budget, reason, summarised
from tests.support.manifests import binding
from tests.support.operating import (
    TROUBLED_MOORAGE,
    fetch,
    listening,
    metrics,
    serves,
    status_of,
)
from tests.support.redis_server import RedisServer
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE, Stack

MONITORING = ROOT / "deploy" / "monitoring"


def test_metrics_sum_the_work_of_all_processes(new_stack):
    stack, port = new_stack(wave_size=5), free_port()
    add_member(stack, cpu=40)
    receipts = stack.client.publish_all(binding(f"b{n}") for n in range(20))
    time.sleep(1)
    monitored = stack.start_workers(env={"MOORAGE_MONITOR_PORT": str(port)})[0]
    plain = stack.start_workers()[0]
    stack.client.wait_all(receipts, 90)
    assert reason(stack.decide(binding("nowhere", placement=nowhere()))[0]) == "NoClusterFit"
    eventually(lambda: metrics(port)["moorage_event_to_result_seconds_count"] == 21)

    found = metrics(port)
    assert found["moorage_decisions_total/Success"] == found["moorage_bindings/Success"] == 20
    assert found["moorage_decisions_total/NoClusterFit"] == 1
    assert (found["moorage_workers"], found["moorage_pool_processes"]) == (2, 4)
    assert found["moorage_member_holds/a"] == 20
    assert found["moorage_member_age_seconds/a"] > 1
    assert found["moorage_estimate_seconds_count"] == found["moorage_estimates_total/answered"] >= 4
    # Twenty of them waited a second for the first worker.
    assert found["moorage_event_to_result_seconds_bucket/1.0"] <= 1
    assert 20 < found["moorage_event_to_result_seconds_sum"] < 21 * 90
    assert not any("b1" in name for name in found)
    assert listening(monitored.pid) == {("loopback", port)}
    assert listening(plain.pid) == set()


def test_tenants_have_their_use_share_and_wait_in_a_bounded_number_of_series(new_stack):
    port = free_port()
    stack = new_stack(monitor_port=port, fair_share=True)
    stack.start_workers()
    add_member(stack, cpu=100, nodes=10)
    small = [binding(namespace=f"team{n}") for n in range(60)]
    weighted = budget("budget", "ml", annotations={"moorage/weight": "2"}, cpu=5000)
    stack.decide(weighted, *small, binding("train", "ml", replicas=4, cpu=50))
    stack.decide(binding("huge", "ml", cpu=101))
    eventually(lambda: metrics(port).get("moorage_tenant_wait_seconds/ml", 0) > 1)
    found = metrics(port)
    assert (found["moorage_tenant_use/cpu/ml"], found["moorage_tenant_budget/cpu/ml"]) == (
        200,
        5000,
    )
    assert (found["moorage_tenant_share/ml"], found["moorage_tenant_weight/ml"]) == (0.2, 2)
    assert sum(name.startswith("moorage_tenant_share/") for name in found) == 50


def test_control_characters_in_a_name_do_not_reach_the_metrics(new_stack):
    port = free_port()
    stack = new_stack(monitor_port=port)
    stack.start_workers(concurrency=1)
    stack.decide(summarised("east\x1b[2J\r"), binding())
    text = fetch(port, "/metrics").data.decode()
    assert 'member="east' in text
    assert all(line.isprintable() for line in text.split("\n"))


def test_a_role_can_listen_on_ipv4_and_ipv6_at_once(new_stack):
    port = free_port()
    with Monitor(new_stack(monitor_port=port, monitor_host="*").settings):
        for host in ("127.0.0.1", "::1")[: 1 + socket.has_dualstack_ipv6()]:
            socket.create_connection((host, port)).close()
        assert status_of(port, "/healthz") == 200


def nowhere():
    return {"clusterAffinity": {"clusterNames": ["nowhere"]}}


def test_failed_and_late_estimates_are_counted_apart(new_stack):
    port = free_port()
    stack = new_stack(monitor_port=port, deadline_seconds=2)
    stack.start_workers(command=TROUBLED_MOORAGE)
    for name in ("broken", "good", "slow"):
        add_member(stack, name)
    assert stack.decide(binding())[0].binding.targets == {"good": 1}
    eventually(lambda: metrics(port)["moorage_waves_total/decided"])
    found = metrics(port)
    for result in ("answered", "failed", "missed"):
        assert found[f"moorage_estimates_total/{result}"] == 1
    assert found["moorage_missed_deadlines_total"] == 1
    assert "members=['slow']" in stack.logs()


def test_a_stalled_role_is_neither_alive_nor_ready(new_stack):
    port = free_port()
    with Monitor(new_stack(monitor_port=port).settings, lambda: "stuck"):
        for path in ("/healthz", "/readyz"):
            assert (status_of(port, path), fetch(port, path).data) == (503, b"stuck\n")


FREEZES_ON_SIGNAL = """
import signal, time
from moorage.cli import main
from moorage.workers.worker import election

election._STALLED_SECONDS = 3
signal.signal(signal.SIGUSR2, lambda *_: time.sleep(600))
main()
"""


def test_a_worker_whose_event_loop_hangs_is_not_alive(new_stack):
    stack, port = new_stack(), free_port()
    command, env = (sys.executable, "-c", FREEZES_ON_SIGNAL), {"MOORAGE_MONITOR_PORT": str(port)}
    (worker,) = stack.start_workers(concurrency=1, command=command, env=env)
    stack.decide(binding())
    time.sleep(1)
    serves(port, "/healthz")
    worker.send_signal(signal.SIGUSR2)
    eventually(lambda: b"event loop has not moved" in fetch(port, "/healthz").data)


def test_without_redis_a_role_is_alive_but_not_ready(tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    roles = ["worker"], ["watch", f"--member=a={kubeconfig}"], ["bridge", f"--karmada={kubeconfig}"]
    ports = {free_port(): role for role in roles}
    with RedisServer(tmp_path / "redis") as server, Stack(server.url, tmp_path / "logs") as stack:
        kubeconfig.write_text(json.dumps(unanswered_kubeconfig()))
        for port, role in ports.items():
            stack.spawn(*MOORAGE, *role, env={"MOORAGE_MONITOR_PORT": str(port)})

        def blames_redis(port):
            # With no API server, the watcher and the bridge are unready for that reason too.
            return b"Redis" in fetch(port, "/readyz").data

        for port in ports:
            serves(port, "/healthz")
            assert not blames_redis(port)
        server.kill()
        for port in ports:
            assert (status_of(port, "/healthz"), status_of(port, "/readyz")) == (200, 503)
            assert blames_redis(port)
            assert metrics(port) == {"moorage_redis_up": 0}
        server.start()
        serves(next(iter(ports)), "/readyz")
        for port in ports:
            assert not blames_redis(port)
            assert metrics(port)["moorage_redis_up"] == 1


def unanswered_kubeconfig():
    return {
        "current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "a", "user": {"token": "none"}}],
    }


def test_json_logs_follow_a_binding_from_its_event_to_its_result(new_stack):
    stack = new_stack(log_format="json", log_level="debug")
    [worker] = stack.start_workers()
    add_member(stack, "east")
    receipt = stack.client.publish(binding("web", replicas=2))
    stack.client.wait(receipt, 90)
    eventually(lambda: '"commit"' in stack.logs())
    worker.terminate()
    assert worker.wait(60) == 0

    lines = [json.loads(line) for line in stack.logs().splitlines()]
    intake, decision = (line for line in lines if line.get("binding") == "shop/web")
    assert (intake["action"], decision["action"]) == ("intake", "decide")
    assert intake["event"] == decision["event"] == receipt.event_id
    assert (decision["outcome"], decision["targets"]) == ("Success", {"east": 2})
    commit = next(line for line in lines if line.get("action") == "commit")
    assert commit["wave"] == decision["wave"]


def start_prometheus(stack, target):
    """Returns a function that asks its API."""
    port, config = free_port(), stack.folder / "prometheus.yml"
    job = {"job_name": "moorage", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [job],
    }
    config.write_text(yaml.safe_dump(settings))
    options = f"--web.listen-address=127.0.0.1:{port}", f"--storage.tsdb.path={stack.folder}/data"
    stack.spawn(program("prometheus"), f"--config.file={config}", *options)
    serves(port, "/-/ready")

    def ask(path, **arguments):
        reply = fetch(port, f"/api/v1/{path}?{urlencode(arguments)}").json()
        assert reply["status"] == "success", (arguments, reply)
        return reply["data"]

    return ask


def test_prometheus_finds_data_for_every_panel_and_alert(new_stack):
    port = free_port()
    stack = new_stack(monitor_port=port, fair_share=True)
    ask = start_prometheus(stack, port)
    roles.beat(stack.store, "watcher", "")
    stack.start_workers()
    add_member(stack)
    stack.decide(budget("budget", "shop", cpu=100), binding(), binding("waits", replicas=9))
    stack.store.redis.xadd(stack.store.key("events"), {"event": "not JSON"})

    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    queries = [t["expr"].replace("$__rate_interval", "1m") for p in panels for t in p["targets"]]
    rules = ask("rules")["groups"][0]["rules"]
    # An alert's own query is empty while all is well, so take what it compares.
    queries += [re.sub(r"^absent| (>|==) \d+$", "", rule["query"]) for rule in rules]
    assert len(queries) > 20
    for query in queries:
        eventually(lambda query=query: ask("query", query=query)["result"], interval=0.3)

    def raised():
        return {alert["labels"]["alertname"] for alert in ask("alerts")["alerts"]}

    eventually(lambda: raised() == {"MoorageDeadLetters", "MoorageRoleNotWriting"}, interval=0.3)
    roles.forget(stack.store, "watcher")
    for command in ["drain", "a"], ["pause"]:
        moorage(*command, env=stack.env)
    # With its only cluster cordoned, the binding that waits fits none.
    expected = {"MoorageDeadLetters", "MooragePaused", "MoorageNoClusterFit"}
    eventually(lambda: raised() == expected, interval=0.3)
    found = metrics(port)
    assert found["moorage_member_cordoned/a"] == found["moorage_member_left_to_drain/a"] == 1
    eventually(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})
