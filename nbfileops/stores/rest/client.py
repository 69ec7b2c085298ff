"""Requests to one endpoint of S3, Azure or Google, at the pace that it bears."""

import asyncio
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi

from nbfileops.stores.descriptors import budget
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.http.connection import Pieces
from nbfileops.stores.http.dialing import Way
from nbfileops.stores.http.response import Response
from nbfileops.stores.http.server import Server
from nbfileops.stores.rest.network import is_this_machine
from nbfileops.stores.rest.pace import Throttle

MOST_TRIES = 20  # For a request that is throttled while others get through.
_S3_THROTTLED = re.compile(
    rb"\s*(<\?xml[^>]*>\s*)?<Error\b.*?<Code>"
    rb"(SlowDown\w*|RequestLimitExceeded|TooManyRequests|(KMS\.)?Throttling\w*)</Code>",
    re.DOTALL,
)
_GOOGLE_THROTTLED = re.compile(rb'"reason":\s*"(userR|r)ateLimitExceeded"')


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    method: str
    url: str  # Encoded, and sent as it is. It may hold a signature.
    headers: Mapping[str, str]
    body: bytes | Pieces = b""
    repeatable: bool = False  # A change that does no harm twice; reads always are.
    sign: Callable[[], Mapping[str, str]] | None = None  # Gives the headers, after any wait.


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    """Of one that is streamed, iterate over the body, and `release` it in the end."""

    status: int
    headers: Mapping[str, str]
    body: bytes = b""
    unread: Response | None = None

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def passing(self) -> bool:
        return self.status in (408, 429, 500, 502, 503, 504)

    def is_throttled(self) -> bool:
        """The service itself turned the request away, so it had no effect."""
        if self.status == 429 or self.headers.get("x-ms-error-code") == "ServerBusy":
            return True
        if self.status in (403, 503) and _GOOGLE_THROTTLED.search(self.body):
            return True
        return bool(_S3_THROTTLED.match(self.body))  # Slow calls say it under status 200.

    async def read(self) -> bytes:
        return await self.unread.read() if self.unread else self.body

    def release(self) -> None:
        if self.unread:
            self.unread.release()

    def __aiter__(self) -> "Reply":
        return self

    async def __anext__(self) -> bytes:
        if self.unread is None:
            raise StopAsyncIteration
        return await anext(self.unread)


def with_query(url: str, query: Mapping[str, object]) -> str:
    """Parameters that are None or empty are left out."""
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{url}?{urlencode(given, quote_via=quote)}" if given else url


def is_loopback(url: str) -> bool:
    return is_this_machine(urlsplit(url).hostname or "")


def checked_endpoint(url: str, setting: str) -> str:
    """Without a trailing slash. The text is not repeated, as it may be a misplaced secret."""
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        plain = not (parts.query or parts.fragment or "@" in parts.netloc) and parts.port != 0
        if parts.scheme in ("http", "https") and parts.hostname and plain:
            return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
    raise error("bad_account", f"{setting} should look like https://host:port.")


@cache
def _trust(bundle: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=bundle)
    if not bundle:  # As the clouds' libraries do: Python on macOS may know no authority at all.
        context.load_verify_locations(certifi.where())
    return context


class Client:
    def __init__(self, endpoint: str, timeout: float, way: Way | None = None) -> None:
        self._endpoint, self._timeout, self._way = urlsplit(endpoint), timeout, way
        self._origin = f"{self._endpoint.scheme}://{self._endpoint.netloc}"
        self._server: Server | None = None
        self._way_is_known = False
        self._throttle = Throttle(timeout)

    async def send(self, request: Request, *, stream: bool = False) -> Reply:
        """Waits out throttling. With `stream`, the body of a success is left unread."""
        throttle = self._throttle
        for _ in range(MOST_TRIES):
            entered = await throttle.enter()
            try:
                async with budget().requests:
                    reply = await self._exchange(request, stream)
                throttled = reply.is_throttled()
                if not throttled and reply.status != 503:
                    throttle.speed_up()
                    break
                worth_it = throttle.back_off(entered, reply.headers.get("Retry-After", ""))
                # A gateway may answer 503 after it has passed a change on.
                harmless = throttled or request.repeatable or request.method in ("GET", "HEAD")
                if not (worth_it and harmless):
                    break
            except FileOpsError as fault:
                self._way_is_known = False  # The user may set the variables that the message names.
                if fault.code == "timeout" and request.body:  # Many uploads may share a slow link.
                    throttle.slow_down(entered)
                raise
            finally:
                throttle.leave()
        return reply

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[tuple[Reply, AsyncIterator[bytes]]]:
        """The body comes in chunks, never decoded; that of a refusal is in the reply."""
        reply = await self.send(request, stream=True)
        try:
            yield reply, reply
        finally:
            reply.release()

    async def close(self) -> None:
        if self._server:
            self._server.close()

    async def _exchange(self, request: Request, stream: bool) -> Reply:
        server = self._server if self._server and self._way_is_known else await self._reach()
        response = await server.send(
            request.method,
            request.url.removeprefix(self._origin),
            request.sign() if request.sign else request.headers,
            [request.body] if isinstance(request.body, bytes) else request.body,
            repeatable=request.repeatable,
        )
        if stream and response.status < 300:
            return Reply(response.status, response.headers, unread=response)
        return Reply(response.status, response.headers, await response.read())

    async def _reach(self) -> Server:
        way = self._way or await asyncio.to_thread(self._find_way)
        if not self._server or self._server.way != way:
            self._server = Server(way, self._timeout)
        self._way_is_known = True
        return self._server

    def _find_way(self) -> Way:
        """The proxy and the trusted certificates, as the clouds' own libraries find them."""
        scheme = self._endpoint.scheme
        proxy = None if proxy_bypass(self._endpoint.netloc) else getproxies().get(scheme)
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or None
        try:
            tls = _trust(bundle) if scheme == "https" else None
        except OSError:
            raise error(
                "bad_certificate",
                f"REQUESTS_CA_BUNDLE names {bundle}, which is no PEM file. Correct or unset it.",
            ) from None
        return Way(self._origin, proxy, tls, "REQUESTS_CA_BUNDLE")
