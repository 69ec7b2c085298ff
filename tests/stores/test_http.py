"""The object stores' HTTP client, against servers that misbehave in every way that matters."""

import asyncio
import random
import socket
import ssl
import threading
import time
from base64 import b64encode
from contextlib import suppress

import pytest

from nbfileops.core import engine
from nbfileops.stores.http import server as servers
from nbfileops.stores.http.dialing import Way
from nbfileops.stores.http.server import Server
from tests.rigs.wire import serving, tunnel
from tests.stores.clouds import everything_about, failure, self_signed

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
LARGE = random.Random(1).randbytes(12 << 20)


def sized(body, headers=b""):
    return OK + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body


def reach(url, tls=None, proxy=None, timeout=30):
    return Server(Way(url, proxy, tls, "ca_file"), timeout)


def fetch(server, method="GET", body=(), target="/", headers=None):
    async def exchange():
        response = await server.send(method, target, headers or {}, body)
        return response.status, await response.read()

    return engine.run(exchange())


def once(reply):
    return lambda peer: peer.head() and peer.send(reply)


def echo(peer):
    while head := peer.head():
        fields = dict(line.split(": ", 1) for line in head[1:])
        body = peer.file.read(int(fields.get("Content-Length", 0)))
        peer.send(sized(body or "\n".join(head).encode()))


@pytest.fixture
def trusted(tmp_path):
    """The server's context and the client's."""
    context, authority = self_signed(tmp_path)
    return context, ssl.create_default_context(cafile=authority)


@pytest.fixture(params=["plain", "tls"])
def contexts(request, trusted):
    return trusted if request.param == "tls" else (None, None)


FRAMED = [
    sized(b"0123456789"),
    CHUNKED + b"4\r\n0123\r\n6;note=1\r\n456789\r\n0\r\nTrailer: x\r\n\r\n",
    b"HTTP/1.1 100 Continue\r\nContent-Type: x\r\n\r\n" + sized(b"0123456789"),
]


UNFRAMED = [
    b"HTTP/1.0 200 OK\nServer: old\n\n0123456789",
    OK + b"Transfer-Encoding: identity\r\n\r\n0123456789",
]


@pytest.mark.parametrize("reply", [*FRAMED, *UNFRAMED])
def test_a_reply_is_the_same_however_it_is_framed_and_cut(reply):
    def drip(peer):
        peer.head()
        for byte in reply:
            peer.send(bytes([byte]))
            time.sleep(0.001)

    for script in (once(reply), drip):
        with serving(script) as url:
            assert fetch(reach(url)) == (200, b"0123456789")


@pytest.mark.parametrize("reply", FRAMED)
def test_a_reply_that_is_cut_at_any_byte_is_a_passing_fault(reply):
    def script(peer):
        peer.send(reply[: int(peer.head()[0].split()[1][1:])])

    with serving(script) as url:
        faults = [failure(fetch, reach(url), target=f"/{cut}") for cut in range(len(reply))]
    assert {(fault.code, fault.passing) for fault in faults} == {("connection_failed", True)}


@pytest.mark.parametrize(
    "reply",
    [
        b"SSH-2.0-OpenSSH_9.2\r\n",
        CHUNKED + b"zz\r\n0123\r\n0\r\n\r\n",
        OK + b"Content-Length: 2\r\nContent-Length: 4\r\n\r\n0123",
        sized(b"", b"Note: endless\r\n" * 300_000),
    ],
    ids=["not HTTP", "bad chunk", "two lengths", "endless headers"],
)
def test_a_malformed_reply_is_a_fault(reply):
    with serving(once(reply)) as url:
        assert failure(fetch, reach(url)).code == "connection_failed"


@pytest.mark.parametrize(
    ("method", "first", "body"),
    [
        ("GET", sized(b"first") + sized(b"stray"), b"first"),
        ("GET", sized(b"first") + b"HTTP/1.1 2", b"first"),
        ("HEAD", sized(b"stray"), b""),
    ],
)
def test_stray_bytes_never_become_the_next_reply(method, first, body):
    connections = []

    def script(peer):
        connections.append(peer)
        while head := peer.head():
            peer.send(sized(b"second") if "/next" in head[0] else first)

    with serving(script) as url:
        server = reach(url)
        assert fetch(server, method) == (200, body)
        assert fetch(server, target="/next") == (200, b"second")
    assert len(connections) == 2


