"""Against gcp-storage-emulator, as far as it goes: a reading of the API that is not our own."""

import random
import sys

import pytest

from nbfileops.core import engine
from nbfileops.stores.cloud.gcs import upload
from nbfileops.stores.contract import Removed
from tests.rigs.base import Process, free_port
from tests.stores.cloud.clouds import client_at, failure


@pytest.fixture
def client(tmp_path):
    port = free_port()
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host", "127.0.0.1"]
    command += ["--port", port, "--in-memory", "--default-bucket", "bucket"]
    server = Process(command, port, tmp_path / "log", cwd=tmp_path).start()
    yield client_at("gs://bucket/", endpoint_url=f"http://127.0.0.1:{port}", anon=True)
    server.stop()


def test_files_are_written_listed_read_copied_and_removed(client, monkeypatch):
    monkeypatch.setattr(upload, "CHUNK", 256 << 10)
    large = random.Random(0).randbytes(600_000)
    client.write("d/a b+c", b"small", metadata={"k": "v"})
    client.write("large", large)
    listed = client.list(recursive=True)
    assert {path: entry.size for path, entry in listed.items()} == {"d/a b+c": 5, "large": 600_000}
    assert set(client.list()) == {"d/", "large"}
    assert client.stat("d/a b+c").metadata == {"k": "v"}
    assert client.read("large", expected=listed["large"]) == large
    assert client.read("large", start=9, length=9) == large[9:18]
    client.relocate("large", "moved", listed["large"])
    assert client.read("moved") == large
    assert failure(client.read, "large").code == "source_not_found"
    for number in range(8):
        client.write(f"f{number}", b"x")
    entries = [*client.list(recursive=True).values()]
    assert engine.run(client.store.remove_many(entries)) == [Removed()] * 10
    assert client.list(recursive=True) == {}
