"""What the stores rely on from aiohttp, against servers that misbehave."""

import asyncio
import gzip
import random
import ssl
import subprocess
import sys
import threading
import time
from base64 import b64encode
from contextlib import suppress

import pytest

from nbfileops.base.tasks import each
from nbfileops.core import engine
from nbfileops.stores.http_session import Http
from tests.rigs.wire import serving, tunnel
from tests.stores.cloud.clouds import everything_about, failure, self_signed

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
LARGE = random.Random(1).randbytes(12 << 20)


def sized(body, headers=b""):
    return OK + headers + b"Content-Length: %d\r\n\r\n" % len(body) + body


def reach(url, tls=None, proxy=None, timeout=30):
    """Gives a function that starts a request to that server."""
    http = Http(timeout, tls, "ca_file", proxy)

    def send(method="GET", body=(), target="/", headers=None):
        return http.send(method, url + target, headers or {}, body)

    return send


def fetch(server, *request, **more):
    async def exchange():
        response = await server(*request, **more)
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


@pytest.mark.parametrize("reply", FRAMED)
def test_a_reply_that_is_cut_at_any_byte_is_a_retryable_failure(reply):
    def script(peer):
        peer.send(reply[: int(peer.head()[0].split()[1][1:])])

    with serving(script) as url:
        faults = [failure(fetch, reach(url), target=f"/{cut}") for cut in range(len(reply))]
    assert {(fault.code, fault.retryable) for fault in faults} == {("connection_failed", True)}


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


@pytest.mark.parametrize("stray", [sized(b"stray"), b"HTTP/1.1 2"])
def test_stray_bytes_never_become_the_next_reply(stray):
    def script(peer):
        while head := peer.head():
            peer.send(sized(b"second") if "/next" in head[0] else sized(b"first") + stray)

    with serving(script) as url:
        assert fetch(reach(url)) == (200, b"first")
        assert fetch(reach(url), target="/next") == (200, b"second")


def test_what_a_server_says_between_requests_is_no_reply():
    read, said = threading.Event(), threading.Event()

    def script(peer):
        peer.send(sized(peer.head()[0].encode()))
        read.wait(30)
        peer.send(sized(b"stray"))
        said.set()
        peer.head()

    with serving(script) as url:
        fetch(reach(url))
        read.set()
        said.wait(30)
        engine.run(asyncio.sleep(0.05))
        assert fetch(reach(url), target="/next") == (200, b"GET /next HTTP/1.1")


@pytest.mark.parametrize("size", [0, 5, 100_000])
def test_a_request_is_sent_as_it_was_signed(size, tmp_path, monkeypatch):
    def script(peer):
        while head := peer.head():
            heads.append(head)
            peer.file.read(size)
            peer.send(sized(b"", b"Set-Cookie: a=b\r\n"))

    (tmp_path / "netrc").write_text("default login me password mine")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    heads, target = [], "//a//b/../%2e%2F%7E%41+?x=%2f&y"
    with serving(script) as url:
        url = url.replace("127.0.0.1", "localhost")  # No jar takes cookies from a number.
        for _ in range(2):
            fetch(reach(url), "PUT", [bytes(size)], target)
    host = url.removeprefix("http://")
    sent = [f"Host: {host}", "User-Agent: nbfileops", f"Content-Length: {size}"]
    assert heads == [[f"PUT {target} HTTP/1.1", *sent]] * 2


def test_a_reply_is_neither_followed_nor_unpacked():
    packed = gzip.compress(b"text")
    reply = sized(packed, b"Location: /other\r\nContent-Encoding: gzip\r\n")
    with serving(once(reply.replace(b"200", b"307", 1))) as url:
        assert fetch(reach(url)) == (307, packed)


@pytest.mark.parametrize(("method", "sent"), [("PUT", 1), ("DELETE", 1), ("POST", 1), ("GET", 2)])
def test_only_a_read_is_sent_again_when_a_reused_connection_breaks(method, sent):
    def script(peer):
        while (head := peer.head()) and "/first" in head[0]:
            peer.send(sized(b""))
        heads.extend(head[:1])

    heads = []
    with serving(script) as url:
        fetch(reach(url), target="/first")
        assert failure(fetch, reach(url), method).code == "connection_failed"
    assert heads == [f"{method} / HTTP/1.1"] * sent


def test_all_the_metadata_that_azure_allows_fits_in_a_reply():
    fields = b"".join(b"x-ms-meta-m%d: v\r\n" % number for number in range(1500))
    with serving(once(sized(b"", fields + b"x-ms-meta-long: %s\r\n" % (b"v" * 8188)))) as url:
        assert len(engine.run(reach(url)("HEAD")).headers) == 1502


