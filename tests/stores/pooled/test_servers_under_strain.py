"""Servers that hand a file out once, cut a listing, turn logins away or have rival clients."""

import asyncio
import random
import tempfile
import time
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

import nbfileops
from nbfileops import FileOpsError
from tests.rigs.base import free_port
from tests.stores.pooled.support import Relay, failure, run
from tests.wrapping import wrapped

REMOVERS = {"asyncssh": "removes-on-open", "pyftpdlib": "removes-when-sent"}
removing = pytest.mark.rigs(*REMOVERS)
LARGE = random.Random(4).randbytes(18_000_000)
ORDERS = [f"order-{number}.csv" for number in range(1, 7)]


def as_user(place, user, **settings):
    url = place.url.replace("tester@", f"{user}@")
    nbfileops.add_account("quirky", url, **place.rig.settings, **settings)
    return url


@pytest.fixture
def once(place, tmp_path, monkeypatch):
    """The URL of `place` on a server that hands each file out once."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # Spare copies may stay.
    return as_user(place, REMOVERS[place.rig.name])


@removing
@pytest.mark.parametrize("verb", ["download", "copy", "move"])
def test_a_file_that_is_handed_out_once_is_kept(place, once, local, verb):
    files = {"empty": b"", "small": b"small", "large": LARGE}
    for name, data in files.items():
        place.put(name, data)
    rows = getattr(nbfileops, verb)(f"{once}*", target=local.url, glob=True)
    assert "failed" not in set(rows["status"])
    assert local.files() == files
    assert not any(place.files().values())


@removing
@pytest.mark.parametrize("size", [5, 300_000, len(LARGE)])
def test_a_file_that_is_handed_out_once_is_opened(place, once, size):
    place.put("a", LARGE[:size])
    with nbfileops.open(f"{once}a") as file:
        assert b"".join(iter(lambda: file.read(50_000), b"")) == LARGE[:size]
    assert place.files() == {}


@removing
@pytest.mark.parametrize("rows", [None, 40_000])
def test_a_table_that_is_handed_out_once_is_read(place, once, rows):
    place.put("a.csv", b"n\n" + b"".join(b"%d\n" % number for number in range(50_000)))
    assert list(nbfileops.read(f"{once}a.csv", rows=rows)["n"]) == list(range(rows or 50_000))
    assert place.files() == {}


@removing
def test_a_read_that_gives_up_its_connection_does_not_lose_the_file(place, once, client):
    names = [f"{number}" for number in range(9 if once.startswith("sftp") else 2)]
    for name in names:
        place.put(name, LARGE[:1_200_000])
    own = client(once, **place.rig.settings, max_connections=1)

    async def open_more_than_fit():
        async with AsyncExitStack() as stack:
            reads = [await stack.enter_async_context(own.store.read(own.folder + n)) for n in names]
            return [b"".join([chunk async for chunk in each.chunks]) for each in reads]

    assert run(open_more_than_fit()) == [LARGE[:1_200_000]] * len(names)


@pytest.mark.rigs("asyncssh")
def test_a_newer_version_that_is_handed_out_once_is_not_thrown_away(place, once, client):
    place.put("a", b"old")
    own = client(once, **place.rig.settings)
    listed = run(own.listing())["a"]
    place.put("a", b"newer")
    assert run(own.get("a", expected=listed)) == b"newer"


def cutting(rigs, user, *cuts):
    place = rigs("pyftpdlib").place()
    place.fill(*ORDERS)
    (place.rig.folder / "cuts").write_text("\n".join(cuts))
    return place, as_user(place, user)


@pytest.mark.parametrize("at", ["1 -4", "1 -1", "1 0", "5 0", "0 0"])
@pytest.mark.parametrize(("user", "command"), [("cuts", "MLSD"), ("cuts-old", "LIST")])
def test_a_cut_listing_is_asked_for_again(rigs, user, command, at):
    place, url = cutting(rigs, user, f"{command} {at}")
    assert list(nbfileops.browse(url)["name"]) == ORDERS
    assert not (place.rig.folder / "cuts").read_text()


@pytest.mark.parametrize("at", ["1 -4", "1 0", "0 0"])
@pytest.mark.parametrize(("user", "command"), [("cuts", "MLSD"), ("cuts-old", "LIST")])
def test_a_listing_that_is_always_cut_is_an_error(rigs, user, command, at):
    _, url = cutting(rigs, user, *[f"{command} {at}"] * 99)
    with pytest.raises(FileOpsError, match="the listing ended"):
        nbfileops.browse(url)


@pytest.mark.parametrize("user", ["cuts", "cuts-old"])
def test_a_server_may_leave_out_the_last_line_end(rigs, local, user):
    cuts = [f"{command} 99 -2" for command in ("MLSD", "LIST", "NLST")]
    place, url = cutting(rigs, user, *cuts * 99)
    assert list(nbfileops.browse(url)["name"]) == ORDERS
    nbfileops.move(url + ORDERS[-1], local.url)
    assert (list(local.files()), sorted(place.files())) == (ORDERS[-1:], ORDERS[:-1])


def test_a_cut_listing_does_not_make_a_link_a_folder(rigs):
    place, url = cutting(rigs, "cuts", "LIST 1 0")
    (place.rig.disk / place.folder / "z").symlink_to(".")
    rows = nbfileops.browse(url, type="any")
    assert list(rows["type"]) == ["file"] * len(ORDERS) + ["link"]


def test_a_cut_listing_does_not_make_a_file_missing(rigs, client):
    place, url = cutting(rigs, "cuts-bare", "LIST 1 0")
    own = client(url, **place.rig.settings)
    assert run(own.store.stat(own.folder + ORDERS[-1])).size == len(ORDERS[-1])


@pytest.mark.rigs("pyftpdlib", "vsftpd")
def test_names_like_patterns_do_not_cost_a_listing_each(place, client, monkeypatch):
    from ftplib import FTP

    own, sent, put_command = client(place.url, **place.rig.settings), [], FTP.putcmd
    run(own.put("first", b""))
    (place.rig.disk / place.folder / "{link}.xml").symlink_to("nothing")
    monkeypatch.setattr(
        FTP, "putcmd", lambda ftp, line: put_command(ftp, sent.append(line) or line)
    )
    for name in "{00001}.xml", "[2].xml", "*.xml":
        run(own.put(name, b"old"))
        assert failure(own.put(name, b"new")).code == "target_exists"
    assert [line for line in sent if line in ("MLSD", "LIST", "LIST -a")] == []
    assert failure(own.put("{link}.xml", b"")).code == "target_exists"


@pytest.mark.rigs("openssh", "pyftpdlib", "samba")
def test_more_connections_are_made_once_logins_work_again(place, client):
    with Relay(place.rig.port) as relay:
        own = client(
            place.url.replace(f":{place.rig.port}/", f":{relay.port}/"), **place.rig.settings
        )

        async def crowd():
            await asyncio.gather(*(own.store.stat(own.folder) for _ in range(200)))

        own.names()
        relay.resets, deadline = 99, time.monotonic() + 20
        while relay.resets == 99 and time.monotonic() < deadline:
            run(crowd())
        run(crowd())
        relay.resets, deadline = 0, time.monotonic() + 100  # The pause grew with each refusal.
        while relay.count < 3 and time.monotonic() < deadline:
            run(crowd())
        assert relay.count >= 3


@pytest.mark.rigs("pyftpdlib")
def test_the_next_command_makes_more_connections_once_logins_work_again(place):
    place.put("f")
    with Relay(place.rig.port) as relay:
        url = place.url.replace(f":{place.rig.port}/", f":{relay.port}/")
        nbfileops.add_account("relayed", url, **place.rig.settings)

        def browse_until(is_done):
            """One command, whose calls come in crowds for as long as it takes."""
            deadline = time.monotonic() + 60

            async def crowd(name, path, call, data):
                while not is_done() and time.monotonic() < deadline:
                    await asyncio.gather(*(call(data) for _ in range(8)))
                return await call(data)

            with wrapped(crowd, SimpleNamespace(url=url)):
                nbfileops.browse(url)
            assert is_done()

        nbfileops.browse(url)
        relay.resets = 99
        browse_until(lambda: relay.resets < 99)
        relay.resets = 0
        browse_until(lambda: relay.count >= 3)


@pytest.mark.rigs("openssh")
def test_channels_that_were_refused_are_asked_for_again(place, client):
    port = free_port()
    server = place.rig.serve(port, "MaxSessions 2")
    url = place.url.replace(f":{place.rig.port}/", f":{port}/")
    own = client(url, **place.rig.settings, max_connections=1)

    async def crowd():
        await asyncio.gather(*(own.store.stat(own.folder) for _ in range(200)))

    def refusals():
        return server.log.read_text().count("no more sessions")

    deadline = time.monotonic() + 20
    while not refusals() and time.monotonic() < deadline:
        run(crowd())
    run(crowd())
    first = refusals()
    while refusals() == first and time.monotonic() < deadline:
        run(crowd())
    server.stop()
    assert refusals() > first > 0


@pytest.mark.rigs(
    "samba", "openssh", "asyncssh", "pyftpdlib", "vsftpd", "hdfs", "webhdfs", "fsspec"
)
@pytest.mark.parametrize("rival", ["renames", "removes"])
def test_of_two_clients_exactly_one_takes_a_file(place, client, rival):
    names = [f"{number}" for number in range(30)]
    place.fill(*(f"in/{name}" for name in names), "A/", "B/")
    first, second = (client(place.url, **place.rig.settings or {}) for _ in "AB")
    listed = run(first.listing("in/"))
    second.names()

    async def take(own, out, name):
        entry = listed[f"in/{name}"]
        try:
            if out == "B/" and rival == "removes":
                await own.store.remove(entry.path, expected=entry)
            else:
                target = own.folder + out + name
                await own.store.rename(entry.path, target, overwrite=False, expected=entry)
        except FileOpsError as lost:
            return lost.code
        return "won"

    async def race():
        return {n: await asyncio.gather(take(first, "A/", n), take(second, "B/", n)) for n in names}

    outcomes = run(race())
    assert {frozenset(pair) for pair in outcomes.values()} == {
        frozenset(["won", "source_not_found"])
    }
    kept = {f"{'A' if a == 'won' else 'B'}/{name}" for name, (a, _) in outcomes.items()}
    assert set(place.files()) == {path for path in kept if rival == "renames" or "A" in path}


@pytest.mark.rigs("samba")
def test_a_claimed_file_is_removed_only_by_its_holder(place, client):
    place.fill("a", "b")
    holder, rival = (client(place.url, **place.rig.settings) for _ in "AB")
    listed = run(holder.listing())

    async def contest():
        async with holder.store.claim(listed["b"]), holder.store.claim(listed["a"]):
            renaming = rival.store.rename(listed["a"].path, f"{rival.folder}c", overwrite=False)
            waiting = asyncio.create_task(renaming)
            await rival.store.stat(rival.folder)
            await holder.put("d", b"d")
            await holder.store.remove(listed["a"].path, expected=listed["a"])
        await rival.store.remove(listed["b"].path)
        await waiting

    assert failure(contest()).code == "source_not_found"
    assert place.files() == {"d": b"d"}
