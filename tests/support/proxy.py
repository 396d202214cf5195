"""A TCP proxy on loopback that cuts, stalls or refuses connections on demand."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

from tests.support.server import HOST, free_port


class Proxy:
    """Stands before a loopback port. Use it in a `with`.

    It counts the `connections` that it accepted, the `cuts` that it made and the `bytes_to_client`.
    """

    def __init__(self, target_port):
        self._target = (HOST, target_port)
        self.port = free_port()
        self.connections = self.cuts = self.bytes_to_client = 0
        self._lock = threading.Lock()
        self._flowing = threading.Event()
        self._pairs = set()
        self._listener = None
        self._allowance = None  # the bytes that may reach the clients before a cut

    def __enter__(self):
        self.restore()
        return self

    def __exit__(self, *_error):
        self.refuse()
        self.cut()
        self._flowing.set()

    def reroute(self, url):
        """The same URL, through this proxy."""
        parts = urlsplit(url)
        return parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{self.port}").geturl()

    def cut(self):
        """End the connections that are open now. New ones are served."""
        with self._lock:
            pairs = list(self._pairs)
            self.cuts += bool(pairs)
        for pair in pairs:
            _shut(*pair)

    def cut_after(self, size):
        """Cut once, when `size` more bytes have gone to the clients."""
        with self._lock:
            self._allowance = size

    def stall(self):
        """Keep connections open, new ones too, but pass nothing on."""
        self._flowing.clear()

    def refuse(self):
        """Refuse new connections. Open ones go on."""
        if self._listener:
            _shut(self._listener)
            self._listener.close()
            self._listener = None

    def restore(self):
        """Undo `stall`, `refuse`, and a `cut_after` that is still to come."""
        with self._lock:
            self._allowance = None
        self._flowing.set()
        if not self._listener:
            self._listener = socket.create_server((HOST, self.port))
            threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def _accept(self, listener):
        with suppress(OSError):  # the listener was closed
            while True:
                client, _ = listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._pairs.add((client, server))
            answers = threading.Thread(target=self._pump, args=[server, client, True], daemon=True)
            answers.start()
            self._pump(client, server, False)
            answers.join()
            with self._lock:
                self._pairs.remove((client, server))

    def _pump(self, source, sink, to_client):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                self._flowing.wait()
                allowed = self._admit(len(data)) if to_client else len(data)
                sink.sendall(data[:allowed])
                if allowed < len(data):
                    self.cut()
            self._flowing.wait()
        _shut(source, sink)

    def _admit(self, size):
        with self._lock:
            if (left := self._allowance) is not None:
                self._allowance = left - size if left >= size else None
                size = min(size, left)
            self.bytes_to_client += size
        return size


def _shut(*sockets):
    for end in sockets:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
