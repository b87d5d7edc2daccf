"""The Helm chart, on a real API server. No container runs here: its roles run as processes."""

import json
import runpy
import subprocess

import pytest
import yaml

from tests.support import fleets, karmada
from tests.support.cases import ROOT
from tests.support.host import Host, start_as_a_kubelet_would
from tests.support.live import grant_watcher, watcher_kubeconfig
from tests.support.manual import blocks, checkout, commands, shell
from tests.support.operating import serves
from tests.support.servers import eventually, program

CHART = ROOT / "deploy" / "chart"
NAMESPACE = "moorage-system"
EVERY_ROLE = "watcher.enabled=true,watcher.members={a},bridge.enabled=true,flower.enabled=true"


@pytest.fixture
def helm(tmp_path):
    def helm(*arguments, check=True):
        command = [program("helm"), *map(str, arguments), f"--namespace={NAMESPACE}"]
        done = subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True)
        assert (done.returncode == 0) == check, done.stderr
        return done.stdout if check else done.stderr

    return helm


def rendered(helm, *arguments):
    objects = yaml.safe_load_all(helm("template", "moorage", CHART, *arguments))
    return {(obj["kind"], obj["metadata"]["name"]): obj for obj in objects if obj}


def test_the_plain_manifests_are_what_the_chart_and_the_rights_give():
    manifests = runpy.run_path(str(ROOT / "scripts" / "render_manifests.py"))["manifests"]()
    by_hand = {path.stem for path in set((ROOT / "deploy").glob("*.yaml")) - manifests.keys()}
    assert by_hand == {"namespace", "hub-priority-policy", "hub-budget-crd"}
    assert {path: path.read_text() for path in manifests} == manifests


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ("worker.replica=3", "replica"),
        ("worker.concurrency=0", "concurrency"),
        ("settings.STRICT=true", "STRICT"),
        ("settings.MOORAGE_REDIS_URL=redis://127.0.0.1", "MOORAGE_REDIS_URL"),
        ("watcher.enabled=true", "watcher.members"),
        ("dispatcher.enabled=true", "dispatcher.members"),
        ("bridge.schedulerNames={Mine}", "schedulerNames"),
    ],
)
def test_bad_values_are_refused_by_name(helm, values, named):
    assert named in helm("template", "moorage", CHART, f"--set={values}", check=False)


def test_values_reach_the_pods(helm, tmp_path):
    values = {
        "settings": {"MOORAGE_MAX_BACKLOG": 2_000_000, "MOORAGE_STRICT": True},
        "redis": {"bundled": False, "secret": "mine"},
        "bridge": {"enabled": True, "shadow": True, "extraArgs": ["--scheduler-name=x"]},
        "watcher": {"enabled": True, "karmada": True},
        "worker": {"nodeSelector": {"pool": "system"}, "serviceAccountName": "mine"},
    }
    (tmp_path / "values.yaml").write_text(yaml.safe_dump(values))
    objects = rendered(helm, f"--values={tmp_path}/values.yaml")
    assert ("StatefulSet", "redis") not in objects
    worker = objects["Deployment", "moorage-worker"]["spec"]["template"]["spec"]
    env = {v["name"]: v.get("value") or v["valueFrom"] for v in worker["containers"][0]["env"]}
    assert (env["MOORAGE_MAX_BACKLOG"], env["MOORAGE_STRICT"]) == ("2000000", "true")
    assert env["MOORAGE_REDIS_URL"] == {"secretKeyRef": {"name": "mine", "key": "url"}}
    assert worker["nodeSelector"] == {"pool": "system"}
    assert (worker["serviceAccountName"], worker["automountServiceAccountToken"]) == ("mine", True)
    watcher = objects["Deployment", "moorage-watcher"]["spec"]["template"]["spec"]
    assert watcher["containers"][0]["args"] == ["watch", "--karmada=/etc/moorage/members/karmada"]
    shadow = objects["Deployment", "moorage-bridge"]["spec"]
    assert shadow["replicas"] == 1
    arguments = shadow["template"]["spec"]["containers"][0]["args"]
    assert arguments[-2:] == ["--shadow", "--scheduler-name=x"]


def test_a_bridge_brings_a_watcher_unless_told_not_to(helm):
    watcher = rendered(helm, "--set=bridge.enabled=true")["Deployment", "moorage-watcher"]
    pod = watcher["spec"]["template"]["spec"]
    assert pod["containers"][0]["args"] == ["watch", "--karmada=/etc/moorage/karmada/kubeconfig"]
    assert [v["secret"]["secretName"] for v in pod["volumes"][1:]] == ["moorage-karmada"]
    for values in ("bridge.enabled=true,watcher.enabled=false", "bridge.enabled=false"):
        assert ("Deployment", "moorage-watcher") not in rendered(helm, f"--set={values}")


