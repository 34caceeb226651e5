"""A TCP proxy on loopback that can fall silent while TCP itself stays healthy."""

import socket
import threading
import time
from contextlib import suppress

from tests.stack.servers import HOST, free_port

_BLOCK = 65536


class Proxy:
    def __init__(self, target: int, pause: float = 0) -> None:
        """`pause` is the seconds between two blocks from the server, as on a slow link."""
        self.port = free_port()
        self._target, self._pause = target, pause
        self._listener = socket.create_server((HOST, self.port))
        self._sockets: list[socket.socket] = []
        self._frozen: set[socket.socket] = set()
        self._freezing = False
        self.held = threading.Event()
        """Set once any bytes have been held back."""
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _end(self._listener)
        self.cut()

    def freeze(self, *, new_ones: bool = False) -> None:
        """The connections that there are carry no more bytes, and no close."""
        self._freezing = new_ones
        self._frozen.update(self._sockets)

    def cut(self) -> None:
        while self._sockets:
            _end(self._sockets.pop())

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection((HOST, self._target))
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._sockets += [client, server]
                if self._freezing:
                    self.freeze(new_ones=True)
                for way in ((client, server, 0), (server, client, self._pause)):
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, pause):
        with suppress(OSError):
            while (data := source.recv(_BLOCK)) and source not in self._frozen:
                sink.sendall(data)
                time.sleep(pause)
        if source in self._frozen:
            self.held.set()
        else:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)


def _end(one):
    with suppress(OSError):
        one.shutdown(socket.SHUT_RDWR)
    one.close()
