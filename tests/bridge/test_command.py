import threading
import time

import pytest

from moorage.api.placement import PLUGINS
from moorage.kube.connection import Connection, KubeError
from moorage.workers.bridge.options import disabled_by
from moorage.workers.bridge.writing.throttle import Throttle
from tests.support.cli import moorage, moorage_process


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
    with pytest.raises(KubeError, match="stopping"):
        throttle.request("GET", "/version")
    connection.close()
