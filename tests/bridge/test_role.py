from tests.support.cli import moorage
from tests.support.karmada import barrier, cluster
from tests.support.servers import eventually
from tests.support.stack import kill


def test_status_says_whether_the_bridge_is_alive_and_writing(karmada, stack):
    def status(*options):
        return moorage("status", *options, env=stack.env)

    karmada.add(cluster())
    bridge = karmada.start_bridge(stack)
    barrier(karmada)
    eventually(lambda: "bridge/default-scheduler is writing" in status().stdout)
    assert status("--check").status == 0

    kill(bridge)
    eventually(lambda: status("--check").status == 1, interval=0.5)
    assert "bridge/default-scheduler has not been heard from" in status().stdout
    assert status("--forget", "bridge/default-scheduler", "--check").status == 0
    assert status("--forget", "bridge/default-scheduler").status == 2
