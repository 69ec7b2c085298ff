"""What Azurite cannot show: Data Lake folders, block copies, and copies that stay pending."""

import itertools
import threading

import pytest

import nbfileops
from nbfileops.base import tasks
from nbfileops.core import engine
from nbfileops.stores.cloud.azure import copying
from nbfileops.stores.contract import Removed
from tests.rigs.azure import KEY
from tests.rigs.azure_stub import ACCOUNT, CONTAINER, AzureStub, refused
from tests.stores.cloud.clouds import client_at, failure

URL = f"abfss://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net/"
APPEND = {"x-ms-blob-type": "AppendBlob"}


@pytest.fixture
def stub():
    with AzureStub() as started:
        yield started


@pytest.fixture
def lake(stub):
    stub.hierarchical = True
    for name in ("d/x", "d/sub/y", "d-1", "file"):
        stub.put(name, name.encode())
    stub.put("d/empty", is_directory=True)
    return stub


@pytest.fixture
def client(stub):
    return client_at(URL, account_key=KEY, endpoint_url=stub.endpoint)


def copy(client, source, target, overwrite=False):
    entry = client.stat(source)
    return client.store.copy_from(client.store, entry, target, overwrite=overwrite)


@pytest.mark.parametrize("page_size", [1, 5000])
def test_directories_are_folders_and_never_files(lake, client, page_size):
    lake.page_size = page_size
    assert set(client.list()) == {"d/", "d-1", "file"}
    below = client.list("d/", recursive=True)
    assert {path: (entry.type, entry.virtual) for path, entry in below.items()} == {
        "d/x": ("file", False),
        "d/sub/": ("folder", False),
        "d/sub/y": ("file", False),
        "d/empty/": ("folder", False),
    }
    assert set(client.list(prefix="d/empty/", recursive=True)) == {"d/empty/"}
    assert [client.stat(path).virtual for path in ("d/", "d/empty/")] == [False, False]
    assert [client.stat(path) for path in ("d", "file/", "file/x", "file/x/", "no/")] == [None] * 5
    assert failure(client.read, "d/empty").code == "source_not_found"
    assert failure(client.remove, "d/empty").code == "source_not_found"


def test_browsing_a_lake(lake, client):
    lake.page_size = 2
    found = nbfileops.browse(URL, recursive=True, limit=2)
    assert list(found["relative_path"]) == ["d-1", "d/sub/y"]  # Not the order of the pages.
    assert list(nbfileops.browse(f"{URL}d")["name"]) == ["empty", "sub", "x"]
    assert nbfileops.browse(f"{URL}d/empty/").empty
    assert failure(nbfileops.browse, f"{URL}d/no/").code == "folder_not_found"


def test_a_lakes_files_are_not_taken_to_appear_whole(lake, client):
    assert client.store.abilities.whole_files
    client.list("d/empty/")
    assert not client.store.abilities.whole_files


@pytest.mark.parametrize("soft_delete", [False, True])
def test_directories_are_made_and_removed(lake, client, soft_delete):
    lake.soft_delete = soft_delete
    for _ in range(2):
        client.make_folder("new/deep/")
    assert lake.blobs["new/deep"].is_directory
    for path in ("file/", "file/sub/"):
        assert failure(client.make_folder, path).code == "not_a_folder"
    assert failure(client.write, "file/x", b"").code == "not_a_folder"
    assert failure(client.remove_folder, "new/").code == "folder_not_empty"
    for path in ("new/deep/", "new/", "new/", "file/"):
        client.remove_folder(path)
    assert set(lake.blobs) == {"d", "d/x", "d/sub", "d/sub/y", "d/empty", "d-1", "file"}
    assert client.remove("file") == Removed(kept_version=soft_delete)


def test_a_file_that_arrives_as_its_directory_is_removed_survives(lake, client):
    def arrive(call):
        if call.method == "DELETE":
            lake.put("d/empty/late", b"late")

    lake.soft_delete, lake.fault = True, arrive
    assert failure(client.remove_folder, "d/empty/").code == "folder_not_empty"
    assert lake.files()["d/empty/late"] == b"late"


