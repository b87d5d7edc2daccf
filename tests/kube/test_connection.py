import json
import re
import select
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kubernetes.config import incluster_config

from moorage.kube.connection import Connection, KubeError
from tests.support.control_plane import ControlPlane, pod
from tests.support.manifests import node
from tests.support.proxy import Proxy
from tests.support.servers import program

NODES = "/api/v1/nodes"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A self-signed client certificate for the user carol, and its key."""
    folder = tmp_path_factory.mktemp("carol")
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=carol -keyout key -out crt"
    subprocess.run([program("openssl"), *request.split()], cwd=folder, check=True)
    return folder / "crt", folder / "key"


@pytest.fixture(scope="module")
def plane(certificate):
    with ControlPlane(users=["alice"], flags=[f"--client-ca-file={certificate[0]}"]) as plane:
        yield plane


@pytest.fixture
def admin(plane):
    with closing(Connection(str(plane.admin_kubeconfig))) as connection:
        yield connection


def user_of(connection):
    """Only the admin may list nodes, and a refusal names the user."""
    try:
        connection.request("GET", NODES)
    except KubeError as error:
        if refused := re.search(r'User "(.+?)" cannot list', str(error)):
            return refused[1]
        raise
    return "admin"


def plugin_that_prints(path):
    return {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": sys.executable,
            "args": ["-c", "import sys; print(open(sys.argv[1]).read())", str(path)],
        }
    }


def exec_credential(**status):
    kind = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    return json.dumps(kind | {"status": status})


def test_objects_are_created_patched_replaced_and_listed(admin):
    created = admin.request("POST", NODES, node("n1"))
    patched = admin.request("PATCH", f"{NODES}/n1", {"metadata": {"labels": {"a": "b"}}})
    admin.request("PUT", f"{NODES}/n1", patched | {"spec": {"unschedulable": True}})
    [listed] = admin.request("GET", NODES, query={"labelSelector": "a in (b)"})["items"]
    assert listed["spec"] == {"unschedulable": True}

    with pytest.raises(KubeError) as raised:
        admin.request("PUT", f"{NODES}/n1", created)
    assert (raised.value.status, raised.value.reason) == (409, "Conflict")


def test_threads_share_a_connection(admin):
    names = [f"shared-{index}" for index in range(40)]
    with ThreadPoolExecutor(8) as pool:
        created = pool.map(lambda name: admin.request("POST", NODES, node(name)), names)
        assert [obj["metadata"]["name"] for obj in created] == names


def test_a_refused_body_is_not_quoted_in_the_errors_text(admin):
    invalid = pod("web")
    invalid["spec"]["containers"][0]["env"] = [{"name": "key=s3cret"}]
    with pytest.raises(KubeError, match="422 Invalid") as raised:
        admin.request("POST", "/api/v1/namespaces/default/pods", invalid)
    assert "s3cret" in raised.value.message
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("kept_in", ["kubeconfig", "token file", "plugin", "pod"])
def test_a_refused_token_is_read_again(plane, tmp_path, monkeypatch, kept_in):
    config, file = tmp_path / "config", tmp_path / "token"
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(file))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(plane.ca))

    def hand_out(token):
        file.write_text(exec_credential(token=token) if kept_in == "plugin" else f"{token}\n")
        users = {"token file": {"tokenFile": "token"}, "plugin": plugin_that_prints(file)}
        plane.kubeconfig(token, user=users.get(kept_in), path=config)

    hand_out("revoked")
    with closing(Connection("in-cluster" if kept_in == "pod" else str(config))) as connection:
        with pytest.raises(KubeError, match="401 Unauthorized"):
            user_of(connection)
        hand_out(plane.tokens["alice"])
        assert user_of(connection) == "alice"


@pytest.mark.parametrize("kept_in", ["files", "plugin"])
def test_a_client_certificate_logs_in(plane, certificate, tmp_path, kept_in):
    crt, key = certificate
    answer = tmp_path / "answer"
    answer.write_text(
        exec_credential(clientCertificateData=crt.read_text(), clientKeyData=key.read_text())
    )
    files = {"client-certificate": str(crt), "client-key": str(key)}
    user = files if kept_in == "files" else plugin_that_prints(answer)
    with closing(Connection(str(plane.kubeconfig(user=user)))) as connection:
        assert user_of(connection) == "carol"


def test_a_server_is_refused_until_the_kubeconfig_names_its_authority(plane, certificate):
    config = plane.kubeconfig()
    good = config.read_text()
    config.write_text(good.replace(str(plane.ca), str(certificate[0])))
    with closing(Connection(str(config))) as connection:
        with pytest.raises(KubeError, match="CERTIFICATE_VERIFY_FAILED"):
            user_of(connection)
        config.write_text(good)
        assert user_of(connection) == "admin"


def test_a_silent_server_times_out(plane):
    with Proxy(plane.port) as proxy:
        config = plane.kubeconfig(server=proxy.url)
        with closing(Connection(str(config))) as connection:
            assert user_of(connection) == "admin"
            proxy.silence()
            with pytest.raises(KubeError, match="timed out"):
                connection.request("GET", NODES, timeout=0.3)
            proxy.resume()
            assert user_of(connection) == "admin"


def test_a_load_balancers_error_page_gives_its_status_and_retry_after(plane):
    class Busy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(429)
            self.send_header("Retry-After", "7")
            self.end_headers()
            self.wfile.write(b"<html>slow down</html>")

    with HTTPServer(("127.0.0.1", 0), Busy) as server:
        threading.Thread(target=server.handle_request).start()
        config = plane.kubeconfig(server=f"http://127.0.0.1:{server.server_port}")
        with closing(Connection(str(config))) as connection, pytest.raises(KubeError) as raised:
            connection.request("GET", NODES)
    assert (raised.value.status, raised.value.retry_after) == (429, 7)


def test_a_kubeconfig_that_impersonates_has_only_that_users_rights(plane):
    acting = {"as": "zoë", "as-uid": "7", "as-groups": ["dev", "ops"]}
    user = {"token": plane.tokens["admin"], "as-user-extra": {"acme.io/team": ["a", "b"]}, **acting}
    with closing(Connection(str(plane.kubeconfig(user=user)))) as connection:
        review = connection.request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", {})
        with pytest.raises(KubeError, match="403"):
            connection.request("GET", NODES)
    assert review["status"]["userInfo"] == {
        "username": "zoë",
        "uid": "7",
        "groups": ["dev", "ops", "system:authenticated"],
        "extra": {"acme.io/team": ["a", "b"]},
    }


def test_a_socks5_proxy_carries_the_requests_and_looks_up_the_name(plane):
    def serve(listener):
        client, _ = listener.accept()
        with client, socket.create_connection(("127.0.0.1", plane.port)) as server:
            client.recv(16)
            client.sendall(b"\5\0")
            asked.append(client.recv(300))
            client.sendall(b"\5\0\0\1" + bytes(6))
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)

    asked = []
    path = plane.kubeconfig(server=f"https://localhost:{plane.port}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        config = json.loads(path.read_text())
        proxy = f"socks5://127.0.0.1:{listener.getsockname()[1]}"
        config["clusters"][0]["cluster"] |= {"proxy-url": proxy, "tls-server-name": "127.0.0.1"}
        path.write_text(json.dumps(config))
        with closing(Connection(str(path))) as connection:
            assert user_of(connection) == "admin"
    assert b"localhost" in asked[0]


def test_unverified_tls_is_warned_of_once(plane, caplog):
    path = plane.kubeconfig()
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] = {"server": plane.url, "insecure-skip-tls-verify": True}
    path.write_text(json.dumps(config))
    with closing(Connection(str(path))) as connection:
        for _ in range(3):
            assert user_of(connection) == "admin"
    assert caplog.text.count("is not verified") == 1
