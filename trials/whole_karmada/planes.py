"""A whole Karmada and its members on loopback, from Karmada's binaries and a checkout of it."""

import base64
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import yaml
from urllib3.exceptions import HTTPError

from moorage.kube.connection import Connection
from moorage.kube.watching import Signal, follow
from tests.support import manifests
from tests.support.control_plane import FAST_CLIENT, ControlPlane, Refused
from tests.support.servers import eventually, free_port

_QUIET = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
_LABELS = {"kubernetes.io/os": "linux"}
_WORKLOAD_CONTROLLERS = "deployment,replicaset,statefulset,daemonset,job"
_KARMADA_CONTROLLERS = "clusterrole-aggregation"


class _Plane(ControlPlane):
    def start_controllers(self, names):
        self._spawn(
            "kube-controller-manager",
            "--secure-port=0",
            f"--controllers=namespace,garbagecollector,serviceaccount-token,{names}",
            f"--kubeconfig={self.admin_kubeconfig}",
            "--leader-elect=false",
            "--service-account-private-key-file=key",
            f"--root-ca-file={self.ca}",
            *FAST_CLIENT,
        )


class Member(_Plane):
    """A control plane with its workload controllers, and a loop in the kubelet's place."""

    def __init__(self, *cpus):
        super().__init__(scheduler=True)
        self._cpus = cpus
        self.starts_pods = threading.Event()
        """While it is clear, new pods are bound but do not start."""
        self.starts_pods.set()

    def _start(self):
        super()._start()
        self.start_controllers(_WORKLOAD_CONTROLLERS)
        for index, cpu in enumerate(self._cpus):
            node = manifests.node(f"n{index}", cpu, "256Gi", labels=_LABELS)
            node["status"]["conditions"] = [{"type": "Ready", "status": "True"}]
            self.create(node)

    @contextmanager
    def running_pods(self):
        stop = threading.Event()
        with closing(Connection(str(self.admin_kubeconfig))) as connection:
            threading.Thread(target=self._kubelet, args=(connection, stop), daemon=True).start()
            try:
                yield
            finally:
                stop.set()

    def _kubelet(self, connection, stop):
        for event in follow(connection, "/api/v1/pods", stop, period=60):
            pod = event.object
            if event.signal is Signal.CHANGED and pod["spec"].get("nodeName"):
                with suppress(Refused, HTTPError):
                    if "deletionTimestamp" in pod["metadata"]:
                        self.delete("Pod", pod["metadata"]["name"], pod["metadata"]["namespace"])
                    elif pod["status"]["phase"] == "Pending":
                        self.starts_pods.wait()
                        self.set_phase(pod, "Running")

    def set_phase(self, pod, phase):
        ready = {"type": "Ready", "status": str(phase == "Running")}
        ready["lastTransitionTime"] = pod["metadata"]["creationTimestamp"]
        status = {"phase": phase, "conditions": [{"type": "PodScheduled", "status": "True"}, ready]}
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self.patch("Pod", name, {"status": status}, namespace, "status")


