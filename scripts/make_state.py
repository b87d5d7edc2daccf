"""Writes the stored state of the current format: `python -m scripts.make_state`.

Run it once for a new format. The files of released formats are never made again.
"""

import json
import tempfile
import time
from pathlib import Path

from moorage.store.connection import FORMAT
from moorage.store.operating.controls import Cordon, set_cordon
from tests.support.fleets import add_member, budget, summarised, urgent
from tests.support.manifests import DYNAMIC, binding, cluster, deployment
from tests.support.operating import TROUBLED_MOORAGE
from tests.support.overrides import CPU, override, patch
from tests.support.redis_server import RedisServer
from tests.support.stack import Stack, kill


def fill(stack):
    (worker,) = stack.start_workers(concurrency=1)
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "shop"}}
    add_member(stack, "a", cpu=3, nodes=2, extra=[quota | {"spec": {"hard": {"cpu": 5}}}])
    stack.store.redis.xadd(stack.store.key("events"), {"event": '{"type":"ODD"}'})
    apart = {"workloadAffinityGroups": {"antiAffinityGroup": "g"}}
    in_eu = DYNAMIC | {"clusterAffinity": {"labelSelector": {"matchLabels": {"region": "eu"}}}}
    web = binding("web", replicas=7, **apart)
    web["metadata"] |= {"uid": "u1", "generation": 3}
    stack.decide(cluster("a"), summarised("b", cpu=2), (web, deployment("web", replicas=7)))
    stack.decide(
        binding("waiting", replicas=5),
        binding("apart", **apart),
        binding("eu", placement=in_eu),
        binding("paused", suspension={"scheduling": True}),
    )
    kill(worker)
    stack.client.publish(binding("unread", placement={}, cpu=100))


def operate(stack):
    """What operators and teams leave behind, and a wave that never ended."""
    (worker,) = stack.start_workers(concurrency=2, command=TROUBLED_MOORAGE)
    for name in ("a", "b", "slow"):
        add_member(stack, name, cpu=8)

    def on(name):
        return DYNAMIC | {"clusterAffinity": {"clusterNames": [name]}}

    stack.decide(budget(cpu=6), override(patch(CPU, "2")), binding("done", placement=on("a")))
    stack.client.wait(stack.client.finish("shop/done"))
    for replicas in (1, 2):
        stack.decide((binding("web", replicas=replicas, placement=on("a")), deployment()))
    stack.decide(binding("costly", cpu=3, placement=on("a")))
    spot = {"annotations": {"moorage/preemptible": "true"}, "placement": on("b")}
    stack.decide(binding("spot", "lab", cpu=8, **spot))
    stack.decide(urgent("boss", 9, namespace="lab", cpu=8, placement=on("b")))
    set_cordon(stack.store, "a", Cordon.CORDONED)
    for labels in ({}, {"edited": "yes"}):
        stack.client.publish(binding("edited", "lab", 3, labels=labels, placement=on("slow")))
        time.sleep(1)
    kill(worker)
    # As `pause` would, but that also tidies the wave away.
    stack.store.redis.hset(stack.store.key("state"), "paused", time.time())


def dump(stack):
    """Bytes become text through Latin-1, which takes any byte."""
    redis = stack.store.redis
    commands = {
        b"hash": lambda key: [["HSET", *pair] for pair in redis.hgetall(key).items()],
        b"string": lambda key: [["SET", redis.get(key)]],
        b"list": lambda key: [["RPUSH", *redis.lrange(key, 0, -1)]],
        b"set": lambda key: [["SADD", *sorted(redis.smembers(key))]],
        b"zset": lambda key: [["ZADD", s, m] for m, s in redis.zrange(key, 0, -1, withscores=True)],
        b"stream": lambda key: [["XADD", i, *sum(f.items(), ())] for i, f in redis.xrange(key)],
    }
    for name in sorted(stack.keys() - {"workers", "pools", "candidates"}):
        if not name.startswith(("celery:", "leader:")):
            for verb, *values in commands[redis.type(key := stack.store.key(name))](key):
                yield [
                    verb,
                    name,
                    *(v.decode("latin-1") if type(v) is bytes else v for v in values),
                ]


if __name__ == "__main__":
    for make, suffix in ((fill, ""), (operate, "-operated")):
        with (
            tempfile.TemporaryDirectory() as folder,
            RedisServer(Path(folder)) as server,
            Stack(server.url, Path(folder), deadline_seconds=60) as running,
        ):
            make(running)
            lines = ",\n".join(map(json.dumps, dump(running)))
        file = Path(__file__).parents[1] / "tests" / "storage" / f"format-{FORMAT}{suffix}.json"
        file.write_text(f"[\n{lines}\n]\n")