def test_replies_without_a_body_keep_their_connection():
    connections = []

    def script(peer):
        connections.append(peer)
        for reply in (OK + b"Content-Length: 7\r\n\r\n", CHUNKED, b"HTTP/1.1 204 None\r\n\r\n"):
            peer.head()
            peer.send(reply)

    with serving(script) as url:
        server = reach(url)
        replies = [fetch(server, method) for method in ("HEAD", "HEAD", "DELETE")]
    assert (replies, len(connections)) == ([(200, b""), (200, b""), (204, b"")], 1)


def test_many_requests_at_once_each_get_their_own_reply_though_some_are_cancelled(contexts):
    draw = random.Random(2)
    bodies = [draw.randbytes(draw.choice([1, 900, 70_000, 400_000])) for _ in range(300)]

    async def one(body):
        with suppress(TimeoutError):
            async with asyncio.timeout(draw.choice([None, None, 0.001, 0.005])):
                return await (await server.send("PUT", "/", {}, [body])).read() == body

    with serving(echo, contexts[0]) as url:
        server = reach(url, contexts[1])
        outcomes = engine.run(engine.each(bodies, one, 16))
    assert set(outcomes) == {True, None}


def test_a_slow_reader_holds_the_sender_back_and_loses_nothing(contexts):
    async def read():
        response = await server.send("GET", "/", {})
        chunks, most = [], 0
        await asyncio.sleep(0.3)
        async for chunk in response:
            most = max(most, response.unread + len(chunk))
            chunks.append(chunk)
            await asyncio.sleep(0.002)
        return b"".join(chunks), most

    with serving(once(sized(LARGE, b"Connection: close\r\n")), contexts[0]) as url:
        server = reach(url, contexts[1])
        body, most = engine.run(read())
    assert body == LARGE
    assert most < 4 << 20


