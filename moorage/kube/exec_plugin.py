"""Running a kubeconfig's credential plugin.

The Kubernetes client would wait for it for ever, log its output if it failed, and go on as nobody.
"""

import base64
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import orjson

from moorage.api.base import Json

TIMEOUT_SECONDS = 30

_EXTENSION = "client.authentication.k8s.io/exec"


def run_plugin(plugin: Json, cluster: Json, folder: Path) -> Json:
    """Its answer as a user entry. What this raises may quote secrets."""
    spec: Json = {"interactive": False}
    if plugin.get("provideClusterInfo"):
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        spec["cluster"] = cluster | {"config": extensions.get(_EXTENSION)}
    question = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    env = {each["name"]: each["value"] for each in plugin.get("env") or ()}
    env["KUBERNETES_EXEC_INFO"] = orjson.dumps(question).decode()
    answer = orjson.loads(_output([plugin["command"], *(plugin.get("args") or ())], env, folder))
    if answer["apiVersion"] != plugin["apiVersion"]:
        raise ValueError("the answer is of another version")
    status = answer["status"]
    if "token" in status:
        return {"token": status["token"]}
    return {
        "client-certificate-data": base64.b64encode(status["clientCertificateData"].encode()),
        "client-key-data": base64.b64encode(status["clientKeyData"].encode()),
    }


def _output(command: list[str], env: dict[str, str], folder: Path) -> bytes:
    with subprocess.Popen(
        command,
        cwd=folder,
        env=os.environ | env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            # Many plugins are scripts, and what hangs is a child of theirs.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise ValueError("the plugin failed")
    return output
