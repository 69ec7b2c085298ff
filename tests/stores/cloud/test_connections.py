"""Connections that are refused, cut, silent or not to be trusted, for both stores."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
import threading

import pytest

import nbfileops
from nbfileops.core import engine
from nbfileops.stores import http_session
from nbfileops.stores.cloud.parts import PartedUpload
from nbfileops.stores.contract import WriteOptions
from nbfileops.stores.locations import Resolver
from tests.rigs.azure import KEY
from tests.rigs.azure_stub import AzureStub
from tests.rigs.gcs import key_file
from tests.rigs.gcs_stub import GcsStub
from tests.rigs.http_stub import HangUp
from tests.stores.cloud.clouds import client_at, everything_about, failure, self_signed

MARKER = "marker-that-must-show-nowhere"


@pytest.fixture(params=["azure", "gcs"])
def served(request, tmp_path):
    with AzureStub() if request.param == "azure" else GcsStub("lake") as stub:
        if request.param == "azure":
            client = client_at("az://lake/", endpoint_url=stub.endpoint, account_key=KEY)
        else:
            file = key_file(tmp_path, stub.origin)
            client = client_at("gs://lake/", endpoint_url=stub.origin, service_account_file=file)
        client.write("f", b"0123456789")
        yield stub, client


def signed_store(endpoint, timeout=30):
    """One whose every URL holds a secret."""
    settings = {"account_name": "a", "sas_token": f"sv=1&sig={MARKER}", "endpoint_url": endpoint}
    nbfileops.add_account("signed", "az://lake/", **settings)
    return Resolver(timeout=timeout).resolve("az://lake/").store


@pytest.fixture
def port():
    """Bound, so that it is ours; nothing listens until the test says so."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound


def endpoint_of(bound):
    return f"http://127.0.0.1:{bound.getsockname()[1]}"


def hang_up_once(stub):
    def fault(call):
        stub.fault = None
        raise HangUp

    stub.fault = fault
    stub.calls.clear()


def test_a_dead_connection_is_replaced_for_a_read(served):
    stub, client = served
    for action in (client.stat, client.read):
        hang_up_once(stub)
        assert action("f")


def test_a_change_that_may_have_happened_is_not_repeated(served):
    stub, client = served
    entry = client.stat("f")
    for change in (lambda: client.write("g", b"x"), lambda: client.remove("f", expected=entry)):
        hang_up_once(stub)
        fault = failure(change)
        assert (fault.code, fault.retryable, len(stub.calls)) == ("connection_failed", True, 1)


def test_connections_are_kept_but_not_over_a_sleep(served, monkeypatch):
    stub, client = served
    serving = []
    stub.fault = lambda call: serving.append(threading.current_thread())
    client.stat("f")
    client.stat("f")
    monkeypatch.setattr(http_session, "IDLE", -1)
    client.stat("f")
    assert serving[0] is serving[1] is not serving[2]


def test_a_body_that_is_cut_short_is_a_fault(served):
    stub, client = served

    def cut(call):
        answer = stub.answer(call)
        if answer.body == b"0123456789" and call.method == "GET":
            answer.body, answer.headers["Content-Length"] = b"01234", 10
        return answer

    stub.fault = cut
    fault = failure(client.read, "f")
    assert (fault.code, fault.retryable) == ("connection_failed", True)


def test_a_refused_port_and_a_silent_server(port, caplog):
    caplog.set_level(logging.DEBUG)
    refused = failure(engine.run, signed_store(endpoint_of(port)).stat("f"))
    assert (refused.code, "refused" in refused.message) == ("connection_failed", True)
    port.listen()
    store = signed_store(endpoint_of(port), timeout=0.2)

    async def upload():
        staged = await store.write("f", WriteOptions())
        await staged.write(bytes(8 << 20))  # More than the sockets take unread.
        await staged.finish()
        await staged.commit()

    silent = [failure(engine.run, call) for call in (store.stat("f"), upload())]
    assert {(fault.code, fault.retryable) for fault in silent} == {("timeout", True)}
    assert MARKER not in "".join(map(everything_about, [refused, *silent])) + caplog.text


