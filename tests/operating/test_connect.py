"""`moorage connect`, on real API servers."""

import stat
from contextlib import closing

import pytest
import yaml

from moorage.kube.admin import Admin
from moorage.kube.connection import Connection, KubeError
from tests.support.cases import ROOT
from tests.support.cli import moorage, moorage_process
from tests.support.control_plane import ControlPlane
from tests.support.host import secret
from tests.support.hub import job
from tests.support.karmada import Karmada, cluster
from tests.support.servers import eventually, free_port

KINDS = "ServiceAccount", "Secret", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"


@pytest.fixture(scope="module")
def _plane():
    with Karmada(controllers=["serviceaccount-token"], users=["intern"]) as plane:
        yield plane


@pytest.fixture
def plane(_plane, tmp_path, monkeypatch):
    """It stands for Karmada, a hub, a member and the host."""
    monkeypatch.chdir(tmp_path)
    admin = _plane.admin_kubeconfig
    options = f"--karmada={admin}", f"--hub={admin}", f"--member=east={admin}"
    assert moorage("connect", *options, "--undo").status == 0
    return _plane


def ours(plane):
    return {
        (kind, each["metadata"].get("namespace"), each["metadata"]["name"]): each
        for kind in (*KINDS, "ClusterPropagationPolicy")
        for each in plane.list(kind)
        if each["metadata"]["name"].startswith("moorage-")
        and each["metadata"].get("namespace") != "moorage-system"
    }


def status(kubeconfig, path, method="GET"):
    with closing(Connection(str(kubeconfig))) as connection:
        try:
            connection.request(method, path)
        except KubeError as error:
            return error.status
    return 200


def test_a_member_is_connected_twice_alike_and_undone(plane, tmp_path):
    command = "connect", f"--member=east={plane.admin_kubeconfig}"
    assert moorage(*command).status == 0
    file, objects = tmp_path / "moorage-watcher-east.kubeconfig", ours(plane)
    written = file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert plane.tokens["admin"] not in written
    assert str(plane.folder) not in written
    assert [status(file, f"/api/v1/{each}") for each in ("nodes", "secrets")] == [200, 403]

    again = moorage(*command)
    assert (again.status, again.stderr, file.read_text(), ours(plane)) == (0, "", written, objects)
    assert yaml.safe_load(written)["users"][0]["user"]["token"] not in again.stdout

    assert moorage(*command, "--undo").status == 0
    assert (ours(plane), file.exists()) == ({}, False)
    file.write_text(written)
    assert status(file, "/api/v1/nodes") in (401, 403)


def test_a_dry_run_prints_what_deploy_has_and_changes_nothing(plane, tmp_path):
    ran = moorage("connect", f"--karmada={plane.admin_kubeconfig}", "--dry-run")
    names = "bridge-shadow", "bridge", "karmada-watcher"
    shipped = ((ROOT / "deploy" / f"{name}-rbac.yaml").read_text() for name in names)
    printed = [each for each in yaml.safe_load_all(ran.stdout) if each["kind"] != "Secret"]
    assert printed == [each for text in shipped for each in yaml.safe_load_all(text)]
    assert (ours(plane), list(tmp_path.iterdir())) == ({}, [])


def test_a_shadow_cannot_write_and_an_unreached_member_is_named(plane, tmp_path):
    plane.add(cluster("pull"))
    ran = moorage("connect", f"--karmada={plane.admin_kubeconfig}", "--dir=a folder")
    assert ran.status == 0
    assert "warning: pull goes by its summary" in ran.stderr
    binding = plane.path("ResourceBinding", "absent", "shop")
    files = (tmp_path / "a folder" / f"moorage-{each}.kubeconfig" for each in ("shadow", "bridge"))
    assert [status(file, binding, "PATCH") == 403 for file in files] == [True, False]


def test_the_hosts_secrets_keep_other_members_and_redis_its_password(plane):
    admin = plane.admin_kubeconfig
    east, west = (("connect", f"--member={m}={admin}", f"--host={admin}") for m in ("east", "west"))
    assert moorage(*east, "--server=https://east.example:6443").status == 0
    redis = secret(plane, "moorage-redis")
    assert redis["url"] == f"redis://:{redis['password']}@redis:6379/0"
    assert moorage(*west).status == 0
    members = secret(plane, "moorage-members")
    servers = [
        yaml.safe_load(each)["clusters"][0]["cluster"]["server"] for each in members.values()
    ]
    assert servers == ["https://east.example:6443", plane.url]
    assert moorage(*east, "--undo").status == 0
    assert secret(plane, "moorage-members") == {"west": members["west"]}
    assert moorage(*west, "--undo").status == 0
    assert plane.find("Secret", "moorage-members", "moorage-system") is None
    assert secret(plane, "moorage-redis") == redis


