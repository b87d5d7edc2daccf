"""The cluster that runs the chart. No container runs here, so each Deployment is one process."""

import signal
from base64 import b64decode

from tests.support.control_plane import ControlPlane
from tests.support.servers import free_port
from tests.support.stack import MOORAGE, kill


def secret(plane, name, namespace="moorage-system"):
    data = plane.get("Secret", name, namespace)["data"]
    return {key: b64decode(value).decode() for key, value in data.items()}


def start_as_a_kubelet_would(plane, stack, deployment):
    """Run its container with its Secrets, on loopback. Returns the process and its probe."""
    metadata, pod = deployment["metadata"], deployment["spec"]["template"]["spec"]
    [container], port, env = pod["containers"], free_port(), {}
    if "command" in container:
        return stack.spawn(*container["command"]), None
    for variable in container["env"]:
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        value = secret(plane, source["name"])[source["key"]] if source else variable["value"]
        here = {"*": "127.0.0.1", str(container["ports"][0]["containerPort"]): str(port)}
        env[variable["name"]] = here.get(value, value)
    if env["MOORAGE_REDIS_URL"].endswith("@redis:6379/0"):  # The stack's stands for the Service.
        del env["MOORAGE_REDIS_URL"]
    root = stack.folder / metadata["name"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    for volume in (volume for volume in pod["volumes"] if "secret" in volume):
        folder = root / mounts[volume["name"]].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for key, text in secret(plane, volume["secret"]["secretName"]).items():
            (folder / key).write_text(text)
    arguments = [word.replace("=/etc/", f"={root}/etc/") for word in container["args"]]
    probe = port, container["readinessProbe"]["httpGet"]["path"]
    return stack.spawn(*MOORAGE, *arguments, env=env), probe


class Host(ControlPlane):
    def __init__(self, stack, left_out=()):
        super().__init__()
        self._stack, self._left_out, self._specs, self.running = stack, left_out, {}, {}

    def add_karmada_scheduler(self, *command):
        self.add_namespace("karmada-system")
        labels = {"app": "karmada-scheduler"}
        container = {"name": "main", "image": "pause", "command": list(map(str, command))}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [container]}}
        spec = {"selector": {"matchLabels": labels}, "template": template}
        metadata = {"name": "karmada-scheduler", "namespace": "karmada-system"}
        self.create(
            {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}
        )

    def roll_out(self):
        """Bring the processes in line with the Deployments."""
        wanted = {
            each["metadata"]["name"]: each
            for each in self.list("Deployment")
            if each["spec"]["replicas"] and each["metadata"]["name"] not in self._left_out
        }
        specs = {name: each["spec"]["template"] for name, each in wanted.items()}
        for name in [name for name in self.running if self._specs[name] != specs.get(name)]:
            kill(process := self.running.pop(name), signal.SIGTERM)
            process.wait(60)
        for name in wanted.keys() - self.running.keys():
            self.running[name], _ = start_as_a_kubelet_would(self, self._stack, wanted[name])
        self._specs = specs
