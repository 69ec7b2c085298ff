"""The server removes a file that it hands out, and then something fails on the target's side."""

import asyncio
import os
import random
import re
import shutil
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from nbfileops import add_account, copy, move
from tests.core.operations.helpers import statuses
from tests.wrapping import once, raising, wrapped

pytestmark = pytest.mark.rigs("asyncssh", "pyftpdlib", "pyftpdlib-tls")
sizes = pytest.mark.parametrize("size", [100, 9 << 20])


@pytest.fixture(autouse=True)
def spares(tmp_path, monkeypatch, place, local):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def handed_out_once(place, data):
    user = "removes-on-open" if place.rig.name == "asyncssh" else "removes-when-sent"
    add_account("mailbox", place.url.replace("tester@", f"{user}@"), **place.rig.settings)
    place.put("a", data)
    return "mailbox:a"


def saved(rows):
    return Path(re.search(r"kept in (\S+\.saved)", rows["message"][0])[1]).read_bytes()


@sizes
@pytest.mark.parametrize("call", ["write", "commit"])
def test_a_retry_needs_no_second_read(place, local, spares, size, call):
    data = random.Random(size).randbytes(size)
    with wrapped(once(call, raising("connection_failed", True)), local):
        rows = move(handed_out_once(place, data), local.url, retry_interval=0.01)
    assert statuses(rows) == {"a": "moved"}
    assert (local.files() == {"a": data}, list(spares.iterdir())) == (True, [])


@sizes
def test_bytes_that_the_target_refuses_are_saved(place, local, size):
    data = random.Random(size).randbytes(size)
    with wrapped(once("write", raising("access_denied")), local):
        rows = copy(handed_out_once(place, data), local.url, on_error="report")
    assert statuses(rows) == {"a": "access_denied"}
    assert saved(rows) == data


def test_a_cancelled_move_saves_the_bytes(place, local):
    writing = threading.Event()

    async def stall():
        writing.set()
        await asyncio.Event().wait()

    with wrapped(once("write", stall), local):
        job = move(handed_out_once(place, b"only copy"), local.url, background=True)
        assert writing.wait(60)
        job.cancel()
        job.wait(60)
    assert (place.files(), local.files()) == ({}, {})
    assert [file.read_bytes() for file in Path(tempfile.tempdir).iterdir()] == [b"only copy"]
    assert any(".saved" in notice for notice in job.notices)


def test_no_more_is_read_once_a_spare_cannot_be_kept(place, local, spares, monkeypatch):
    handed_out_once(place, b"a")
    place.put("b")
    monkeypatch.setattr(tempfile, "tempdir", str(spares / "unusable"))
    with wrapped(once("write", raising("no_space")), local):
        rows = copy("mailbox:", local.url, on_error="report", jobs=1)
    assert statuses(rows) == {"a": "no_space", "b": "cancelled"}
    assert "may be lost" in rows["message"][0]
    assert set(place.files()) == {"b"}


def test_large_spares_share_the_free_space(place, local, spares, monkeypatch):
    size, reading, made, everyone = 9 << 20, set(), [], asyncio.Event()
    handed_out_once(place, bytes(size))
    place.put("b", bytes(size))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * size))

    async def together(name, path, call, data):
        if name == "chunk" and path not in reading:
            reading.add(path)
            if len(reading) == 2:
                made.extend(spares.iterdir())
                everyone.set()
            await asyncio.wait_for(everyone.wait(), 60)
        return await call(data)

    with wrapped(together, SimpleNamespace(url="mailbox:")):
        rows = copy("mailbox:", local.url)
    assert (statuses(rows), len(made)) == ({"a": "copied", "b": "copied"}, 1)


def test_nothing_is_saved_of_a_source_that_is_still_there(place, local, spares):
    with wrapped(once("write", raising("access_denied")), local):
        rows = copy(place.put("a"), local.url, on_error="report")
    assert (statuses(rows), list(spares.iterdir())) == ({"a": "access_denied"}, [])


@pytest.mark.parametrize("target_time", ["same", "newer"])
def test_a_comparison_does_not_use_up_the_source(place, local, spares, target_time):
    source = handed_out_once(place, b"ours")
    os.utime(place.rig.disk / place.folder / "a", (10**9,) * 2)
    os.utime(local.put("a", b"else"), (10**9 + 100 * (target_time == "newer"),) * 2)
    rows = move(source, local.url, if_exists="update", on_error="report")
    if target_time == "same":
        assert (statuses(rows), local.files()) == ({"a": "moved"}, {"a": b"ours"})
        assert list(spares.iterdir()) == []
    else:
        assert (statuses(rows), saved(rows)) == ({"a": "target_newer"}, b"ours")