def test_the_monitors_carry_the_shipped_alerts_and_dashboard(helm):
    wanted = "monitoring.podMonitor=true,monitoring.rules=true,monitoring.dashboard=true"
    objects = rendered(helm, f"--set={wanted},monitoring.labels.release=mine")
    rules, shipped = objects["PrometheusRule", "moorage"], ROOT / "deploy" / "monitoring"
    assert rules["spec"] == yaml.safe_load((shipped / "alerts.yml").read_text())
    assert rules["metadata"]["labels"] == {"release": "mine"}
    dashboard = objects["ConfigMap", "moorage-dashboard"]["data"]["moorage.json"]
    assert json.loads(dashboard) == json.loads((shipped / "dashboard.json").read_text())

    pod = objects["Deployment", "moorage-worker"]["spec"]["template"]
    monitor = objects["PodMonitor", "moorage"]["spec"]
    assert monitor["selector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    ports = [port["name"] for port in pod["spec"]["containers"][0]["ports"]]
    assert [endpoint["port"] for endpoint in monitor["podMetricsEndpoints"]] == ports
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    recorded = [rule.get("record") for group in rules["spec"]["groups"] for rule in group["rules"]]
    assert values["worker"]["autoscaling"]["metric"] in recorded


def add_secret(plane, name, **data):
    metadata = {"name": name, "namespace": NAMESPACE}
    plane.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})


def test_it_installs_schedules_with_the_shipped_rights_upgrades_and_uninstalls(helm, new_stack):
    stack = new_stack()
    # One API server stands for the host, for Karmada and for the member.
    with karmada.Karmada() as plane:
        target = f"--kubeconfig={plane.admin_kubeconfig}"
        plane.create_from(ROOT / "deploy" / "namespace.yaml")
        grant_watcher(plane)
        add_secret(plane, "moorage-redis", url=stack.env.pop("MOORAGE_REDIS_URL"))
        add_secret(plane, "moorage-members", a=watcher_kubeconfig(plane).read_text())
        add_secret(plane, "moorage-karmada", kubeconfig=plane.account("moorage-bridge").read_text())
        helm("install", "moorage", CHART, target, f"--set={EVERY_ROLE}")

        # The summary has room for one replica, so four show that the watcher's nodes decided.
        plane.add_node("n1", cpu="4")
        roles = "worker", "watcher", "bridge"
        wanted = [plane.get("Deployment", f"moorage-{role}", NAMESPACE) for role in roles]
        for _, probe in [start_as_a_kubelet_would(plane, stack, each) for each in wanted]:
            serves(*probe)
        plane.add(fleets.summarised("a", cpu=1), karmada.binding(replicas=4))
        plane.settled(clusters={"a": 4})

        changes = "worker.autoscaling.enabled=true,flower.enabled=false,image.tag=next"
        helm("upgrade", "moorage", CHART, target, "--reuse-values", f"--set={changes}")
        deployments = plane.list("Deployment", NAMESPACE)
        images = [d["spec"]["template"]["spec"]["containers"][0]["image"] for d in deployments]
        assert images == ["moorage:next"] * 3
        assert plane.get("HorizontalPodAutoscaler", "moorage-worker", NAMESPACE)

        helm("uninstall", "moorage", target)
        kinds = "Deployment", "StatefulSet", "Service", "PodDisruptionBudget"
        eventually(lambda: not any(plane.list(kind, NAMESPACE) for kind in kinds))


def test_the_manuals_shadow_and_switch_take_two_commands_each(new_stack, tmp_path):
    """`python -m trials.whole_karmada walk` does the same with all of Karmada."""
    stack, page = new_stack(), "docs/karmada.md"
    shadow, switch = (blocks(page, "sh", heading)[0] for heading in ("Shadow", "Switch"))
    assert len(commands(shadow)) == len(commands(switch)) == 2
    with karmada.Karmada(controllers=["serviceaccount-token"]) as plane, Host(stack) as host:
        checkout(tmp_path, karmada=plane, host=host)
        host.add_karmada_scheduler("sleep", "600")
        plane.add(fleets.summarised("a", cpu=8), karmada.binding(replicas=4))
        plane.add(karmada.binding("moved", replicas=2, schedulerName="moorage"))
        shell(shadow, tmp_path)
        host.roll_out()
        eventually(
            lambda: "compared with Karmada" in karmada.output(stack, host.running["moorage-bridge"])
        )
        assert karmada.targets(plane.binding()) == {}

        shell(switch, tmp_path)
        host.roll_out()
        assert "karmada-scheduler" not in host.running
        plane.settled(clusters={"a": 4})
        plane.settled("moved", clusters={"a": 2})
        selectors = [str(each["spec"]["selector"]) for each in host.list("Deployment", NAMESPACE)]
        assert len(set(selectors)) == len(selectors) == 4


def test_the_dispatchers_members_are_watched_without_being_named_again(helm):
    objects = rendered(helm, "--set=dispatcher.enabled=true,dispatcher.members={east}")
    for role in "dispatcher", "watcher":
        pod = objects["Deployment", f"moorage-{role}"]["spec"]["template"]["spec"]
        assert "--member=east=/etc/moorage/dispatch/east" in pod["containers"][0]["args"]
        assert {"name": "dispatch", "secret": {"secretName": "moorage-dispatch"}} in pod["volumes"]
