"""A watcher on the largest cluster that Kubernetes supports.

A real API server takes too long to fill, so a stand-in serves the lists, and no change follows.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlsplit

import orjson
import psutil

from benchmarks import worlds
from benchmarks.figures import Figure, Options
from benchmarks.rig import MIB, empty_stack
from moorage.api.base import Json
from moorage.api.member import KINDS
from tests.support.live import start_watcher
from tests.support.servers import eventually

NODES, PODS = 5000, 150_000

_OBJECTS: dict[str, tuple[int, Callable[[int], Json]]] = {
    "Node": (NODES, worlds.node),
    "Pod": (PODS, lambda number: worlds.pod(number, number % NODES, 500, 512)),
}


class _Lists(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query, body = dict(parse_qsl(url.query)), b""
        if "watch" in query:
            time.sleep(float(query["timeoutSeconds"]))
        else:
            body = orjson.dumps(_page(url.path, query, self.server.shrunk_by))
        with suppress(ConnectionError):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def _page(path: str, query: dict[str, str], shrunk_by: int) -> Json:
    name = next((name for name, kind in KINDS.items() if kind.path == path), None)
    if name is None:
        return {"groups": [], "gitVersion": "v1.34.0"}  # Discovery: it serves no other API.
    count, make = _OBJECTS.get(name, (0, worlds.node))
    count //= shrunk_by
    first = int(query.get("continue", 0))
    end = min(first + int(query["limit"]), count)
    items = [make(number) for number in range(first, end)]
    for number, item in enumerate(items, first):
        item["metadata"] |= {"uid": f"{number:036}", "resourceVersion": "1"}
    metadata = {"resourceVersion": "1", "continue": str(end) if end < count else ""}
    version = KINDS[name].api_version
    return {"apiVersion": version, "kind": f"{name}List", "metadata": metadata, "items": items}


def large_member(options: Options) -> Iterator[Figure]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _Lists) as server, TemporaryDirectory() as folder:
        server.shrunk_by = options.size(1, 1000)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kubeconfig = Path(folder, "kubeconfig")
        kubeconfig.write_bytes(orjson.dumps(_kubeconfig(server.server_port)))
        seconds, sizes = zip(*(_first_report(kubeconfig) for _ in range(options.runs)), strict=True)
        server.shutdown()
    yield Figure(f"A watcher's first report of {NODES:,} nodes and {PODS:,} pods", "s", seconds)
    yield Figure("Its memory", "MiB", sizes)


def _kubeconfig(port: int) -> Json:
    return {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
        "users": [{"name": "u", "user": {"token": "unchecked"}}],
    }


def _first_report(kubeconfig: Path) -> tuple[float, float]:
    with empty_stack() as stack:
        start, sizes = time.perf_counter(), []
        watcher = psutil.Process(start_watcher(stack, large=kubeconfig).pid)

        def has_reported() -> bool:
            sizes.append(watcher.memory_info().rss / MIB)
            return bool(stack.store.redis.hexists(stack.store.key("member", "large"), "source"))

        eventually(has_reported, 300, interval=0.05)
        return time.perf_counter() - start, max(sizes)