def test_neither_a_fork_nor_the_exit_complains_of_open_connections():
    program = """
import asyncio, gc, os, sys
from nbfileops.core import engine
from nbfileops.stores.http_session import Http

async def fetch():
    return await (await Http(30, None, "").send("GET", sys.argv[1], {})).read()

assert engine.run(fetch())
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
gc.collect()
assert engine.run(fetch())
"""
    with serving(echo) as url:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", program, url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_many_requests_at_once_each_get_their_own_reply_though_some_are_cancelled(contexts):
    draw = random.Random(2)
    bodies = [draw.randbytes(draw.choice([1, 900, 70_000, 400_000])) for _ in range(300)]

    async def one(body):
        with suppress(TimeoutError):
            async with asyncio.timeout(draw.choice([None, None, 0.001, 0.005])):
                return await (await server("PUT", [body])).read() == body

    with serving(echo, contexts[0]) as url:
        server = reach(url, contexts[1])
        outcomes = engine.run(each(bodies, one, 16))
    assert set(outcomes) == {True, None}


@pytest.mark.serial
def test_a_slow_reader_holds_the_sender_back_and_is_no_timeout(contexts):
    def script(peer):
        peer.head()
        peer.send(sized(LARGE * 4, b"Connection: close\r\n"))
        sent.set()

    async def read():
        response = await server()
        await asyncio.sleep(1.2)
        assert not sent.is_set()
        return await response.read()

    sent = threading.Event()
    with serving(script, contexts[0]) as url:
        server = reach(url, contexts[1], timeout=1)
        assert engine.run(read()) == LARGE * 4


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
        name = engine.run(reach(url)("HEAD")).headers["name"]
        assert fetch(reach(other), headers={"Name": name})[1].decode().endswith("caf\ufffd")


def test_a_server_that_hangs_up_on_a_slow_reader_of_tls_logs_nothing(trusted, caplog):
    async def read(size):
        response = await reach(url, trusted[1])(target=f"/{size}")
        await asyncio.sleep(0.3)
        return sum([len(chunk) async for chunk in response])

    def script(peer):
        peer.send(sized(LARGE[: int(peer.head()[0].split()[1][1:])], b"Connection: close\r\n"))

    sizes = list(range(1 << 20, 3 << 19, 1 << 14))
    with serving(script, trusted[0]) as url:
        assert engine.run(each(sizes, read, len(sizes))) == sizes
    assert not caplog.text


def test_a_hang_up_during_an_upload_is_a_fault_and_logs_nothing(contexts, caplog):
    with serving(lambda peer: peer.head(), contexts[0]) as url:
        fault = failure(fetch, reach(url, contexts[1]), "PUT", [LARGE])
    assert (fault.code, fault.retryable, caplog.text) == ("connection_failed", True, "")


@pytest.mark.serial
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


@pytest.mark.parametrize("pieces", [[b"small"], [bytes(100_000)], [LARGE] * 3], ids=len)
def test_an_upload_that_stalls_is_a_timeout(contexts, pieces):
    over = threading.Event()
    with serving(lambda peer: over.wait(60), contexts[0]) as url:
        server = reach(url, contexts[1], timeout=0.2)
        assert failure(fetch, server, "PUT", pieces).code == "timeout"
        over.set()


@pytest.mark.serial
def test_an_upload_that_waits_for_its_source_is_no_timeout():
    async def source():
        yield b"one"
        await asyncio.sleep(1.2)
        yield b"two"

    def script(peer):
        peer.head()
        peer.send(sized(" ".join(peer.head()).encode()))

    with serving(script) as url:
        assert fetch(reach(url, timeout=1), "PUT", source()) == (200, b"3 one 3 two 0")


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


def test_the_certificate_must_be_for_that_host(trusted):
    with serving(echo, trusted[0]) as url:
        fault = failure(fetch, reach(url.replace("127.0.0.1", "localhost"), trusted[1]))
    assert (fault.code, fault.retryable) == ("bad_certificate", False)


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
    assert [(head[0], LOGIN in head) for head in heads] == [(f"CONNECT {host} HTTP/1.1", True)]
    assert seen == f"GET /a/../b HTTP/1.1\nHost: {host}\nUser-Agent: nbfileops"


def test_a_certificate_is_checked_through_a_tunnel(trusted):
    with serving(echo, trusted[0]) as url, serving(tunnel([])) as proxy:
        fault = failure(fetch, reach(url, ssl.create_default_context(), proxy))
    assert fault.code == "bad_certificate"


def test_plain_requests_go_to_the_proxy_with_its_login():
    with serving(echo) as proxy:
        server = reach("http://localhost", proxy=proxy.replace("http://", "me:p%40ss@"))
        seen = fetch(server, target="/a//../b")[1]
    lines = seen.decode().splitlines()
    assert (lines[0], LOGIN in lines) == ("GET http://localhost/a//../b HTTP/1.1", True)


def test_a_proxy_that_refuses_or_is_misspelled_shows_no_password(trusted):
    refusal = b"HTTP/1.1 407 Who\r\nContent-Length: 3\r\n\r\nwho"
    with serving(once(refusal)) as proxy:
        proxy = proxy.replace("//", "//me:" + "hush" * 2 + "@")
        refused = failure(fetch, reach("https://localhost", trusted[1], proxy))
    assert ("407" in refused.message, refused.retryable) == (True, False)
    for wrong in (proxy.replace("http", "socks5"), f"{proxy}x"):
        misspelled = failure(reach, "https://localhost", trusted[1], wrong)
        assert "http://host:port" in misspelled.message
        assert "hush" * 2 not in everything_about(refused) + everything_about(misspelled)
