"""A real Redis with a replica, on loopback."""

from tests.support.redis_server import RedisServer
from tests.support.servers import eventually


class Replicated:
    """A master, and the replicas that take over from it in turn."""

    def __init__(self, folder, *options, password=None):
        self._folder = folder
        self._password = password
        secured = ("--requirepass", password, "--masterauth", password) if password else ()
        self._options = (*options, *secured, "--repl-diskless-sync-delay", "0")
        self._servers = []

    def __enter__(self):
        self.master = self._start_server()
        self.url = self.master.url
        self.start_replica()
        return self

    def __exit__(self, *exception):
        for server in self._servers:
            server.kill()

    def start_replica(self):
        self.replica = self._start_server()
        self._tell(self.replica, "REPLICAOF", "127.0.0.1", self.master.port)
        self.await_link()

    def await_link(self):
        """Until the master sends its writes to the replica."""

        def is_online():
            listed = self._tell(self.master, "INFO", "replication")
            replicas = (listed[f"slave{n}"] for n in range(listed["connected_slaves"]))
            online = [replica["port"] for replica in replicas if replica["state"] == "online"]
            link = self._tell(self.replica, "INFO", "replication").get("master_link_status")
            return self.replica.port in online and link == "up"

        eventually(is_online)

    def cut_link(self):
        """The replica stays up, and gets no more writes."""
        self._tell(self.replica, "CONFIG", "SET", "masterauth", "wrong")
        self._tell(self.replica, "CLIENT", "KILL", "TYPE", "master")

    def mend_link(self):
        self._tell(self.replica, "CONFIG", "SET", "masterauth", self._password or "")

    def _start_server(self):
        folder = self._folder / f"redis-{len(self._servers)}"
        self._servers.append(RedisServer(folder, *self._options))
        return self._servers[-1].start()

    def _tell(self, server, *words):
        with server.client(password=self._password) as client:
            return client.execute_command(*words)
