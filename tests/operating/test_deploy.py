"""The manifests and the compose file. No container runs here: their commands run as processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis
import typer.main
import yaml

from moorage import Client
from moorage.api.errors import Unavailable
from moorage.cli.app import app
from moorage.config.settings import Settings
from tests.support.cases import ROOT
from tests.support.control_plane import ControlPlane
from tests.support.operating import descendants
from tests.support.servers import eventually, free_port, program
from tests.support.stack import MOORAGE, Stack

OBJECTS = [
    obj
    for path in sorted((ROOT / "deploy").glob("*.yaml"))
    for obj in yaml.safe_load_all(path.read_text())
    if obj and "karmada.io" not in obj["apiVersion"]
]
PODS = {o["metadata"]["name"]: o for o in OBJECTS if o["kind"] in ("Deployment", "StatefulSet")}

SYNCS = {"appendonly": "yes", "appendfsync": "always"}
SECRETS = {"MOORAGE_REDIS_PASSWORD": "hunter2", "MOORAGE_FLOWER_LOGIN": "admin:hunter3"}


def container_of(name):
    return PODS[name]["spec"]["template"]["spec"]["containers"][0]


def test_an_api_server_accepts_every_manifest_and_its_pods_as_restricted():
    distinct = {json.dumps(obj, sort_keys=True): obj for obj in OBJECTS}.values()
    with ControlPlane() as plane:
        plane.add_namespace("karmada-system")
        for obj in sorted(distinct, key=lambda obj: obj["kind"] != "Namespace"):
            dry = "" if obj["kind"] == "Namespace" else "&dryRun=All"
            plane.create(obj, f"?fieldValidation=Strict{dry}")
        for name, owner in PODS.items():
            claims = owner["spec"].get("volumeClaimTemplates", ())
            spec = owner["spec"]["template"]["spec"]
            volumes = [*spec.get("volumes", ()), *({"name": c["metadata"]["name"]} for c in claims)]
            metadata = {"name": name, "namespace": "moorage-system"}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata}
            plane.create(pod | {"spec": spec | {"volumes": volumes}})
        assert len(plane.list("Pod", "moorage-system")) >= 4


@pytest.mark.parametrize("name", [name for name in PODS if name != "redis"])
def test_a_role_has_real_options_and_settings_and_probes_where_it_serves(name):
    container = container_of(name)
    role, *arguments = container["args"]
    typer.main.get_command(app).commands[role].make_context(role, arguments)
    env = {v["name"].removeprefix("MOORAGE_").lower(): v.get("value") for v in container["env"]}
    assert env.keys() <= Settings.model_fields.keys()
    assert container["resources"]["requests"].keys() >= {"cpu", "memory"}

    server = "flower" if role == "flower" else "monitor"
    paths = ["/healthcheck"] * 2 if role == "flower" else ["/healthz", "/readyz"]
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert env[f"{server}_host"] == "*"
    for kind, path in zip(("livenessProbe", "readinessProbe"), paths, strict=True):
        probe = container[kind]["httpGet"]
        assert (probe["path"], ports[probe["port"]]) == (path, int(env[f"{server}_port"]))


@pytest.fixture
def plain(tmp_path):
    """A stack to run containers' commands in, whose Redis is yet to be started on its `port`."""
    port = free_port()
    with Stack(f"redis://127.0.0.1:{port}/0", tmp_path) as stack:
        stack.port = port
        programs = Path(program("redis-server")).parent, Path(sys.executable).parent
        stack.env["PATH"] = os.pathsep.join([*map(str, programs), stack.env["PATH"]])
        yield stack


def passes(stack, command, env=None):
    return subprocess.run(command, env=stack.env | (env or {}), capture_output=True).returncode == 0


def test_the_redis_manifest_starts_a_redis_that_wants_its_password(plain):
    container, secret = container_of("redis"), {"REDISCLI_AUTH": "hunter2"}
    local = f"redis-server - --bind 127.0.0.1 --port {plain.port} --dir {plain.folder} "
    command = [word.replace("redis-server - ", local) for word in container["command"]]
    assert command != container["command"]
    plain.spawn(*command, env=secret)
    client, *probe = container["readinessProbe"]["exec"]["command"]
    probe = [client, "-p", str(plain.port), *probe]
    eventually(lambda: passes(plain, probe, secret))
    assert not passes(plain, probe)
    assert "hunter2" not in str(descendants(os.getpid()))
    with redis.Redis("127.0.0.1", plain.port, password="hunter2") as connection:
        assert connection.config_get("append*").items() >= SYNCS.items()


def compose(home, variables):
    """The file as Docker Compose itself reads it, which needs no engine."""
    command = [program("docker-compose"), "--profile", "sample", "config", "--format", "json"]
    env = {"HOME": str(home), "DOCKER_HOST": f"unix://{home}/none", **variables}
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    text = compose(tmp_path_factory.mktemp("compose"), SECRETS).stdout
    return json.loads(text.replace("$$", "$"))["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_password(tmp_path, missing):
    ran = compose(tmp_path, {name: text for name, text in SECRETS.items() if name != missing})
    assert ran.returncode
    assert missing in ran.stderr


def test_compose_publishes_on_loopback_only_and_lets_workers_scale(services):
    published = {name: s["ports"] for name, s in services.items() if "ports" in s}
    assert published.keys() == {"redis", "flower"}
    assert {port["host_ip"] for ports in published.values() for port in ports} == {"127.0.0.1"}
    assert "container_name" not in services["worker"]


def test_the_compose_services_run_as_plain_processes(services, plain):
    here = {
        "redis:6379": f"127.0.0.1:{plain.port}",
        "0.0.0.0": "127.0.0.1",
        "9090": str(free_port()),
        "5555": str(free_port()),
        "/opt/sample": str(shutil.copytree(ROOT / "moorage" / "sample", plain.folder / "sample")),
    }
    assert "COPY moorage/sample /opt/sample" in (ROOT / "Dockerfile").read_text()
    pattern = "|".join(map(re.escape, here))
    services = json.loads(re.sub(pattern, lambda found: here[found[0]], json.dumps(services)))
    local = f"redis-server - --bind 127.0.0.1 --port {plain.port} --dir {plain.folder} "
    plain.env |= services["redis"]["environment"]
    plain.spawn(*(word.replace("redis-server - ", local) for word in services["redis"]["command"]))
    services["redis"]["healthcheck"]["test"][2:2] = ["-p", str(plain.port)]
    for name in ("worker", "flower"):
        plain.spawn(*MOORAGE, *services[name]["command"], env=services[name]["environment"])
    checks = [services[name]["healthcheck"]["test"][1:] for name in ("redis", "worker", "flower")]
    eventually(lambda: all(passes(plain, check) for check in checks), interval=0.5)

    sample = services["sample"]
    assert plain.spawn(*MOORAGE, *sample["command"], env=sample["environment"]).wait(90) == 1
    with pytest.raises(Unavailable, match=r"(?i)authentic"):
        plain.client.get("shop/web")
    with redis.Redis("127.0.0.1", plain.port, password="hunter2") as connection:
        assert connection.config_get("append*").items() >= SYNCS.items()
    with Client(sample["environment"]["MOORAGE_REDIS_URL"], prefix=plain.settings.prefix) as client:
        outcomes = sorted(binding.scheduled.reason for binding in client.bindings())
    assert outcomes == ["NoClusterFit", "Success", "Success", "Success", "Unschedulable"]
