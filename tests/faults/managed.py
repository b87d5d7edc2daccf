"""A Redis as a cloud runs it: one address, behind which the primary can move."""

import time

from tests.faults.sentinel import Replicated
from tests.support.proxy import Proxy


class Managed(Replicated):
    def __enter__(self):
        self.master = self._start_server()
        self.proxy = Proxy(self.master.port).__enter__()
        self.url = f"redis://127.0.0.1:{self.proxy.port}/0"
        return self

    def __exit__(self, *exception):
        self.proxy.__exit__()
        super().__exit__()

    def move_primary(self):
        """Open connections stay on the old primary, now a replica. Returns when that began."""
        for demoted in self._servers[:-1]:
            demoted.kill()
        old, new = self.master, self._start_replica()
        self._hand_over(new)
        with new.client() as promoted, old.client() as demoted:
            promoted.replicaof("no", "one")
            self.master, self.proxy.target = new, new.port
            demoted.replicaof("127.0.0.1", new.port)
            demoted.client_unpause()
        return time.time()
