import random

import pytest

from moorage.estimate.report.fact_writer import FactWriter
from tests.support import claims
from tests.support.claims import HOST, ZONE, gpu, is_model, wanting
from tests.support.rooms import node, parse_objects, pod, quota


def random_object(rng):
    pick = rng.choice
    host, name, of = pick("abc"), pick(["data-db-0", "data-db-1", "files"]), pick(["fast", "local"])
    request = pick([wanting(), wanting(2), wanting(None), wanting(1, is_model("l4"))])
    parsed = [
        node(host, labels={ZONE: pick("xy")}),
        quota({"requests.storage": "90Gi", "gpu.deviceclass.resource.k8s.io/devices": 9}),
        pod(
            pick(["p", "q", "data-db"]),
            pick(["", host, host]),
            volumes=pick([[], [claims.mount(name)], [claims.own_volume("0", of=None)]]),
            resourceClaims=pick([[], [claims.own_devices("t")], [claims.shared_devices("c")]]),
        ),
    ]
    plain = [
        claims.storage_class(of, pick([claims.DISK, "kubernetes.io/no-provisioner"]), pick([0, 1])),
        claims.csi_node(host, pick([None, 1, 2])),
        claims.metering_driver(),
        claims.capacity(host, pick([{HOST: host}, {ZONE: "x"}]), pick(["9Gi", "50Gi"])),
        claims.local_disk(name, host, pick(["10Gi", "20Gi"]), of),
        *claims.bound(name, of=of, mode=pick(["ReadWriteOnce", "ReadWriteOncePod"])),
        claims.volume_claim(name, of=of),
        claims.device_class(),
        claims.resource_slice(host, [gpu(pick(["a100", "l4"]), pick([0, 1])) for _ in range(3)]),
        claims.device_template(pick("tu"), request, same=pick([None, "numa"])),
        claims.device_claim("c", pick([None, host])),
    ]
    return pick(parsed + parse_objects(plain))


@pytest.mark.parametrize("seed", range(8))
def test_any_history_gives_the_facts_of_a_fresh_list(seed):
    rng, objects, writer, mirror = random.Random(seed), {}, FactWriter(), {}
    for _ in range(50):
        for obj in [random_object(rng) for _ in range(rng.randint(1, 5))]:
            if rng.random() < 0.2:
                writer.remove(obj)
                objects.pop((type(obj), obj.metadata.name), None)
            else:
                writer.put(obj)
                objects[type(obj), obj.metadata.name] = obj
        mirror = {key: fact for key, fact in (mirror | writer.changes()).items() if fact}
        fresh = FactWriter()
        for obj in rng.sample(list(objects.values()), len(objects)):
            fresh.put(obj)
        assert mirror == fresh.facts()


def test_an_allocation_changes_only_its_node():
    writer, names = FactWriter(), [f"n{index}" for index in range(20)]
    slices = [claims.resource_slice(name, [gpu(), gpu()]) for name in names]
    for obj in (*map(node, names), *parse_objects([claims.device_class(), *slices])):
        writer.put(obj)
    writer.changes()
    claim = claims.device_claim("made", "n7")
    claim["metadata"]["ownerReferences"] = [{"kind": "Pod", "name": "p", "controller": True}]
    writer.put(*parse_objects([claim]))
    assert writer.changes().keys() == {"load/n7"}
