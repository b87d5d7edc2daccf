"""A real Redis under a real Sentinel, on loopback."""

import signal
import subprocess
import time

import redis

from tests.support.redis_server import RedisServer
from tests.support.servers import eventually, free_port, program

MASTER = "main"
_NEVER_MS = 3_600_000


def freeze(server):
    """As when its machine is lost: connections stay open and say nothing."""
    server.process.send_signal(signal.SIGSTOP)


class Replicated:
    """A master, and the replicas that take over from it in turn."""

    def __init__(self, folder, *options, password=None):
        self._folder = folder
        self._password = password
        secured = ("--requirepass", password, "--masterauth", password) if password else ()
        self._options = (*options, *secured, "--repl-diskless-sync-delay", "0")
        self._servers = []

    def __exit__(self, *exception):
        for server in self._servers:
            server.kill()

    def _start_server(self):
        folder = self._folder / f"redis-{len(self._servers)}"
        self._servers.append(RedisServer(folder, *self._options))
        return self._servers[-1].start()

    def _start_replica(self):
        replica = self._start_server()
        with replica.client(password=self._password) as client:
            client.replicaof("127.0.0.1", self.master.port)
        eventually(lambda: self._replication(replica).get("master_link_status") == "up")
        return replica

    def _hand_over(self, replica):
        """Pause the master's writes, so that the replica has all that was acknowledged."""
        with self.master.client(password=self._password) as client:
            client.client_pause(60_000, all=False)
        offset = self._replication(self.master)["master_repl_offset"]
        eventually(lambda: self._replication(replica)["master_repl_offset"] >= offset)

    def _replication(self, server):
        with server.client(password=self._password) as client:
            return client.info("replication")


class Sentinel(Replicated):
    """Fails over only when asked to, so that a test can also restart the master."""

    def __init__(self, folder, *options, password=None):
        super().__init__(folder, *options, password=password)
        self.port = free_port()
        login = f":{password}@" if password else ""
        self.url = f"sentinel://{login}127.0.0.1:{self.port}/0?master={MASTER}"
        self.url += f"&sentinel_password={password}" if password else ""

    def __enter__(self):
        self.master = self._start_server()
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

    def fail_over(self, end_master=RedisServer.kill):
        """End the master, wait until a replica is promoted, and return when the master ended."""
        replica = self._start_replica()
        self._ask("RESET", MASTER)  # It would otherwise look for replicas only every ten seconds.
        eventually(lambda: any(b"ok" in fields for fields in self._ask("REPLICAS", MASTER)))
        self._hand_over(replica)
        end_master(self.master)
        ended = time.time()
        self._ask("SET", MASTER, "down-after-milliseconds", 1000)
        eventually(lambda: self._master_port() == replica.port)
        self._ask("SET", MASTER, "down-after-milliseconds", _NEVER_MS)
        self.master = replica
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
