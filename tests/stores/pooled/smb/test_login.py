"""Accounts, refusals and broken connections on a real Samba server."""

import asyncio
import logging
import threading
import time

import pytest
from fsspec.config import conf
from smbprotocol.transport import Tcp

import nbfileops
from nbfileops.core import engine
from tests.rigs.base import free_port
from tests.rigs.smb import DOMAIN, PASSWORD, SECOND_PASSWORD, SECOND_USER, USER
from tests.stores.pooled.support import Answers, Relay, failure, run, told

WRONG = "wrong-marker-secret"


@pytest.fixture
def share(rigs):
    place = rigs("samba").place()
    place.put("f")
    return place


@pytest.mark.parametrize(
    ("in_url", "settings"),
    [
        ("", {"domain": DOMAIN, "username": USER, "password": PASSWORD}),
        ("", {"domain": "unused", "username": f"{DOMAIN}\\{USER}", "password": PASSWORD}),
        (f"{DOMAIN};{USER}:{PASSWORD}@", {}),
    ],
    ids=["settings", "backslash", "url"],
)
def test_the_domain_reaches_the_server_in_each_form(share, client, in_url, settings, monkeypatch):
    import spnego

    # Samba takes any domain, so the name is read where the login is made.
    logins, log_in = [], spnego.client
    monkeypatch.setattr(
        spnego,
        "client",
        lambda user, *rest, **more: logins.append(user) or log_in(user, *rest, **more),
    )
    smb = client(share.url.replace("//", f"//{in_url}"), **settings)
    assert smb.names() == ["f"]
    assert logins[0] == f"{DOMAIN}\\{USER}"


def test_two_accounts_on_one_host_never_mix(share):
    url = share.rig.url
    nbfileops.add_account("second", url, username=SECOND_USER, password=SECOND_PASSWORD)
    nbfileops.add_account("mistyped", url, username=USER, password=WRONG)
    for _ in range(2):
        assert list(nbfileops.browse(share.url, account="samba")["name"]) == ["f"]
        for account, code in ("second", "access_denied"), ("mistyped", "login_failed"):
            with pytest.raises(PermissionError) as caught:
                nbfileops.browse(share.url, account=account)
            assert caught.value.code == code


def test_a_wrong_password_is_tried_once_and_shown_nowhere(share, client, caplog):
    caplog.set_level(logging.DEBUG)
    with Relay(share.rig.port) as relay:
        smb = client(f"smb://127.0.0.1:{relay.port}/files/", username=USER, password=WRONG)

        async def many():
            return await asyncio.gather(*(smb.listing() for _ in range(8)), return_exceptions=True)

        refusals = run(many())
        assert relay.count == 1
    assert {(each.code, each.retryable) for each in refusals} == {("login_failed", False)}
    assert "password is wrong" in refusals[0].message
    assert WRONG not in told(refusals[0]) + caplog.text + repr(smb.store)


def test_a_missing_password_is_asked_for_once(share, client):
    smb = client(share.url, username=USER)
    assert "password_env" in failure(smb.listing()).message
    assert failure(smb.listing(), Answers(WRONG)).code == "login_failed"
    answers = Answers(PASSWORD)

    async def many():
        return await asyncio.gather(*(smb.listing() for _ in range(8)))

    assert all(list(listed) == ["f"] for listed in run(many(), asker=answers))
    assert [question.secret for question in answers.questions] == [True]


def test_guest_access_is_only_had_by_asking(share, client):
    url = f"{share.rig.server}/open/{share.folder}"
    unknown = failure(client(url, username="stranger", password=WRONG).listing())
    assert unknown.code == "login_failed"
    assert "--anon" in unknown.message
    assert failure(client(url).listing()).code == "login_failed"
    guest = client(url, anon=True)
    assert (guest.names(), run(guest.get("f"))) == (["f"], b"f")
    assert failure(client(share.url, anon=True).listing()).code == "access_denied"


def test_fsspec_settings_count_for_their_own_host(share, client, monkeypatch):
    monkeypatch.setitem(conf, "smb", {"username": USER, "password": PASSWORD})
    assert client(share.url).names() == ["f"]
    conf["smb"]["host"] = "files.example.com"
    assert failure(client(share.url).listing()).code == "login_failed"


@pytest.mark.parametrize("encrypt", [False, True])
def test_fsspec_settings_can_ask_for_encryption(share, client, monkeypatch, encrypt):
    sent, send = [], Tcp.send
    monkeypatch.setattr(Tcp, "send", lambda tcp, data: send(tcp, sent.append(data) or data))
    monkeypatch.setitem(conf, "smb", {"encrypt": encrypt})
    run(client(share.url, **share.rig.settings).put("new", b"readable on the wire"))
    assert share.files()["new"] == b"readable on the wire"
    wire = b"".join(data if isinstance(data, bytes) else data.pack() for data in sent)
    assert (b"readable on the wire" in wire) != encrypt


def test_a_missing_share_is_no_missing_folder(share, client):
    smb = client(f"{share.rig.server}/absent/x/", **share.rig.settings)
    assert failure(smb.listing()).code == "bucket_not_found"
    assert failure(smb.store.stat("x")).code == "bucket_not_found"


def test_a_read_only_share_refuses_changes(share, client):
    smb = client(f"{share.rig.server}/shelf/{share.folder}", **share.rig.settings)
    for change in (
        smb.put("new", b"x"),
        smb.store.remove(f"{smb.folder}f"),
        smb.store.make_folder(f"{smb.folder}new/"),
    ):
        assert failure(change).code == "access_denied"
    assert share.rig.tree(share.folder) == {"f": b"f"}


def test_a_refused_port_is_named(client):
    port = free_port()
    refusal = failure(client(f"smb://127.0.0.1:{port}/x/", username="a", password=WRONG).listing())
    assert refusal.code == "connection_failed"
    assert f"{port}/x/ refused" in refusal.message


@pytest.mark.serial
def test_dead_and_silent_connections_are_replaced(share, client):
    with Relay(share.rig.port) as relay:
        url = f"smb://127.0.0.1:{relay.port}/files/{share.folder}"
        smb = client(url, **share.rig.settings)
        assert smb.names() == ["f"]
        relay.cut()
        run(smb.put("g", b"g"))
        relay.cut()
        run(smb.store.remove(f"{smb.folder}f"))
        assert share.files() == {"g": b"g"}

        relay.frozen = True
        threads = {each for each in threading.enumerate() if each.name.endswith(f":{relay.port}")}
        work = engine.Work(smb.listing())
        time.sleep(0.2)
        work.cancel()
        assert work.wait(5)
        assert threads
        for thread in threads:
            thread.join(5)
            assert not thread.is_alive()
        assert failure(client(url, timeout=0.3, **share.rig.settings).listing()).code == "timeout"
        relay.frozen = False
        assert smb.names() == ["g"]

        hasty = client(url, timeout=2, **share.rig.settings)
        assert hasty.names() == ["g"]
        relay.frozen = True
        assert failure(hasty.store.stat(f"{smb.folder}g")).code == "timeout"