@pytest.mark.parametrize("hierarchical", [False, True])
def test_two_slashes_are_a_name_only_in_a_flat_account(stub, client, hierarchical):
    stub.hierarchical = hierarchical
    if hierarchical:
        assert failure(client.write, "a//b", b"x").code == "unsafe_name"
    else:
        client.write("a//b", b"x")
    assert stub.files() == ({} if hierarchical else {"a//b": b"x"})


@pytest.mark.parametrize("recursive", [False, True])
def test_a_folder_with_two_markers_is_listed_once_across_pages(stub, client, recursive):
    stub.put("d", b"", {"x-ms-meta-hdi_isfolder": "true"})
    for name in ("d-1", "d-2", "d/", "e"):
        stub.put(name)
    stub.page_size = 1
    assert set(client.list(recursive=recursive)) == {"d/", "d-1", "d-2", "e"}
    client.remove_folder("d/")
    assert set(stub.blobs) == {"d-1", "d-2", "e"}


def test_a_server_without_batches_removes_one_by_one(stub, client):
    for number in range(10):
        stub.put(f"f{number}")
    assert engine.run(client.store.remove_many([*client.list().values()])) == [Removed()] * 10
    assert not stub.blobs


@pytest.mark.parametrize("data", [b"", b"0123456789"])
def test_a_block_copy_replaces_in_one_step_with_all_properties(stub, client, monkeypatch, data):
    monkeypatch.setattr(copying, "BLOCK", 3)
    properties = {"content-type": "text/csv", "content-encoding": "gzip", "x-ms-meta-Key": "v"}
    stub.put("a b?", data, properties)
    stub.put("target", b"old")
    seen = set()
    stub.fault = lambda call: seen.add(stub.blobs["target"].data)
    engine.run(copy(client, "a b?", "target", overwrite=True))
    assert seen == {b"old"}
    assert (stub.blobs["target"].data, stub.blobs["target"].headers) == (data, properties)


@pytest.mark.parametrize(
    ("trouble", "code"),
    [("busy", "store_error"), ("rewritten", "source_changed"), ("removed", "source_not_found")],
)
def test_an_old_target_survives_a_failed_copy(stub, client, monkeypatch, trouble, code):
    monkeypatch.setattr(copying, "BLOCK", 3)
    stub.put("source", b"0123456789")
    old = stub.put("target", b"old")

    def fault(call):
        if call.headers.get("x-ms-source-range") != "bytes=9-9":
            return None
        if trouble == "rewritten":
            stub.put("source", b"9876543210")
        if trouble == "removed":
            del stub.blobs["source"]
        return refused(500, "InternalError").answer if trouble == "busy" else None

    stub.fault = fault
    assert failure(engine.run, copy(client, "source", "target", overwrite=True)).code == code
    assert stub.blobs["target"] is old


def on_looks(stub, *steps):
    """Takes one step at each look at the target. A step may give the answer."""
    remaining = list(steps)

    def fault(call):
        is_look = call.method == "HEAD" and call.path.endswith("/target")
        return remaining.pop(0)() if is_look and remaining else None

    stub.fault = fault
    return remaining


def test_a_pending_copy_is_waited_out(stub, client):
    stub.put("source", b"log", APPEND)
    busy = refused(500, "OperationTimedOut").answer
    left = on_looks(stub, lambda: None, lambda: busy, lambda: stub.end_copy("target", b"log"))
    engine.run(copy(client, "source", "target"))
    assert (left, stub.files()["target"]) == ([], b"log")


def test_a_firewalled_source_is_copied_only_to_a_new_name(stub, client):
    stub.put("source", b"data")
    stub.put("old", b"old")

    def fault(call):
        if call.query.get("comp") == "block":
            return refused(403, "CannotVerifyCopySource").answer
        return stub.end_copy("new", b"data") if "new" in stub.blobs else None

    stub.fault = fault
    assert failure(engine.run, copy(client, "source", "old", overwrite=True)).code == "unsupported"
    engine.run(copy(client, "source", "new"))
    assert stub.files() == {"source": b"data", "old": b"old", "new": b"data"}


