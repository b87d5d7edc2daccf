"""A real Kubernetes control plane on loopback, with RBAC on and no kubelet.

    with ControlPlane(scheduler=True, controllers=["resourcequota"]) as plane:
        plane.add_node("n1", cpu="4")
        plane.create(pod("web", cpu="1"))
        eventually(lambda: plane.get("Pod", "web", "default")["spec"].get("nodeName"))

Objects are plain dicts. A kind is named as in its objects, custom resources included.
"""

import atexit
import json
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path

import urllib3
import yaml

from tests.support.manifests import node
from tests.support.servers import eventually, free_port, program

FAST_CLIENT = ["--kube-api-qps=2000", "--kube-api-burst=2000"]


class Refused(Exception):
    """The API server answered with an error."""

    def __init__(self, status, message):
        super().__init__(f"{status}: {message}")
        self.status = status
        self.message = message


def pod(name, cpu="1", namespace="default", labels=None, **spec):
    container = {"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": labels or {}},
        "spec": {"containers": [container], **spec},
    }


class ControlPlane:
    """etcd and kube-apiserver, and kube-scheduler and the named controllers if asked for.

    Each of `users` gets a token in `tokens` and no rights. `flags` go to kube-apiserver.
    `scheduler` may be a list of profiles. Each of `gates` is turned on in every component.
    """

    def __init__(self, scheduler=False, controllers=(), users=(), flags=(), gates=()):
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.tokens = {user: secrets.token_hex(16) for user in ("admin", *users)}
        self._scheduler = scheduler
        self._controllers = controllers
        self.flags = flags
        self._gates = [f"--feature-gates={gate}=true" for gate in gates]
        self._etcd = f"http://127.0.0.1:{free_port()}"
        self._processes = {}
        self._resources = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="moorage-plane-"))
        self.ca = self.folder / "certs" / "apiserver.crt"
        self._http = urllib3.PoolManager(ca_certs=str(self.ca), maxsize=16, retries=False)
        atexit.register(self.close)
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        atexit.unregister(self.close)
        self._http.clear()
        for name in reversed(list(self._processes)):
            self._kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    # Processes

    def _start(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self._run("openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", "key")
        self.start_api_server()
        eventually(lambda: self.find("Namespace", "default"))
        self.admin_kubeconfig = self.kubeconfig()
        common = [f"--kubeconfig={self.admin_kubeconfig}", "--leader-elect=false", *FAST_CLIENT]
        if self._scheduler:
            self._spawn("kube-scheduler", "--secure-port=0", self._scheduler_config())
        if self._controllers:
            chosen = f"--controllers={','.join(self._controllers)}"
            signing = "--service-account-private-key-file=key"
            self._spawn("kube-controller-manager", "--secure-port=0", chosen, signing, *common)

    def _scheduler_config(self):
        connection = {"kubeconfig": str(self.admin_kubeconfig), "qps": 2000, "burst": 2000}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": connection,
            "leaderElection": {"leaderElect": False},
            "profiles": [] if self._scheduler is True else self._scheduler,
        }
        (self.folder / "scheduler.json").write_text(json.dumps(config))
        return "--config=scheduler.json"

    def start_api_server(self):
        """Start kube-apiserver, which accepts what `tokens` holds now, and wait for it."""
        lines = [
            f"{token},{user},{user}" + (",system:masters" if user == "admin" else "")
            for user, token in self.tokens.items()
        ]
        (self.folder / "tokens.csv").write_text("\n".join(lines))
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-account-key-file=key",
            "--service-account-signing-key-file=key",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            *self.flags,
        )
        eventually(self._ready, timeout=120, interval=0.2)

    def stop_api_server(self):
        self._kill("kube-apiserver")
        self._http.clear()

    def restart_api_server(self):
        self.stop_api_server()
        self.start_api_server()

    def compact(self):
        """Make etcd forget its history. Only with `--watch-cache=false` is that felt at once."""
        version = self.request("GET", "/api/v1/namespaces")["metadata"]["resourceVersion"]
        self._run("etcdctl", f"--endpoints={self._etcd}", "compact", version)

    def _ready(self):
        for name, process in self._processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-2000:]
        try:
            return self._send("GET", "/readyz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _spawn(self, name, *arguments):
        arguments = [*arguments, *self._gates * name.startswith("kube-")]
        with (self.folder / f"{name}.log").open("ab") as log:
            self._processes[name] = subprocess.Popen(
                [program(name), *arguments], cwd=self.folder, stdout=log, stderr=log
            )

    def _run(self, name, *arguments):
        done = subprocess.run([program(name), *arguments], cwd=self.folder, capture_output=True)
        assert done.returncode == 0, done.stderr

    def _kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()

    # Credentials

    def service_account_token(self, name, namespace="default"):
        """A token of an existing service account. Deleting the account revokes it."""
        path = self.path("ServiceAccount", name, namespace) + "/token"
        return self.request("POST", path, {"spec": {"expirationSeconds": 7200}})["status"]["token"]

    def kubeconfig(self, token=None, *, user=None, server=None, path=None):
        """Write a kubeconfig, by default the admin's. `user` is a whole user entry."""
        cluster = {"server": server or self.url, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": user or {"token": token or self.tokens["admin"]}}],
        }
        path = path or self.folder / f"kubeconfig-{secrets.token_hex(4)}"
        path.write_text(json.dumps(config))
        return path

    # Objects, as the admin

    def request(self, method, path, body=None, content_type="application/json"):
        response = self._send(method, path, body, content_type)
        if response.status >= 400:
            is_json = response.headers.get("Content-Type") == "application/json"
            raise Refused(response.status, response.json()["message"] if is_json else response.data)
        return response.json()

    def _send(self, method, path, body=None, content_type="application/json"):
        headers = {"Authorization": f"Bearer {self.tokens['admin']}", "Content-Type": content_type}
        data = None if body is None else json.dumps(body)
        return self._http.request(method, self.url + path, body=data, headers=headers, timeout=60)

    def path(self, kind, name=None, namespace=None):
        """Where a kind, or one object, is served. Waits for a custom resource to appear."""
        prefix, resource = eventually(lambda: self.serves(kind) and self._resources[kind])
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        return f"{prefix}{scope}/{resource['name']}" + (f"/{name}" if name else "")

    def serves(self, kind):
        return bool(self._resources.get(kind) or self._discover(kind))

    def _discover(self, kind):
        groups = self.request("GET", "/apis")["groups"]
        for prefix in [
            "/api/v1",
            *(f"/apis/{version['groupVersion']}" for g in groups for version in g["versions"]),
        ]:
            response = self._send("GET", prefix)
            for resource in response.json()["resources"] if response.status == 200 else []:
                if "/" not in resource["name"]:
                    self._resources.setdefault(resource["kind"], (prefix, resource))
        return self._resources.get(kind)

    def create(self, obj, query=""):
        """`query` is appended to the path, as in `?dryRun=All`."""
        namespace = obj["metadata"].get("namespace") or "default"
        return self.request("POST", self.path(obj["kind"], None, namespace) + query, obj)

    def create_from(self, file):
        """Create every object of a YAML file."""
        return [self.create(obj) for obj in yaml.safe_load_all(Path(file).read_text()) if obj]

    def add_node(self, name, **fields):
        return self.create(node(name, **fields))

    def add_namespace(self, name, labels=None):
        metadata = {"name": name, "labels": labels or {}}
        return self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

    def get(self, kind, name, namespace=None):
        return self.request("GET", self.path(kind, name, namespace))

    def find(self, kind, name, namespace=None):
        """As `get`, but None if there is no such object."""
        try:
            return self.get(kind, name, namespace)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    def list(self, kind, namespace=None):
        """The objects of a kind, each with its `kind` and `apiVersion` as kubectl prints them."""
        found = self.request("GET", self.path(kind, None, namespace))
        return [{"apiVersion": found["apiVersion"], "kind": kind, **obj} for obj in found["items"]]

    def patch(self, kind, name, change, namespace=None, subresource=None):
        """Apply a JSON merge patch."""
        path = self.path(kind, name, namespace) + (f"/{subresource}" if subresource else "")
        return self.request("PATCH", path, change, "application/merge-patch+json")

    def delete(self, kind, name=None, namespace=None):
        """Delete one object, or with no name all in a namespace. No kubelet is waited for."""
        return self.request("DELETE", f"{self.path(kind, name, namespace)}?gracePeriodSeconds=0")
