"""Writes the stored state of the current format: `python -m tests.storage.make_state`.

Run it once for a new format. The files of released formats are never made again.
"""

import json
import tempfile
from pathlib import Path

from moorage.store.connection import FORMAT
from tests.support.fleets import add_member, summarised
from tests.support.manifests import DYNAMIC, binding, cluster, deployment
from tests.support.redis_server import RedisServer
from tests.support.stack import Stack, kill


def fill(stack):
    (worker,) = stack.start_workers(concurrency=1)
    quota = {"kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "shop"}}
    add_member(stack, "a", cpu=3, nodes=2, extra=[quota | {"spec": {"hard": {"cpu": 5}}}])
    stack.store.redis.xadd(stack.store.key("events"), {"event": "cut short"})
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


def dump(stack):
    """Bytes become text through Latin-1, which takes any byte."""
    redis = stack.store.redis
    commands = {
        b"hash": lambda key: [["HSET", *pair] for pair in redis.hgetall(key).items()],
        b"set": lambda key: [["SADD", *sorted(redis.smembers(key))]],
        b"zset": lambda key: [["ZADD", s, m] for m, s in redis.zrange(key, 0, -1, withscores=True)],
        b"stream": lambda key: [["XADD", i, *sum(f.items(), ())] for i, f in redis.xrange(key)],
    }
    for name in sorted(stack.keys() - {"workers", "pools", "candidates", "leader:scheduler"}):
        if not name.startswith("celery:"):
            for verb, *values in commands[redis.type(key := stack.store.key(name))](key):
                yield [
                    verb,
                    name,
                    *(v.decode("latin-1") if type(v) is bytes else v for v in values),
                ]


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(Path(folder)) as server,
        Stack(server.url, Path(folder)) as running,
    ):
        fill(running)
        lines = ",\n".join(map(json.dumps, dump(running)))
    Path(__file__).with_name(f"format-{FORMAT}.json").write_text(f"[\n{lines}\n]\n")