def test_a_pending_copy_that_fails_leaves_nothing(stub, client):
    stub.put("source", b"log", APPEND)
    on_looks(stub, lambda: stub.end_copy("target"))
    assert failure(engine.run, copy(client, "source", "target")).retryable
    assert stub.files() == {"source": b"log"}


def test_a_pending_copy_that_stands_still_is_given_up(stub, client, monkeypatch):
    monkeypatch.setattr(copying, "STALLED", 0.1 / client.store.timeout)
    stub.put("source", b"log", APPEND)
    assert failure(engine.run, copy(client, "source", "target")).code == "timeout"
    assert stub.files() == {"source": b"log"}


def test_a_target_that_another_writer_took_is_neither_claimed_nor_removed(stub, client):
    stub.put("source", b"log", APPEND)
    on_looks(stub, lambda: stub.put("target", b"theirs") and None)
    assert "Another writer" in failure(engine.run, copy(client, "source", "target")).message
    assert stub.files()["target"] == b"theirs"


def test_a_pending_copy_is_not_seen_and_an_interrupt_withdraws_it(stub, client, monkeypatch):
    monkeypatch.setattr(tasks, "WIND_DOWN", 30)
    stub.put("source", b"log", APPEND)
    pending = threading.Event()
    on_looks(stub, pending.set)
    work = engine.Work(copy(client, "source", "target"))
    assert pending.wait(30)
    assert (set(client.list()), client.stat("target")) == ({"source"}, None)
    assert failure(client.read, "target").code == "source_not_found"
    work.cancel()
    assert work.wait(30)
    assert stub.files() == {"source": b"log"}


def test_a_move_keeps_its_source_while_the_copy_is_pending(stub, client):
    stub.put("source", b"log", APPEND)

    def advance(call):
        target = stub.blobs.get("target")
        if target and target.headers["x-ms-copy-status"] == "pending":
            kept.append("source" in stub.blobs)
            if len(kept) == 3:
                stub.end_copy("target", b"log")

    kept, stub.fault = [], advance
    assert list(nbfileops.move(f"{URL}source", f"{URL}target")["status"]) == ["moved"]
    assert (kept, stub.files()) == ([True] * 3, {"target": b"log"})


def test_a_lakes_folder_moves_with_its_empty_folders_and_leaves_nothing(lake, client):
    nbfileops.move(f"{URL}d", f"{URL}e")
    assert set(lake.blobs) == {"e", "e/x", "e/sub", "e/sub/y", "e/empty", "d-1", "file"}
    assert lake.blobs["e/empty"].is_directory


@pytest.mark.parametrize("hierarchical", [False, True])
def test_a_poll_holds_back_a_file_that_grows(stub, client, hierarchical):
    stub.hierarchical = hierarchical
    stub.put("in/whole", b"x")
    sizes = itertools.count()

    def grow(call):
        stub.put("in/growing", bytes(next(sizes)), {} if hierarchical else APPEND)

    stub.fault = grow
    assert list(nbfileops.poll(f"{URL}in/", timeout=30, interval=0.1)["name"]) == ["whole"]


def test_a_folder_that_ends_in_a_dot_never_reaches_the_one_without(stub, client):
    for action in (client.read, client.remove, lambda path: client.write(path, b"")):
        assert failure(action, "Acme Inc./f").code == "unsafe_name"
    assert failure(client.make_folder, "Acme Inc./").code == "unsafe_name"
    assert not stub.calls


def test_a_login_that_may_only_create_learns_that_the_name_is_taken(stub, client):
    stub.fault = lambda call: refused(403, "UnauthorizedBlobOverwrite").answer
    assert failure(client.write, "f", b"").code == "target_exists"
    assert failure(client.write, "f", b"", overwrite=True).code == "access_denied"


def test_a_source_whose_url_is_too_long_for_a_header_is_left_to_a_stream(stub, client):
    stub.put("source", b"data")
    too_long = refused(400, "InvalidHeaderValue").answer
    stub.fault = lambda call: "x-ms-copy-source" in call.headers and too_long
    assert failure(engine.run, copy(client, "source", "target")).code == "unsupported"
