"""What SFTP and FTP share: links, faults on the line, interrupts and few connections."""

import asyncio
import os
import random
import socket
import subprocess
import sys
import time

import pytest

from nbfileops.stores.contract import WriteOptions
from tests.rigs.base import free_port
from tests.stores.pooled.support import Relay, failure, run

every = pytest.mark.rigs(
    "asyncssh", "openssh", "pyftpdlib", "pyftpdlib-tls", "vsftpd", "vsftpd-tls"
)
one_each = pytest.mark.rigs("openssh", "vsftpd-tls")
LARGE = random.Random(3).randbytes(7_000_000)


@pytest.fixture
def relay(place):
    with Relay(place.rig.port) as relay:
        yield relay


def through(place, port):
    return place.url.replace(f":{place.rig.port}/", f":{port}/")


@every
def test_links_are_links_and_go_without_what_they_point_to(place, own):
    place.fill("folder/x", "file")
    links = {"to folder": "folder", "to file": "file", "dangling": "nothing"}
    for name, target in links.items():
        (place.rig.disk / place.folder / name).symlink_to(target)
    store, listed = own.store, run(own.listing())
    assert {name for name, entry in listed.items() if entry.type == "link"} == set(links)
    for name in links:
        assert run(store.stat(own.folder + name)) == listed[name]
    followed = [run(store.stat(own.folder + name, follow_links=True)) for name in links]
    assert [entry and entry.type for entry in followed] == ["folder", "file", None]
    assert run(own.get("to file")) == b"file"
    assert own.names("to folder/") == ["to folder/x"]
    assert failure(store.remove_folder(f"{own.folder}to folder/")).code == "not_a_folder"
    assert failure(own.put("dangling", b"")).code == "target_exists"
    for name in links:
        run(store.remove(own.folder + name, expected=listed[name]))
    assert sorted(os.listdir(place.rig.disk / place.folder)) == ["file", "folder"]
    assert place.files() == {"folder/x": b"folder/x", "file": b"file"}


@every
def test_a_missing_folder_or_one_in_the_way(place, own):
    place.fill("a", "folder/")
    store, top = own.store, own.folder
    assert failure(own.put("no/a", b"")).code == "folder_not_found"
    assert failure(own.put("folder", b"", overwrite=True)).code == "target_exists"
    assert failure(own.get("folder")).code == "source_not_found"
    assert failure(store.rename(f"{top}a", f"{top}no/a", overwrite=True)).code == "folder_not_found"
    assert failure(store.rename(f"{top}b", f"{top}c", overwrite=False)).code == "source_not_found"
    assert (place.files(), place.folders()) == ({"a": b"a"}, {"folder/"})


@every
def test_renaming_onto_a_hard_link_is_not_called_a_move(place, own):
    place.put("a")
    os.link(place.rig.disk / place.folder / "a", place.rig.disk / place.folder / "b")
    renaming = own.store.rename(f"{own.folder}a", f"{own.folder}b", overwrite=True)
    assert failure(renaming).code == "same_file"


@every
@pytest.mark.parametrize("change", ["grows", "shrinks"])
def test_a_file_that_changes_during_a_read(place, own, change):
    place.put("a", LARGE * 3)

    async def read():
        async with own.store.read(f"{own.folder}a") as download:
            os.truncate(place.rig.disk / place.folder / "a", 30_000_000 if change == "grows" else 9)
            async for _ in download.chunks:
                pass

    fault = failure(read())
    assert fault.code == "source_changed" or (change == "shrinks" and fault.retryable)
    assert own.names() == ["a"]


@every
def test_a_read_that_is_left_early_spoils_nothing(place, own):
    place.put("a", LARGE * 3)

    async def peek():
        async with own.store.read(f"{own.folder}a") as download:
            return await anext(download.chunks)

    assert LARGE.startswith(run(peek()))
    assert run(own.get("a", start=5, length=7)) == LARGE[5:12]
    assert own.names() == ["a"]


