"""A TCP proxy on loopback that can lag, lose its connections or lead elsewhere, as networks do."""

import selectors
import socket
import threading
import time
from collections import deque
from contextlib import suppress


class Proxy:
    """Forwards `port` to the loopback port `target`, each way after `delay` seconds.

    Open connections stay where they are when `target` changes, as they do behind a moved address.
    """

    def __init__(self, target, delay=0):
        self.target = target
        self.delay = delay
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._peers = {}
        self._servers = set()
        self._lost = []
        self._on_the_way = deque()
        self._silent = self._deaf = self._closed = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
        for sock in [self._listener, *self._peers, *self._lost]:
            sock.close()

    def silence(self):
        """Open connections never carry another byte, and are not closed. Nor are new ones."""
        with self._lock:
            self._silent = True
            self._forget()

    def drop_replies(self):
        """Requests still reach the server, and no reply comes back."""
        self._deaf = True

    def resume(self):
        """Serve new connections again."""
        with self._lock:
            if self._deaf:
                self._forget()  # They have lost bytes, which TCP would never skip.
            self._silent = self._deaf = False

    def _forget(self):
        self._lost += self._peers
        self._peers.clear()
        self._servers.clear()

    def _run(self):
        while not self._closed:
            with self._lock:
                sockets = [self._listener, *self._peers]
            wait = self._on_the_way[0][0] - time.monotonic() if self._on_the_way else 0.05
            # Lost connections pile up in a long run, past the descriptors that `select` takes.
            with selectors.PollSelector() as selector:
                for sock in sockets:
                    selector.register(sock, selectors.EVENT_READ)
                ready = [key.fileobj for key, _ in selector.select(wait)]
            with self._lock:
                for sock in ready:
                    if sock is self._listener:
                        self._accept()
                    elif sock in self._peers:
                        self._receive(sock)
                while self._on_the_way and self._on_the_way[0][0] <= time.monotonic():
                    self._deliver(*self._on_the_way.popleft()[1:])

    def _accept(self):
        client, _ = self._listener.accept()
        if self._silent:
            self._lost.append(client)
            return
        try:
            server = socket.create_connection(("127.0.0.1", self.target))
        except OSError:
            client.close()
            return
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peers |= {client: server, server: client}
        self._servers.add(server)

    def _receive(self, sock):
        data = b""
        with suppress(OSError):
            data = sock.recv(2**20)
        if not (data and self._deaf and sock in self._servers):
            self._on_the_way.append((time.monotonic() + self.delay, sock, data))

    def _deliver(self, sock, data):
        if (peer := self._peers.get(sock)) is None:
            return
        with suppress(OSError):
            if data:
                peer.sendall(data)
                return
        for end in (sock, peer):
            del self._peers[end]
            self._servers.discard(end)
            end.close()
