"""Servers that are scripted byte by byte, and a proxy that tunnels."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


class Peer:
    """The server's end of one connection."""

    def __init__(self, plug):
        self.plug, self.file = plug, plug.makefile("rb")
        self.send = plug.sendall

    def head(self):
        """The next request's lines; none once the client has hung up."""
        lines = []
        while line := self.file.readline().rstrip(b"\r\n"):
            lines.append(line.decode())
        return lines


@contextmanager
def serving(script, tls=None):
    """Runs `script(peer)` for each connection, and gives the URL."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError):
                plug = tls.wrap_socket(self.request, server_side=True) if tls else self.request
                peer = Peer(plug)
                with plug, peer.file:
                    script(peer)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 128

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def tunnel(heads):
    """A script for a proxy to this machine, which notes each CONNECT in `heads`."""

    def script(peer):
        heads.append(peer.head())
        port = int(heads[-1][0].split()[1].rpartition(":")[2])
        with socket.create_connection(("127.0.0.1", port)) as far:
            peer.send(b"HTTP/1.0 200 Connection established\r\n\r\n")
            other = {peer.plug: far, far: peer.plug}
            while True:
                for end in select.select(list(other), [], [])[0]:
                    if not (data := end.recv(1 << 16)):
                        return
                    other[end].sendall(data)

    return script
