"""A Redis as a cloud runs it: one address, behind which the primary can move."""

import time

from tests.support.proxy import Proxy
from tests.support.replicated import Replicated


class Managed(Replicated):
    def __enter__(self):
        super().__enter__()
        self.proxy = Proxy(self.master.port).__enter__()
        self.url = f"redis://127.0.0.1:{self.proxy.port}/0"
        return self

    def __exit__(self, *exception):
        self.proxy.__exit__()
        super().__exit__()

    def move_primary(self, cut_for=0):
        """Open connections stay on the old primary, now a replica. Returns when that began.

        For the last `cut_for` seconds the old primary takes writes that do not reach the new one.
        """
        self.await_link()
        self.cut_link()
        time.sleep(cut_for)
        return self.promote()

    def promote(self):
        self._tell(self.replica, "REPLICAOF", "NO", "ONE")
        self.mend_link()
        self.master, self.replica = self.replica, self.master
        self.proxy.target = self.master.port
        self._tell(self.replica, "REPLICAOF", "127.0.0.1", self.master.port)
        return time.time()
