"""Two programs move or delete the same files."""

import asyncio
import fcntl
import json
import subprocess
import sys
from collections import Counter

import pytest

from nbfileops import delete, move
from nbfileops.stores.local import writers
from tests.core.operations.helpers import statuses
from tests.wrapping import once, wrapped

claiming = pytest.mark.rigs("local", "samba")

MOVER = """
import json, sys, nbfileops
url, settings, source, target = json.loads(sys.argv[1])
if settings is not None:
    nbfileops.add_account("inbox", url, **settings)
listed = nbfileops.browse(source)
print("ready", flush=True)
sys.stdin.readline()
rows = nbfileops.move(listed, target, on_error="report", quiet=True)
print(json.dumps(dict(zip(rows["name"], rows["error"].fillna(rows["status"])))))
"""


def race(inbox, *targets):
    movers = [
        subprocess.Popen(
            [
                sys.executable,
                "-c",
                MOVER,
                json.dumps([inbox.rig.url, inbox.rig.settings, inbox.url, to]),
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for to in targets
    ]
    try:
        assert all("ready\n" in mover.stdout for mover in movers)
        for mover in movers:
            print(file=mover.stdin, flush=True)
        return [json.loads(mover.communicate(timeout=120)[0].splitlines()[-1]) for mover in movers]
    finally:
        for mover in movers:
            mover.kill()


@claiming
def test_two_processes_share_out_one_inbox(place, local):
    names = [f"{number:03}" for number in range(150)]
    place.fill(*names)
    ours, theirs = place.rig.place(), place.rig.place() if place.rig.name == "local" else local
    outcomes = race(place, ours.url, theirs.url)
    for target, rows in zip((ours, theirs), outcomes, strict=True):
        assert set(rows.values()) <= {"moved", "source_not_found"}
        assert target.files() == {name: name.encode() for name in rows if rows[name] == "moved"}
    assert Counter([*ours.files(), *theirs.files()]) == Counter(names)
    assert place.files() == {}


@claiming
@pytest.mark.parametrize("rival", ["rename", "copy and remove", "delete"])
def test_a_move_that_is_overtaken_leaves_no_target(place, s3, rival):
    source = place.put("in/a")
    won = []

    def overtake():
        target = {"rename": place.url + "won/", "copy and remove": s3.url + "won/"}.get(rival)
        won.extend((move(source, target) if target else delete(source))["status"])

    with wrapped(once("finish", lambda: asyncio.to_thread(overtake), after=True), s3):
        rows = move(source, s3.url + "lost/", on_error="report")
    assert statuses(rows) == {"a": "source_not_found"}
    assert won == ["deleted" if rival == "delete" else "moved"]
    assert place.files() | s3.files() == ({} if rival == "delete" else {"won/a": b"in/a"})


@claiming
@pytest.mark.parametrize("rival", ["rename", "copy and remove", "delete"])
def test_a_move_that_has_begun_to_publish_is_not_overtaken(place, s3, rival):
    source = place.put("in/a")
    target = {"rename": place.url + "lost/", "copy and remove": s3.url + "lost/"}.get(rival)
    rivals = []

    def overtake():
        if target:
            return move(source, target, on_error="report")
        return delete(source, on_error="report")

    async def give_it_a_chance():
        rivals.append(asyncio.ensure_future(asyncio.to_thread(overtake)))
        await asyncio.wait(rivals, timeout=0.5)

    with wrapped(once("commit", give_it_a_chance), s3):
        rows = move(source, s3.url + "won/")
        lost = asyncio.run_coroutine_threadsafe(
            asyncio.wait_for(rivals[0], 60), rivals[0].get_loop()
        ).result()
    assert (statuses(rows), statuses(lost)) == ({"a": "moved"}, {"a": "source_not_found"})
    assert place.files() | s3.files() == {"won/a": b"in/a"}


@pytest.mark.rigs("openssh", "pyftpdlib", "azurite", "gcs", "hdfs")
def test_without_a_claim_the_loser_keeps_what_the_winner_trusted(place, local):
    source = place.put("a")
    won = []

    def overtake():
        won.extend(move(source, local.url, if_exists="update")["status"])

    with wrapped(once("commit", lambda: asyncio.to_thread(overtake), after=True), local):
        rows = move(source, local.url)
    assert (won, statuses(rows)) == (["moved"], {"a": "copied"})
    assert "Another program" in rows["message"][0]
    assert (place.files(), local.files()) == ({}, {"a": b"a"})


@pytest.mark.rigs("local", "openssh", "samba")
def test_a_file_lost_to_a_rival_does_not_keep_its_folder(place):
    place.fill("in/a", "in/b")
    with wrapped(once("rename", lambda: place.remove("in/a"), ending="/a"), place):
        rows = move(place.url + "in", place.url + "out", on_error="report")
    assert sorted(statuses(rows).values()) == ["moved", "moved", "source_not_found"]
    assert place.folders() == {"out/"}


def test_a_file_that_another_kind_of_program_keeps_locked_is_moved(local, monkeypatch):
    monkeypatch.setattr("nbfileops.stores.local.LOCK_WAIT", 0.05, raising=False)
    with open(local.put("a.h5")) as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        move(local.url + "a.h5", local.url + "b.h5")
    assert local.files() == {"b.h5": b"a.h5"}


@pytest.mark.rigs("minio")
@pytest.mark.parametrize("target_is_equal", [False, True])
def test_a_file_that_is_still_open_for_writing_is_kept(place, local, monkeypatch, target_is_equal):
    monkeypatch.setattr("nbfileops.stores.local.LOCK_WAIT", 0.05)
    move(local.put("earlier"), place.url)
    before = {"earlier": b"earlier"} | ({"a": b"1\n"} if target_is_equal else {})
    for name, data in before.items():
        place.put(name, data)
    script = "exec 3>a; echo 1 >&3; echo paused; read _; echo 2 >&3"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], cwd=local.url, **pipes) as writer:
        writer.stdout.readline()
        rows = move(local.url + "a", place.url, if_exists="update", on_error="report")
        assert (statuses(rows), place.files()) == ({"a": "file_in_use"}, before)
        assert f"process {writer.pid}" in rows["message"][0]
    move(local.url + "a", place.url, if_exists="overwrite")
    assert (local.files(), place.files()["a"]) == ({}, b"1\n2\n")


