import json
import sys
import time
import traceback

import pytest

from moorage.api.errors import InvalidInput
from moorage.kube import exec_plugin
from moorage.kube.connection import Connection, KubeError
from moorage.kube.credentials import credentials_of
from tests.support.servers import free_port

SECRET = "s3cret-t0ken"


def kubeconfig(cluster=None, user=None, **fields):
    cluster = {"server": f"https://127.0.0.1:{free_port()}"} if cluster is None else cluster
    config = {
        "current-context": "east",
        "contexts": [{"name": "east", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": SECRET} if user is None else user}],
    }
    return json.dumps(config | fields)


def whole_report(raised):
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not a valid kubeconfig"),
        (f"users: [token: {SECRET}: {{", "not a valid kubeconfig"),
        (f"- {SECRET}", "not a valid kubeconfig"),
        (kubeconfig(**{"current-context": ""}), "no current-context"),
        (kubeconfig(contexts=[]), "no contexts named 'east'"),
        (kubeconfig(users=[]), "no users named 'u'"),
        (kubeconfig(users=[{"name": "u", "user": {"token": SECRET}}] * 2), "2 users named 'u'"),
        (kubeconfig(users=[{"user": {"token": SECRET}}]), "not a valid kubeconfig"),
        (kubeconfig(cluster={}), "server is not an http or https URL"),
        (kubeconfig(cluster={"server": "127.0.0.1:1"}), "server is not an http or https URL"),
        (kubeconfig(cluster={"server": 7}), "unusable"),
        (kubeconfig(user={"tokenFile": "absent"}), "No such file"),
        (kubeconfig(user={"client-key": "absent"}), "does not exist"),
        (kubeconfig(user={"client-key-data": SECRET + "xx"}), "unusable"),
        (kubeconfig(user={"as-groups": ["ops"]}), "need `as`"),
        (kubeconfig(user={"as": "bob", "as-groups": "ops"}), "take lists"),
        (kubeconfig(user={"as": "bob\nX: y"}), "HTTP does not allow"),
        (
            kubeconfig(cluster={"server": "http://127.0.0.1", "proxy-url": f"ftp://u:{SECRET}@p"}),
            "proxy-url is not an http, https or socks5 URL",
        ),
    ],
    ids=range(18),
)
def test_a_bad_kubeconfig_is_refused_by_name_and_never_quoted(tmp_path, text, problem):
    path = tmp_path / "east.yaml"
    path.write_text(text)
    with pytest.raises(InvalidInput, match=f"east.yaml: .*{problem}") as raised:
        Connection(str(path))
    assert SECRET not in whole_report(raised)


@pytest.mark.parametrize("source", ["", "#east", "absent", "absent#", ".", "in-cluster"])
def test_the_default_kubeconfig_never_stands_in(tmp_path, monkeypatch, source):
    (tmp_path / "default").write_text(kubeconfig())
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "default"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(InvalidInput):
        Connection(source)


def test_a_member_keeps_its_context_when_the_current_one_changes(tmp_path):
    servers = {"east": "https://127.0.0.1:1", "west": "https://127.0.0.1:2"}
    both = {
        "contexts": [{"name": name, "context": {"cluster": name}} for name in servers],
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
    }
    path = tmp_path / "config"
    path.write_text(kubeconfig(**both))
    east, west = credentials_of(str(path)), credentials_of(f"{path}#west")
    path.write_text(kubeconfig(**both, **{"current-context": "west"}))
    assert {"east": east.load()[0].host, "west": west.load()[0].host} == servers


@pytest.mark.parametrize(
    ("user", "problem"),
    [
        ({"token": f"{SECRET}\nmore"}, "character that HTTP does not allow"),
        (
            {
                "exec": {
                    "apiVersion": "client.authentication.k8s.io/v1",
                    "command": sys.executable,
                    "args": ["-c", f"print('{SECRET}'); exit('{SECRET}')"],
                }
            },
            "exec plugin failed",
        ),
        ({"token": SECRET}, "no answer"),
    ],
)
def test_a_failed_request_shows_no_secret(tmp_path, caplog, capfd, user, problem):
    caplog.set_level("DEBUG")
    path = tmp_path / "config"
    path.write_text(kubeconfig(user=user))
    with pytest.raises(KubeError, match=problem) as raised:
        Connection(str(path)).request("GET", "/version")
    assert raised.value.status is None
    assert SECRET not in whole_report(raised) + caplog.text + "".join(capfd.readouterr())


def test_a_plugin_that_hangs_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT_SECONDS", 0.3)
    script = "(sleep 1; touch outlived) & sleep 60"
    plugin = {"apiVersion": "v1", "command": "sh", "args": ["-c", script]}
    (tmp_path / "config").write_text(kubeconfig(user={"exec": plugin}))
    with pytest.raises(KubeError, match="exec plugin gave no answer"):
        Connection(str(tmp_path / "config")).request("GET", "/version")
    time.sleep(1.2)
    assert not (tmp_path / "outlived").exists()