def test_a_kind_of_your_own_is_granted_and_its_loss_is_named(plane, tmp_path):
    kind = {"group": "example.com", "kind": "Sim", "pods": {"template": "spec.template"}}
    (tmp_path / "kinds.yaml").write_text(yaml.safe_dump([kind]))
    command = "connect", f"--hub={plane.admin_kubeconfig}"
    assert moorage_process(*command, env={"MOORAGE_KINDS": "kinds.yaml"}).status == 0
    assert status("moorage-hub.kubeconfig", "/apis/example.com/v1/sims") == 404
    assert "list sims.example.com" in moorage(*command).stderr
    eventually(lambda: status("moorage-hub.kubeconfig", "/apis/example.com/v1/sims") == 403)


def test_a_right_that_does_not_arrive_is_named_and_nothing_is_written(plane, tmp_path, monkeypatch):
    apply = Admin.apply  # The last object is the ClusterRoleBinding.
    monkeypatch.setattr(Admin, "apply", lambda self, objects: apply(self, objects[:-1]))
    ran = moorage("connect", f"--member=east={plane.admin_kubeconfig}")
    assert ran.status == 3
    assert "moorage-watcher may not list limitranges" in ran.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_member_that_is_down_or_refuses_holds_up_no_other(plane, tmp_path):
    down = plane.kubeconfig(server=f"https://127.0.0.1:{free_port()}")
    members = {
        "a": down,
        "b": plane.kubeconfig(plane.tokens["intern"]),
        "c": plane.admin_kubeconfig,
    }
    ran = moorage("connect", *(f"--member={name}={file}" for name, file in members.items()))
    assert ran.status == 3
    assert [line.split(":")[1] for line in ran.stderr.splitlines()] == [" Member a", " Member b"]
    assert [file.name for file in tmp_path.iterdir()] == ["moorage-watcher-c.kubeconfig"]


def test_a_hub_is_not_undone_while_a_job_needs_its_dispatcher_to_be_deleted(plane):
    command, held = ("connect", f"--hub={plane.admin_kubeconfig}"), job("held")
    held["metadata"] |= {"namespace": "shop", "finalizers": ["moorage/dispatcher"]}
    plane.create(held)
    moorage(*command)
    before, ran = ours(plane), moorage(*command, "--undo")
    plane.patch("Job", "held", {"metadata": {"finalizers": None}}, "shop")
    assert (ran.status, "shop/held" in ran.stderr, ours(plane)) == (2, True, before)


def test_a_file_of_yours_is_never_replaced_or_deleted(plane, tmp_path):
    (mine := tmp_path / "moorage-hub.kubeconfig").write_text("mine")
    command = "connect", f"--hub={plane.admin_kubeconfig}"
    ran = moorage(*command)
    assert (ran.status, ours(plane)) == (2, {})
    assert "moorage-hub.kubeconfig was not written by connect" in ran.stderr
    assert (moorage(*command, "--undo").status, mine.read_text()) == (0, "mine")


def test_a_bare_api_server_gives_a_lasting_token_or_none(tmp_path):
    with ControlPlane() as bare:
        command = "connect", f"--hub={bare.admin_kubeconfig}", f"--dir={tmp_path}"
        assert moorage(*command).status == 0
        written = (file := tmp_path / "moorage-hub.kubeconfig").read_text()
        assert status(file, "/apis/batch/v1/jobs") == 200
        assert (moorage(*command).status, file.read_text()) == (0, written)

        ran = moorage("connect", f"--karmada={bare.admin_kubeconfig}", f"--dir={tmp_path}")
        assert (ran.status, "is not Karmada's" in ran.stderr) == (2, True)

        bare.flags = ["--service-account-max-token-expiration=24h"]
        bare.restart_api_server()
        bare.delete("Secret", "moorage-hub-token", "moorage-hub")
        ran = moorage(*command)
        assert (ran.status, "would expire" in ran.stderr) == (3, True)
