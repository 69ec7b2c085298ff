import socket

import pytest

from nbfileops.core import engine
from nbfileops.stores.registry import close_stores


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """These tests pick endpoints and logins. A wrong pick must fail here, not reach a cloud."""
    strayed = []

    def guarded(call, host_of):
        def guard(*arguments, **keywords):
            host = host_of(*arguments)
            if host not in ("localhost", "::1") and not str(host).startswith("127.0.0."):
                strayed.append(host)
                raise OSError(f"{host} is not a test's server")
            return call(*arguments, **keywords)

        return guard

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda host, *_: host))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda _, a: a[0]))
    yield
    engine.run(close_stores())  # A later stub may get the same port.
    assert not strayed, strayed
