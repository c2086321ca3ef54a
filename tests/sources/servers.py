"""A TCP server on loopback, which a test drives step by step."""

import socket

from support.faults import wait_until


class Server:
    """Its port is reserved from the start, and refuses connections until `listen`."""

    def __init__(self):
        self.port = 0
        self._listener = self._bound()
        self.port = self._listener.getsockname()[1]

    def _bound(self):
        listener = socket.socket()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.settimeout(30)
        listener.bind(("127.0.0.1", self.port))
        return listener

    def listen(self):
        self._listener.listen()

    def refuse(self):
        self._listener.close()
        self._listener = self._bound()

    def accept(self):
        self.listen()
        connection, _ = self._listener.accept()
        connection.settimeout(30)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def close(self):
        self._listener.close()


def logs(checkpoint):
    return sorted(checkpoint.glob("run-*/source.*"))


def wait_until_logged(checkpoint, ending):
    wait_until(lambda: any(path.read_bytes().endswith(ending) for path in logs(checkpoint)))
