"""Which endpoint and credentials a Google location gets, and how a login fails."""

import asyncio
import json
import logging
import threading
from base64 import urlsafe_b64decode
from urllib.parse import parse_qs

import pytest
from fsspec.config import conf

from nbfileops.core import engine
from nbfileops.stores.cloud import tokens
from nbfileops.stores.cloud.gcs import login
from nbfileops.stores.locations import Resolver
from tests.rigs.gcs import key_file
from tests.rigs.gcs_stub import OAUTH, TOKEN, GcsStub, refused
from tests.rigs.http_stub import Answer
from tests.stores.cloud.clouds import client_at, everything_about, failure

MARKER = "a-marker-that-must-show-nowhere"


@pytest.fixture
def stub(monkeypatch):
    with GcsStub("b") as started:
        monkeypatch.setattr(login, "TOKEN_URI", f"{started.origin}/token")
        started.put("b", "f", b"data")
        yield started


def at(stub, **settings):
    return client_at("gs://b/", endpoint_url=stub.origin, **settings)


def forms(stub):
    return [parse_qs(call.body.decode()) for call in stub.calls if call.path == "/token"]


def stat_often(client):
    async def stats():
        calls = (client.store.stat("f") for _ in range(10))
        return await asyncio.gather(*calls, return_exceptions=True)

    return engine.run(stats())


def test_a_service_account_logs_in_once_with_its_scopes(stub, tmp_path):
    file = key_file(tmp_path, stub.origin)
    client = at(stub, service_account_file=file, scopes="devstorage.read_only")
    assert {entry.size for entry in stat_often(client)} == {4}
    [form] = forms(stub)
    claims = json.loads(urlsafe_b64decode(form["assertion"][0].split(".")[1] + "=="))
    assert claims["scope"] == "https://www.googleapis.com/auth/devstorage.read_only"


def test_a_refresh_token_is_renewed_when_it_runs_out(stub, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(tokens, "EARLY", 3600)
    monkeypatch.setattr(tokens, "PAUSE", 0)
    client = at(stub, **OAUTH)
    assert client.stat("f") == client.stat("f")
    assert ["scope" in form for form in forms(stub)] == [False, False]
    for secret in (TOKEN, OAUTH["client_secret"], OAUTH["refresh_token"]):
        assert secret not in caplog.text


def test_a_token_that_the_store_turns_down_is_not_kept(stub, monkeypatch):
    monkeypatch.setattr(tokens, "PAUSE", 0)
    client = at(stub, **OAUTH)
    stub.fault = lambda call: call.path != "/token" and refused(401, "authError", "No").answer
    assert failure(client.stat, "f").code == "login_failed"
    stub.fault = None
    assert (client.read("f"), len(forms(stub))) == (b"data", 2)


@pytest.mark.parametrize("body", [b"", b'{"access_to', b"<html>A proxy's page</html>"])
def test_a_login_reply_that_is_cut_is_worth_another_try(stub, body):
    stub.fault = lambda call: call.path == "/token" and Answer(200, body)
    raised = failure(at(stub, **OAUTH).stat, "f")
    assert (raised.code, raised.retryable) == ("connection_failed", True)


def test_a_refused_login_is_tried_once_and_never_goes_anonymous(stub, caplog):
    caplog.set_level(logging.DEBUG)
    stub.public.add("b")
    client = at(stub, **OAUTH | {"refresh_token": MARKER})
    faults = stat_often(client)
    assert {(fault.code, fault.retryable) for fault in faults} == {("login_failed", False)}
    assert "invalid_grant" in faults[0].message
    assert MARKER not in everything_about(faults[0]) + caplog.text + repr(vars(client.store))
    assert [call.path for call in stub.calls] == ["/token"]


@pytest.mark.parametrize("contents", [None, "", "[]", "{}", f'{{"private_key": "{MARKER}"', "\xff"])
def test_a_file_that_is_no_key_is_named(stub, tmp_path, contents):
    file = tmp_path / "key.json"
    if contents is not None:
        file.write_text(contents, encoding="latin-1")
    fault = failure(at(stub, service_account_file=file).list)
    assert (fault.code, str(file) in fault.message, stub.calls) == ("login_failed", True, [])
    assert MARKER not in everything_about(fault)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_file_as_windows_saves_it(stub, tmp_path, encoding):
    file = key_file(tmp_path, stub.origin)
    file.write_text(file.read_text(), encoding=encoding)
    assert at(stub, service_account_file=file).read("f") == b"data"


def test_faulty_accounts_name_their_fault(stub):
    assert "refresh_token" in failure(at(stub, client_id="a", client_secret=MARKER).list).message
    pasted = failure(at(stub, service_account_file=f'{{"private_key": "{MARKER}"}}').list)
    assert ("path" in pasted.message, MARKER in everything_about(pasted)) == (True, False)
    plain = client_at("gs://b/", endpoint_url="http://storage.example", **OAUTH)
    assert "not encrypted" in failure(lambda: plain.store.api.tokens).message


def test_default_credentials_are_used_and_their_lack_is_never_anonymous(
    stub, tmp_path, monkeypatch
):
    monkeypatch.setattr("google.auth._default._get_gce_credentials", lambda *_, **__: (None, None))
    stub.public.add("b")
    fault = failure(at(stub).list)
    assert (fault.code, "gcloud" in fault.message, stub.calls) == ("login_failed", True, [])
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "missing.json"))
    assert "missing.json" in failure(at(stub).list).message
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(key_file(tmp_path, stub.origin)))
    assert at(stub).read("f") == b"data"
    assert stub.calls[-1].headers["Authorization"] == f"Bearer {TOKEN}"


def test_fsspecs_settings_need_no_account(stub, tmp_path, monkeypatch):
    token = str(key_file(tmp_path, stub.origin))
    settings = {"endpoint_url": stub.origin, "token": token, "requester_pays": "payer"}
    monkeypatch.setitem(conf, "gcs", settings)
    assert client_at("gs://b/").read("f") == b"data"
    assert stub.calls[-1].query["userProject"] == "payer"


def test_no_credentials_are_sent_only_when_that_is_asked_for(stub, monkeypatch):
    assert failure(at(stub, anon=True, **OAUTH).read, "f").code == "access_denied"
    stub.public.add("b")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{stub.port}")
    store = Resolver().resolve("gs://b/", account="").store
    assert engine.run(store.stat("f")).size == 4
    assert not any("Authorization" in call.headers for call in stub.calls)
    assert engine.run(store.identity("f")) == at(stub, **OAUTH).identity("f")


def test_listing_buckets_needs_a_project(stub):
    assert "project" in failure(client_at("gs://", endpoint_url=stub.origin, **OAUTH).list).message
    assert set(client_at("gs://", endpoint_url=stub.origin, project="p", **OAUTH).list()) == {"b/"}


def test_a_login_that_never_answers_can_be_interrupted_and_holds_no_exit(stub):
    asked, released = threading.Event(), threading.Event()
    stub.fault = lambda call: asked.set() or (released.wait(60) and None)
    work = engine.Work(at(stub, **OAUTH).store.stat("f"))
    assert asked.wait(30)
    work.cancel()
    assert work.wait(10)
    assert {t.daemon for t in threading.enumerate() if t.name == "nbfileops-login"} == {True}
    released.set()
