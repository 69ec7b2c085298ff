"""Reaching an FTP server: credentials and TLS."""

import asyncio
import logging
import ssl

import pytest

from nbfileops.stores.pooled.ftp import login
from tests.rigs.base import free_port
from tests.rigs.ftp import PASSWORD
from tests.stores.pooled.support import Answers, failure, run, told

MARKER = "marker-s3cret-4f7"
with_tls = pytest.mark.rigs("pyftpdlib-tls", "vsftpd-tls")


@pytest.fixture
def served(rigs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    place = rigs("pyftpdlib").place()
    place.put("a")
    return place


def as_user(place, login):
    return place.url.replace("tester@", f"{login}@" if login else "")


def passwords_from(place, user):
    return sum(line.startswith(f"{user} PASS") for line in place.rig.commands())


async def many(ftp):
    return await asyncio.gather(*(ftp.listing() for _ in range(20)), return_exceptions=True)


def test_a_wrong_password_is_tried_once_and_shown_nowhere(served, client, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    ftp, before = client(as_user(served, f"mistaken:{MARKER}")), passwords_from(served, "anonymous")

    async def twice():
        return await many(ftp) + await many(ftp)

    faults = run(twice())
    assert {(fault.code, fault.retryable) for fault in faults} == {("login_failed", False)}
    assert (passwords_from(served, "mistaken"), passwords_from(served, "anonymous")) == (1, before)
    assert MARKER not in told(faults[0]) + caplog.text + repr(ftp.store) + str(capfd.readouterr())


def test_a_missing_password_is_asked_for_once(served, client):
    ftp = client(served.url)
    assert "needs a password" in failure(ftp.listing()).message
    assert "was refused" in failure(ftp.listing(), Answers("wrong-one")).message
    answers = Answers(PASSWORD)
    assert all(list(listing) == ["a"] for listing in run(many(ftp), asker=answers))
    assert [question.secret for question in answers.questions] == [True]


def test_anonymous_only_when_asked_for(served, client):
    before = served.rig.commands()
    fault = failure(client(as_user(served, "")).listing())
    assert (fault.code, "--anon" in fault.message) == ("login_failed", True)
    assert served.rig.commands() == before
    assert client(as_user(served, "anonymous")).names() == ["a"]
    public = client(served.url, anon=True, password=PASSWORD)
    assert public.names() == ["a"]
    assert failure(public.put("b", b"")).code == "access_denied"


def test_netrc(served, client, tmp_path):
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login saved password {PASSWORD}\n")
    assert client(as_user(served, "")).names() == ["a"]
    assert client(as_user(served, ""), username="saved").names() == ["a"]
    assert passwords_from(served, "saved") == 2
    assert "needs a password" in failure(client(as_user(served, "other")).listing()).message


def test_a_broken_netrc_is_not_quoted(served, client, tmp_path):
    (tmp_path / ".netrc").write_text(f"machine 127.0.0.1 login saved password two {MARKER}\n")
    fault = failure(client(served.url).listing())
    assert (fault.code, MARKER in told(fault)) == ("bad_account", False)


def test_a_user_name_cannot_carry_a_command(served, client):
    assert failure(client(as_user(served, "a%0D%0ANOOP:dummy-7c1")).listing()).code == "bad_account"


@with_tls
def test_certificates_are_checked(place, client):
    settings = place.rig.settings
    untrusted = client(place.url, **{**settings, "ca_file": None, "password": MARKER})
    misnamed = client(place.url.replace("127.0.0.1", "localhost"), **settings)
    for ftp, cause in ((untrusted, "self-signed"), (misnamed, "mismatch")):
        fault = failure(ftp.listing())
        assert (fault.code, fault.retryable) == ("bad_certificate", False)
        assert cause in fault.message
        assert "ca_file" in fault.message
        assert MARKER not in told(fault)
    assert failure(client(place.url, ca_file="/no/such.pem").listing()).code == "bad_account"


@with_tls
def test_data_is_protected_also_after_a_reconnect(place, client):
    place.put("a")
    ftp = client(place.url, **place.rig.settings)

    def is_protected(session):
        data, _ = session.control.begin(f"RETR /{ftp.folder}a")
        assert data.recv(9) == b"a"
        found = isinstance(data, ssl.SSLSocket)
        session.control.end()
        return found

    assert run(ftp.store.call("", is_protected))
    place.rig.processes[0].stop()
    place.rig.processes[0].start()
    assert run(ftp.store.call("", is_protected))


@with_tls
def test_a_server_that_demands_tls_is_named_as_such(place, client):
    fault = failure(client(place.url.replace("ftps:", "ftp:"), password=PASSWORD).listing())
    assert (fault.code, "Use ftps://" in fault.message) == ("login_failed", True)


def test_there_is_no_falling_back_from_tls(served, client):
    ftp = client(as_user(served, f"careful:{PASSWORD}").replace("ftp:", "ftps:"))
    assert "does not offer TLS" in failure(ftp.listing()).message
    assert passwords_from(served, "careful") == 0


@pytest.mark.rigs("vsftpd-tls")
def test_implicit_tls(place, client, monkeypatch):
    port = free_port()  # Only root could listen on the real one.
    monkeypatch.setattr(login, "IMPLICIT_TLS_PORT", port)
    server = place.rig.serve(port, "implicit_ssl=YES")
    ftp = client(place.url.replace(f":{place.rig.port}/", f":{port}/"), **place.rig.settings)
    run(ftp.put("a", b"sealed"))
    assert run(ftp.get("a")) == b"sealed"
    server.stop()


@pytest.mark.rigs("pyftpdlib-tls")
def test_a_server_that_will_not_protect_data_is_not_used(place, client):
    ftp = client(as_user(place, "clear-data"), **place.rig.settings)
    assert "will not encrypt files" in failure(ftp.listing()).message