class WholeKarmada(_Plane):
    """All of Karmada but its scheduler, on its defaults unless `failover` is asked for."""

    def __init__(self, binaries, source, failover=False):
        super().__init__(
            flags=[
                "--proxy-client-cert-file=front.crt",
                "--proxy-client-key-file=front.key",
                "--requestheader-client-ca-file=front.crt",
                "--requestheader-allowed-names=front",
                "--requestheader-username-headers=X-Remote-User",
                "--requestheader-group-headers=X-Remote-Group",
                "--requestheader-extra-headers-prefix=X-Remote-Extra-",
            ]
        )
        self.binaries, self._source = Path(binaries).absolute(), Path(source).absolute()
        self._failover = failover
        self.members = {}

    def _start(self):
        for name in ("front", "tls"):
            self._run(
                *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"),
                *("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"),
                *("-keyout", f"{name}.key", "-out", f"{name}.crt"),
            )
        super()._start()
        self.start_controllers(_KARMADA_CONTROLLERS)
        for namespace in ("karmada-system", "karmada-cluster"):
            self.add_namespace(namespace)
        self._start_webhook()
        self._start_cluster_api()
        self.start_controller_manager(self._failover)

    def _start_webhook(self):
        port, authority = free_port(), base64.b64encode((self.folder / "tls.crt").read_bytes())
        client = {"url": f"https://127.0.0.1:{port}/convert", "caBundle": authority.decode()}
        for file in self._source.glob("charts/karmada/_crds/bases/*/*.yaml"):
            definition = yaml.load(file.read_text(), yaml.CSafeLoader)
            if definition["spec"]["names"]["kind"].endswith("ResourceBinding"):
                webhook = {"clientConfig": client, "conversionReviewVersions": ["v1"]}
                definition["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
            self.create(definition)
        self._karmada(
            "webhook",
            *("--bind-address=127.0.0.1", f"--secure-port={port}", f"--cert-dir={self.folder}"),
            *_QUIET,
        )
        text = (self._source / "artifacts/deploy/webhook-configuration.yaml").read_text()
        text = text.replace("karmada-webhook.karmada-system.svc:443", f"127.0.0.1:{port}")
        for hooks in yaml.safe_load_all(text.replace("{{caBundle}}", authority.decode())):
            for hook in hooks["webhooks"]:
                assert hook["clientConfig"]["url"].startswith("https://127.0.0.1:")
                hook["timeoutSeconds"] = 30  # everything shares one machine
            self.create(hooks)

    def _start_cluster_api(self):
        port, name = free_port(), {"name": "cluster-api", "namespace": "karmada-system"}
        self._karmada(
            "aggregated-apiserver",
            *("--bind-address=127.0.0.1", f"--secure-port={port}"),
            *("--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key"),
            f"--etcd-servers={self._etcd}",
            f"--authentication-kubeconfig={self.admin_kubeconfig}",
            f"--authorization-kubeconfig={self.admin_kubeconfig}",
        )
        external = {"type": "ExternalName", "externalName": "127.0.0.1"}
        self.create({"apiVersion": "v1", "kind": "Service", "metadata": name, "spec": external})
        spec = {"group": "cluster.karmada.io", "version": "v1alpha1", "versionPriority": 10}
        spec |= {"groupPriorityMinimum": 2000, "insecureSkipTLSVerify": True}
        self.create(
            {
                "apiVersion": "apiregistration.k8s.io/v1",
                "kind": "APIService",
                "metadata": {"name": "v1alpha1.cluster.karmada.io"},
                "spec": spec | {"service": name | {"port": port}},
            }
        )
        clusters = "/apis/cluster.karmada.io/v1alpha1/clusters"
        eventually(lambda: self._ready() and self._send("GET", clusters).status == 200, 180, 0.5)

    def start_controller_manager(self, failover):
        """Start it, or start it again. Failover takes a feature gate and a flag."""
        if "controller-manager" in self._processes:
            self._kill("controller-manager")
        flags = ["--feature-gates=Failover=true", "--enable-no-execute-taint-eviction=true"]
        self._karmada("controller-manager", "--leader-elect=false", *_QUIET, *flags * failover)

    def scheduler_command(self):
        program = self.binaries / "karmada-scheduler"
        return program, f"--kubeconfig={self.admin_kubeconfig}", *_QUIET

    def _karmada(self, part, *flags):
        command = [self.binaries / f"karmada-{part}", f"--kubeconfig={self.admin_kubeconfig}"]
        with (self.folder / f"{part}.log").open("ab") as log:
            self._processes[part] = subprocess.Popen(
                [*command, *flags], cwd=self.folder, stdout=log, stderr=log
            )

    def karmadactl(self, verb, name, member):
        self._run(
            str(self.binaries / "karmadactl"),
            *(verb, name, f"--kubeconfig={self.admin_kubeconfig}"),
            *(f"--cluster-kubeconfig={member.admin_kubeconfig}", "--cluster-context=test"),
        )

    def join(self, name, member):
        self.karmadactl("join", name, member)
        self._await_summary(name, member)

    def pull(self, name, member):
        """Join a member through karmada-agent. The cluster proxy cannot reach it."""
        command = [self.binaries / "karmada-agent", f"--kubeconfig={member.admin_kubeconfig}"]
        command += [f"--karmada-kubeconfig={self.admin_kubeconfig}", f"--cluster-name={name}"]
        with (self.folder / "agent.log").open("ab") as log:
            self._processes["agent"] = subprocess.Popen(
                [*command, "--leader-elect=false", *_QUIET], cwd=self.folder, stdout=log, stderr=log
            )
        self._await_summary(name, member)

    def _await_summary(self, name, member):
        self.members[name] = member

        def has_summary():
            return (self.find("Cluster", name) or {}).get("status", {}).get("resourceSummary")

        eventually(has_summary, 180, 0.5)


@contextmanager
def whole_karmada(binaries, source):
    """Karmada with the members a and b, which have 24 and 17 CPUs."""
    karmada, members = WholeKarmada(binaries, source), {"a": Member(8, 8, 8), "b": Member(8, 9)}
    with ExitStack() as stack:
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, [karmada, *members.values()]))
        for name, member in members.items():
            stack.enter_context(member.running_pods())
            karmada.join(name, member)
        karmada.exits = stack
        yield karmada
