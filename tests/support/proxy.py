"""A TCP proxy on loopback that can go silent, as a lost network does."""

import select
import socket
import threading
from contextlib import suppress


class Proxy:
    """Forwards `port` to another loopback port."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"https://127.0.0.1:{self.port}"
        self._peers = {}
        self._lost = []
        self._silent = False
        self._closed = False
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
            self._lost += self._peers
            self._peers.clear()

    def resume(self):
        """Serve new connections again."""
        self._silent = False

    def _run(self):
        while not self._closed:
            with self._lock:
                sockets = [self._listener, *self._peers]
            ready, _, _ = select.select(sockets, [], [], 0.05)
            with self._lock:
                for sock in ready:
                    if sock is self._listener:
                        self._accept()
                    elif sock in self._peers:
                        self._forward(sock)

    def _accept(self):
        client, _ = self._listener.accept()
        if self._silent:
            self._lost.append(client)
            return
        try:
            server = socket.create_connection(self._target)
        except OSError:
            client.close()
        else:
            self._peers |= {client: server, server: client}

    def _forward(self, sock):
        peer = self._peers[sock]
        with suppress(OSError):
            if data := sock.recv(65536):
                peer.sendall(data)
                return
        for end in (sock, peer):
            del self._peers[end]
            end.close()
