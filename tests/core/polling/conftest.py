import socket

import pytest

import nbfileops


@pytest.fixture(autouse=True)
def no_watch_left():
    yield
    for job in nbfileops.jobs():
        if job.kind == "watch":
            job.stop()


@pytest.fixture
def checkpoint(tmp_path):
    return str(tmp_path / "orders.ckpt")


@pytest.fixture
def silent_port():
    """A server that accepts and never answers."""
    with socket.create_server(("127.0.0.1", 0), backlog=64) as server:
        yield server.getsockname()[1]
