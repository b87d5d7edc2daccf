import threading
import time
from contextlib import suppress

import pytest
import urllib3

from moorage.api.policies.placement import PLUGINS
from moorage.kube.connection import Connection, KubeError
from moorage.workers.bridge.options import disabled_by
from moorage.workers.leading.throttle import Throttle
from tests.support.cli import moorage, moorage_process
from tests.support.proxy import Proxy
from tests.support.servers import eventually, free_port
from tests.support.stack import MOORAGE


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--karmada-lease=scheduler",), "is not NAMESPACE/NAME"),
        (("--kube-api-qps=0",), "KUBE_API_QPS"),
        (("--plugins=*,-Taints",), "'-Taints' is not one of APIEnablement"),
        (("--plugins=-TaintToleration",), "turns every plugin off"),
        (("--duration=5",), "add --shadow"),
        (("--shadow", "--move-stuck-after=60"), "--shadow moves nothing"),
    ],
)
def test_bad_usage_is_refused_at_once(tmp_path, flags, complaint):
    ran = moorage("bridge", f"--karmada={tmp_path}/none", *flags)
    assert ran.status == 2
    assert complaint in ran.stderr


def test_plugins_are_named_as_for_karmada_scheduler():
    assert disabled_by("*") == set()
    assert (
        disabled_by("*,-ClusterLocality")
        == disabled_by("-ClusterLocality,*")
        == {"ClusterLocality"}
    )
    assert disabled_by("ClusterAffinity") == set(PLUGINS) - {"ClusterAffinity"}


def test_a_missing_kubeconfig_is_bad_input_and_not_waited_for(tmp_path):
    ran = moorage_process("bridge", f"--karmada={tmp_path}/none")
    assert ran.status == 2
    assert "No such file" in ran.stderr


def test_requests_keep_to_the_rate_and_end_with_the_bridge(karmada):
    connection, stop = Connection(str(karmada.admin_kubeconfig)), threading.Event()
    throttle = Throttle(connection, 10, stop)
    started = time.monotonic()
    for _ in range(21):
        throttle.request("GET", "/version")
    assert time.monotonic() - started >= 0.99  # the first second's worth is free
    stop.set()
    with pytest.raises(KubeError, match="no longer leads"):
        throttle.request("GET", "/version")
    connection.close()


@pytest.mark.parametrize("role", ["bridge", "watch"])
def test_a_role_is_ready_only_while_it_reaches_an_api_server(karmada, stack, role):
    def answers(status):
        with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager(retries=False) as http:
            return http.request("GET", f"http://127.0.0.1:{port}/readyz").status == status

    port = free_port()
    with Proxy(karmada.port) as proxy:
        source = karmada.kubeconfig(server=proxy.url)
        flag = f"--karmada={source}" if role == "bridge" else f"--member=a={source}"
        stack.spawn(*MOORAGE, role, flag, env={"MOORAGE_MONITOR_PORT": str(port)})
        eventually(lambda: answers(200))
    eventually(lambda: answers(503))