@pytest.mark.rigs("pyftpdlib", "vsftpd-tls")
def test_one_connection_is_enough_to_copy_within_a_server(place, client, relay):
    place.put("a", LARGE[:5_000_000])
    run(client(through(place, relay.port), **place.rig.settings, max_connections=1).copy("a", "b"))
    assert place.files()["b"] == LARGE[:5_000_000]


@every
def test_a_dead_connection_is_replaced_unseen(place, client, relay):
    place.fill("a", "b")
    own = client(through(place, relay.port), **place.rig.settings)
    calls = [
        own.listing(),
        own.get("a"),
        own.put("c", b"c"),
        own.store.remove(f"{own.folder}a"),
        own.store.rename(f"{own.folder}b", f"{own.folder}d", overwrite=False),
    ]
    for call in calls:
        run(call)
        relay.cut()
    assert place.files() == {"c": b"c", "d": b"b"}
    assert relay.count == len(calls)


@one_each
def test_a_cut_upload_fails_and_is_cleared_away(place, client, relay):
    own = client(through(place, relay.port), **place.rig.settings)
    place.put("a", b"old")
    upload = run(own.store.write(f"{own.folder}a", WriteOptions(overwrite=True)))
    run(upload.write(LARGE))
    relay.cut()
    assert failure(upload.finish()).retryable
    assert failure(upload.commit()).retryable
    run(upload.abort())
    assert place.files() == {"a": b"old"}


@one_each
def test_an_upload_that_is_interrupted_at_any_moment_leaves_no_part(place, own):
    own.names()

    async def interrupt(name, after):
        writing = asyncio.create_task(own.put(name, LARGE[:2_500_000]))
        await asyncio.sleep(after)
        writing.cancel()
        await asyncio.gather(writing, return_exceptions=True)

    for number in range(12):
        run(interrupt(f"{number}", number**2 / 2000))
    assert {name for name in place.files() if not name.isdecimal()} == set()
    assert set(place.files().values()) <= {LARGE[:2_500_000]}


@one_each
@pytest.mark.serial
def test_a_silent_line_times_out_and_the_next_try_works(place, client, relay):
    place.put("a")
    own = client(through(place, relay.port), timeout=1.5, **place.rig.settings)
    own.names()
    relay.frozen = True
    fault = failure(own.listing())
    assert (fault.code, fault.retryable) == ("timeout", True)
    relay.frozen = False
    assert own.names() == ["a"]


@one_each
def test_an_interrupt_does_not_wait_for_a_silent_server(place, client, relay):
    place.put("a")
    own = client(through(place, relay.port), timeout=120, **place.rig.settings)

    async def interrupt(call):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(call, 0.1)

    for call in (own.listing(), own.get("a")):
        relay.frozen = False
        assert own.names() == ["a"]
        relay.frozen, began = True, time.monotonic()
        run(interrupt(call))
        assert time.monotonic() - began < 20
        assert relay.hung_up.acquire(timeout=20)


@pytest.mark.parametrize("scheme", ["sftp", "ftp", "ftps"])
def test_a_refused_port_and_a_mute_one(client, scheme):
    refused = failure(client(f"{scheme}://a:dummy-7c1@127.0.0.1:{free_port()}/").listing())
    assert (refused.code, "refused the connection" in refused.message) == (
        "connection_failed",
        True,
    )
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"{scheme}://a:dummy-7c1@127.0.0.1:{mute.getsockname()[1]}/"
        assert failure(client(url, timeout=0.2).listing()).code == "timeout"


EXIT = """
import sys, time
from nbfileops.core import engine
from nbfileops.stores.locations import Resolver
for scheme in ("sftp", "ftp"):
    store = Resolver(timeout=600).resolve(f"{scheme}://a:dummy-7c1@127.0.0.1:{sys.argv[1]}/").store
    engine.Work(store.stat("a"))
time.sleep(0.3)
"""


def test_a_mute_server_does_not_hold_up_the_exit():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        command = [sys.executable, "-c", EXIT, str(mute.getsockname()[1])]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert (ended.returncode, ended.stderr) == (0, "")
