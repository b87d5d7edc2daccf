"""A real Redis under a real Sentinel, on loopback."""

import signal
import subprocess
import time

import redis

from tests.support.redis_server import RedisServer
from tests.support.replicated import Replicated
from tests.support.servers import eventually, free_port, program

MASTER = "main"
_NEVER_MS = 3_600_000


def freeze(server):
    """As when its machine is lost: connections stay open and say nothing."""
    server.process.send_signal(signal.SIGSTOP)


class Sentinel(Replicated):
    """Fails over only when asked to, so that a test can also restart the master."""

    def __init__(self, folder, *options, password=None):
        super().__init__(folder, *options, password=password)
        self.port = free_port()
        login = f":{password}@" if password else ""
        self._url = f"sentinel://{login}127.0.0.1:{self.port}/0?master={MASTER}"
        self._url += f"&sentinel_password={password}" if password else ""

    def __enter__(self):
        super().__enter__()
        self.url = self._url
        lines = [
            "bind 127.0.0.1",
            f"port {self.port}",
            f'dir "{self._folder}"',
            "logfile sentinel.log",
            f"sentinel monitor {MASTER} 127.0.0.1 {self.master.port} 1",
            f"sentinel down-after-milliseconds {MASTER} {_NEVER_MS}",
            f"sentinel failover-timeout {MASTER} 5000",
        ]
        if self._password:
            lines.append(f"requirepass {self._password}")
            lines.append(f"sentinel auth-pass {MASTER} {self._password}")
        config = self._folder / "sentinel.conf"
        config.write_text("\n".join(lines) + "\n")
        self._process = subprocess.Popen([program("redis-server"), config, "--sentinel"])
        eventually(self._master_port)
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()
        super().__exit__()

    def fail_over(self, end_master=RedisServer.kill, cut_for=0):
        """End the master, wait until the replica is promoted, and return when the master ended.

        For the last `cut_for` seconds the master takes writes that do not reach the replica.
        """
        self.await_link()
        self._ask("RESET", MASTER)  # It would otherwise look for replicas only every ten seconds.
        eventually(lambda: any(b"ok" in fields for fields in self._ask("REPLICAS", MASTER)))
        self.cut_link()
        time.sleep(cut_for)
        end_master(self.master)
        ended = time.time()
        self._ask("SET", MASTER, "down-after-milliseconds", 1000)
        eventually(lambda: self._master_port() == self.replica.port)
        self._ask("SET", MASTER, "down-after-milliseconds", _NEVER_MS)
        self.mend_link()
        self.master = self.replica
        self.start_replica()
        return ended

    def _ask(self, *words):
        link = {"password": self._password, "protocol": 2, "retry": None}
        with redis.Redis("127.0.0.1", self.port, **link) as client:
            return client.execute_command("SENTINEL", *words)

    def _master_port(self):
        """As clients see it. GET-MASTER-ADDR-BY-NAME tells of a failover before it is complete."""
        try:
            fields = self._ask("MASTER", MASTER)
            return int(fields[fields.index(b"port") + 1])
        except redis.ConnectionError:
            return None
