"""Requests to one endpoint of Azure or Google, at the pace that it bears."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import certifi

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.http.dialing import Way
from nbfileops.stores.http.response import Response
from nbfileops.stores.http.server import Server
from nbfileops.stores.rest.network import is_this_machine
from nbfileops.stores.rest.pace import THROTTLING, Pace


@dataclass(frozen=True, slots=True, repr=False)
class Request:
    method: str
    url: str  # Encoded, and sent as it is. It may hold a signature.
    headers: Mapping[str, str]
    body: bytes = b""
    repeatable: bool = False  # A change that does no harm twice; reads always are.


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes = b""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def passing(self) -> bool:
        return self.status in (408, 429, 500, 502, 503, 504)

    def is_throttled(self) -> bool:
        return self.status in THROTTLING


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
    def __init__(self, endpoint: str, timeout: float) -> None:
        self._endpoint, self._timeout = urlsplit(endpoint), timeout
        self._origin = f"{self._endpoint.scheme}://{self._endpoint.netloc}"
        self._server: Server | None = None
        self._way_is_known = False
        self._pace = Pace()

    async def send(self, request: Request) -> Reply:
        response = await self._paced(request)
        return Reply(response.status, response.headers, await response.read())

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[tuple[Reply, AsyncIterator[bytes]]]:
        """The body comes in chunks, never decoded; that of a refusal is in the reply."""
        response = await self._paced(request)
        try:
            body = b"" if response.status < 300 else await response.read()
            yield Reply(response.status, response.headers, body), response
        finally:
            response.release()

    async def close(self) -> None:
        if self._server:
            self._server.close()

    async def _paced(self, request: Request) -> Response:
        server = self._server if self._server and self._way_is_known else await self._reach()
        entered = await self._pace.enter()
        try:
            response = await server.send(
                request.method,
                request.url.removeprefix(self._origin),
                request.headers,
                [request.body],
                repeatable=request.repeatable,
            )
            if response.status in THROTTLING:
                self._pace.slow_down(entered, response.headers.get("Retry-After", ""))
            else:
                self._pace.speed_up()
            return response
        except FileOpsError as fault:
            self._way_is_known = False  # The user may set the variables that the message names.
            if fault.code == "timeout" and request.body:  # Too many uploads may share a slow link.
                self._pace.slow_down(entered)
            raise
        finally:
            self._pace.leave()

    async def _reach(self) -> Server:
        way = await asyncio.to_thread(self._find_way)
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