def test_an_interrupt_does_not_wait_for_a_silent_server(port):
    port.listen()
    port.settimeout(30)
    work = engine.Work(signed_store(endpoint_of(port), timeout=600).stat("f"))
    with port.accept()[0] as connection:
        connection.settimeout(30)
        assert connection.recv(1 << 16).startswith(b"HEAD")
        work.cancel()
        assert work.wait(10)
        assert connection.recv(1) == b""  # Closed, not put back.


def test_certificates_are_checked(tmp_path, monkeypatch):
    context, authority = self_signed(tmp_path)
    with AzureStub(tls=context) as stub:
        fault = failure(engine.run, signed_store(stub.endpoint).stat("f"))
        assert (fault.code, fault.retryable, stub.calls) == ("bad_certificate", False, [])
        assert MARKER not in everything_about(fault)
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", authority)  # The cure works without a restart.
        assert failure(engine.run, signed_store(stub.endpoint).stat("f")).code == "login_failed"
        assert len(stub.calls) == 1


def test_the_environments_proxy_is_used_except_for_this_machine(port, monkeypatch):
    with AzureStub() as proxy:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.port}")
        for endpoint in (endpoint_of(port), "http://azure.invalid"):
            failure(engine.run, signed_store(endpoint).stat("f"))
        assert [call.path for call in proxy.calls] == ["http://azure.invalid/lake/f"]


class Parts(PartedUpload):
    def __init__(self, failing=None):
        super().__init__(part_size=10, at_once=3)
        self.failing, self.sent, self.most_held, self.published = failing, {}, 0, False

    async def send_part(self, index, data):
        await asyncio.sleep(0.001)
        self.most_held = max(self.most_held, self.size - 10 * len(self.sent))
        if index == self.failing:
            raise ConnectionError
        self.sent[index] = b"".join(data)

    async def publish(self):
        self.published = True

    async def run(self, data):
        for start in range(0, len(data), 7):
            await self.write(data[start : start + 7])
        await self.finish()


def test_parts_go_side_by_side_and_hold_the_writer_back():
    upload, data = Parts(), bytes(range(256))
    engine.run(upload.run(data))
    assert b"".join(data for _, data in sorted(upload.sent.items())) == data
    assert 30 < upload.most_held <= 47


def test_nothing_is_published_after_a_part_has_failed():
    upload = Parts(failing=2)
    for step in (upload.run(bytes(99)), upload.finish(), upload.commit()):
        with pytest.raises(ConnectionError):
            engine.run(step)
    assert not upload.published


@pytest.mark.parametrize("lost", ["upload", "copy", "delete"])
def test_rows_tell_the_truth_when_the_reply_to_a_change_is_lost(served, tmp_path, lost):
    stub, client = served
    url, file = client.store.url, tmp_path / "f"
    file.write_bytes(b"0123456789")

    def lose_reply(call):
        is_change = call.method not in ("GET", "HEAD") and call.query.get("comp") != "block"
        if is_change and (call.method == "DELETE") == (lost == "delete"):
            stub.fault = None
            stub.answer(call)
            raise HangUp

    stub.fault = lose_reply
    rows = nbfileops.move(file if lost == "upload" else url("f"), url("g"), on_error="report")
    assert (stub.fault, list(rows["status"]), client.read("g")) == (None, ["moved"], b"0123456789")
    assert not (file.exists() if lost == "upload" else client.stat("f"))


def test_public_authorities_are_trusted_where_the_system_names_none(tmp_path):
    nothing = dict.fromkeys(("SSL_CERT_FILE", "SSL_CERT_DIR"), str(tmp_path / "none"))
    program = f"import {http_session.__name__} as h; assert h.tls_context(None, '').get_ca_certs()"
    subprocess.run([sys.executable, "-c", program], env=os.environ | nothing, check=True)