@pytest.mark.rigs("minio")
def test_only_a_writer_of_that_very_file_holds_up_only_a_move_by_copy(place, local, monkeypatch):
    monkeypatch.setattr("nbfileops.stores.local.LOCK_WAIT", 0.05)
    with open(local.put("a")), open(local.put("d/a", b""), "ab", buffering=0) as written:
        move(local.url + "a", place.url)
        move(local.url + "d/a", local.url + "b")
        written.write(b"late")
    assert (local.files(), place.files()) == ({"b": b"late"}, {"a": b"a"})


@pytest.mark.rigs("minio")
def test_each_move_looks_for_writers_once_and_afresh(place, local, monkeypatch):
    monkeypatch.setattr("nbfileops.stores.local.LOCK_WAIT", 0.05)
    monkeypatch.setattr(writers, "KEPT_FOR", 3600)
    looks, look = [], writers.iglob
    monkeypatch.setattr(writers, "iglob", lambda pattern: looks.append(1) or look(pattern))
    local.fill("log", *(f"d/{n}" for n in range(30)))
    move(local.url + "d/", place.url)
    with open(local.url + "log", "ab"):
        rows = move(local.url + "log", place.url, on_error="report")
    assert (statuses(rows), len(looks)) == ({"log": "file_in_use"}, 2)


def test_a_reader_is_not_waited_for(local, monkeypatch):
    monkeypatch.setattr("nbfileops.stores.local.LOCK_WAIT", float("inf"))
    with open(local.put("a.h5")) as held:
        fcntl.flock(held, fcntl.LOCK_SH)
        rows = move(local.url + "a.h5", local.url + "b.h5", background=True).wait(60)
    assert (rows["status"].tolist(), local.files()) == (["moved"], {"b.h5": b"a.h5"})