def test_a_refusal_that_comes_before_the_upload_ends_is_heard(contexts):
    heard = threading.Event()

    def script(peer):
        if peer.head()[0].startswith("PUT"):
            peer.send(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno")
            heard.wait(30)
        else:
            peer.send(sized(b"afresh"))

    with serving(script, contexts[0]) as url:
        server = reach(url, contexts[1])
        assert fetch(server, "PUT", [LARGE, LARGE]) == (403, b"no")
        assert fetch(server) == (200, b"afresh")
        heard.set()


def test_a_success_that_comes_before_the_upload_ends_is_none():
    heard = threading.Event()
    with serving(lambda peer: (once(sized(b""))(peer), heard.wait(30))) as url:
        assert failure(fetch, reach(url), "PUT", [LARGE] * 3).code == "connection_failed"
        heard.set()


def test_a_header_that_is_not_utf8_can_be_sent_on():
    with serving(once(sized(b"", b"Name: caf\xe9\r\n"))) as url, serving(echo) as other:
        name = engine.run(reach(url).send("HEAD", "/", {})).headers["name"]
        assert fetch(reach(other), headers={"Name": name})[1].decode().endswith("caf\ufffd")


def test_a_server_that_hangs_up_on_a_slow_reader_of_tls_logs_nothing(trusted, caplog):
    async def read(size):
        response = await reach(url, trusted[1]).send("GET", f"/{size}", {})
        await asyncio.sleep(0.3)
        return sum([len(chunk) async for chunk in response])

    def script(peer):
        peer.send(sized(LARGE[: int(peer.head()[0].split()[1][1:])], b"Connection: close\r\n"))

    sizes = list(range(1 << 20, 3 << 19, 1 << 14))
    with serving(script, trusted[0]) as url:
        assert engine.run(engine.each(sizes, read, len(sizes))) == sizes
    assert not caplog.text


def test_a_hang_up_during_an_upload_is_a_fault_and_logs_nothing(contexts, caplog):
    with serving(lambda peer: peer.head(), contexts[0]) as url:
        fault = failure(fetch, reach(url, contexts[1]), "PUT", [LARGE])
    assert (fault.code, fault.passing, caplog.text) == ("connection_failed", True, "")


def test_only_silence_is_a_timeout():
    def script(peer):
        stalls = "stall" in peer.head()[0]
        peer.send(OK + b"Content-Length: 30\r\n\r\n")
        for _ in range(30 - stalls):
            peer.send(b"x")
            time.sleep(0 if stalls else 0.05)
        peer.head()

    with serving(script) as url:
        assert fetch(reach(url, timeout=1)) == (200, b"x" * 30)
        assert failure(fetch, reach(url, timeout=0.2), target="/stall").code == "timeout"


def test_an_unused_connection_is_closed(monkeypatch):
    monkeypatch.setattr(servers, "IDLE", 0.05)
    closed = threading.Event()
    with serving(lambda peer: (echo(peer), closed.set())) as url:
        fetch(server := reach(url))
        assert closed.wait(30)
        assert fetch(server)[0] == 200


@pytest.mark.parametrize(
    "given",
    [
        {"headers": {"A": "b\r\nC: d"}},
        {"headers": {"A\n": "b"}},
        {"headers": {"A": "\udce9"}},
        {"target": "/a HTTP/1.1"},
    ],
)
def test_text_cannot_add_to_a_request(given):
    heads = []
    with serving(lambda peer: heads.append(peer.head())) as url:
        assert failure(fetch, reach(url), **given).code == "bad_input"
    assert not heads


def test_new_connections_share_a_look_up_and_try_each_address(monkeypatch):
    asked = []

    def look_up(host, port, *_):
        asked.append(host)
        kind = (socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP, "")
        return [(*kind, deaf.getsockname()), (*kind, ("127.0.0.1", port))]

    async def status(_):
        return (await server.send("HEAD", "/", {})).status

    with serving(once(sized(b""))) as url, socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(socket, "getaddrinfo", look_up)
        server = reach(url.replace("127.0.0.1", "localhost"))
        assert engine.run(engine.each(range(20), status, 20)) == [200] * 20
    assert asked == ["localhost"]


def test_the_certificate_must_be_for_that_host(trusted):
    with serving(echo, trusted[0]) as url:
        fault = failure(fetch, reach(url.replace("127.0.0.1", "localhost"), trusted[1]))
    assert (fault.code, fault.passing) == ("bad_certificate", False)


LOGIN = f"Proxy-Authorization: Basic {b64encode(b'me:p@ss').decode()}"


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_a_tunnel_carries_tls_and_keeps_the_proxys_login_to_itself(trusted, secure_proxy):
    heads = []
    with (
        serving(echo, trusted[0]) as url,
        serving(tunnel(heads), trusted[0] if secure_proxy else None) as proxy,
    ):
        server = reach(url, trusted[1], proxy.replace("//", "//me:p%40ss@"))
        seen = fetch(server, target="/a/../b")[1].decode()
        assert fetch(server, "PUT", [LARGE[: 1 << 20]]) == (200, LARGE[: 1 << 20])
    host = url.removeprefix("https://")
    assert heads == [[f"CONNECT {host} HTTP/1.1", f"Host: {host}", LOGIN]]
    assert seen == f"GET /a/../b HTTP/1.1\nHost: {host}\nUser-Agent: nbfileops"


def test_a_certificate_is_checked_through_a_tunnel(trusted):
    with serving(echo, trusted[0]) as url, serving(tunnel([])) as proxy:
        fault = failure(fetch, reach(url, ssl.create_default_context(), proxy))
    assert fault.code == "bad_certificate"


def test_plain_requests_go_to_the_proxy_with_its_login():
    with serving(echo) as proxy:
        seen = fetch(reach("http://localhost", proxy=proxy.replace("http://", "me:p%40ss@")))[1]
    lines = seen.decode().splitlines()
    assert (lines[0], lines[-1]) == ("GET http://localhost/ HTTP/1.1", LOGIN)


def test_a_proxy_that_refuses_or_is_misspelled_shows_no_password(trusted):
    refusal = b"HTTP/1.1 407 Who\r\nContent-Length: 3\r\n\r\nwho"
    with serving(once(refusal)) as proxy:
        proxy = proxy.replace("//", "//me:" + "hush" * 2 + "@")
        refused = failure(fetch, reach("https://localhost", trusted[1], proxy))
    assert ("407" in refused.message, refused.passing) == (True, False)
    for wrong in (proxy.replace("http", "socks5"), f"{proxy}x"):
        misspelled = failure(reach, "https://localhost", trusted[1], wrong)
        assert "http://host:port" in misspelled.message
        assert "hush" * 2 not in everything_about(refused) + everything_about(misspelled)
