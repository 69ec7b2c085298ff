"""Opens connections to one server: directly or through a proxy, plain or with TLS."""

import asyncio
import os
import socket
import ssl
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import SplitResult, unquote, urlsplit

from aiohappyeyeballs import AddrInfoType, start_connection

from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.http.connection import Connection, request_head, silent

INBOX = 1 << 20
ADDRESSES_KEPT = 5.0  # Seconds; so that a hundred new connections make one look-up.
NEXT_ADDRESS_AFTER = 0.25


@dataclass(frozen=True, repr=False)
class Way:
    """How a server is reached."""

    url: str  # Only its scheme, host and port count.
    proxy: str | None
    tls: ssl.SSLContext | None  # For https.
    trust_setting: str  # Where a user names a certificate authority.


class Dialer:
    def __init__(self, way: Way, timeout: float) -> None:
        self._way, self._timeout = way, timeout
        self._server = urlsplit(way.url)
        self._proxy = _checked_proxy(way.proxy) if way.proxy else None
        self._inbox = memoryview(bytearray(INBOX))
        self._lookup: asyncio.Task[Sequence[AddrInfoType]] | None = None
        self._looked_up_at = 0.0
        self.host = self._server.netloc.lower().removesuffix(f":{_usual_port(self._server)}")
        # Plain requests go to the proxy itself. Its login must not go through a tunnel.
        forwards = self._proxy is not None and self._server.scheme == "http"
        self.target_prefix = f"http://{self.host}" if forwards else ""
        self.headers = self._proxy_login() if forwards else {}

    async def dial(self) -> Connection:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._dial()
        except FileOpsError:
            raise
        except (OSError, UnicodeError) as fault:
            raise self._explained(fault) from None

    async def _dial(self) -> Connection:
        first = self._proxy or self._server
        tls = (self._way.tls or True) if first.scheme == "https" else None
        plug = await start_connection(
            await self._addresses(first), happy_eyeballs_delay=NEXT_ADDRESS_AFTER
        )
        _, connection = await asyncio.get_running_loop().create_connection(
            lambda: Connection(self.host, self._timeout, self._inbox),
            sock=plug,
            ssl=tls,
            server_hostname=_certified_name(first) if tls else None,
        )
        if self._proxy and self._server.scheme == "https":
            try:
                await self._tunnel(connection)
            except BaseException:
                connection.close()
                raise
        return connection

    async def _addresses(self, url: SplitResult) -> Sequence[AddrInfoType]:
        loop, lookup = asyncio.get_running_loop(), self._lookup
        stale = loop.time() - self._looked_up_at > ADDRESSES_KEPT
        if not lookup or (lookup.done() and (stale or lookup.cancelled() or lookup.exception())):
            port = url.port or _usual_port(url)
            asked = loop.getaddrinfo(url.hostname, port, type=socket.SOCK_STREAM)
            lookup = self._lookup = loop.create_task(asked)
            lookup.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._looked_up_at = loop.time()
        return await asyncio.shield(lookup)

    async def _tunnel(self, connection: Connection) -> None:
        server = self.host if self._server.port not in (None, 443) else f"{self.host}:443"
        head = request_head("CONNECT", server, {"Host": server, **self._proxy_login()})
        status = (await connection.exchange(head, (), 0)).status
        if status >= 300:
            raise error(
                "connection_failed",
                f"The proxy refused the way to {self.host} with status {status}. "
                "Check HTTPS_PROXY.",
                passing=status >= 500,
            )
        assert self._way.tls
        secured = await asyncio.get_running_loop().start_tls(
            connection.transport,
            connection,
            self._way.tls,
            server_hostname=_certified_name(self._server),
        )
        assert secured
        connection.connection_made(secured)

    def _proxy_login(self) -> dict[str, str]:
        if not (self._proxy and self._proxy.username):
            return {}
        login = unquote(f"{self._proxy.username}:{self._proxy.password or ''}")
        return {"Proxy-Authorization": f"Basic {b64encode(login.encode()).decode()}"}

    def _explained(self, fault: OSError | UnicodeError) -> FileOpsError:
        if isinstance(fault, TimeoutError):
            return silent(self.host, self._timeout)
        if isinstance(fault, ssl.SSLCertVerificationError):
            return error(
                "bad_certificate",
                f"The certificate of {self.host} is not trusted: "
                f"{fault.verify_message.rstrip('.')}. "
                f"Name its authority's certificate in {self._way.trust_setting}.",
            )
        if isinstance(fault, ssl.SSLError):
            return error(
                "connection_failed", f"{self.host} does not speak TLS. Check the endpoint_url."
            )
        reason = "its name is malformed"
        if isinstance(fault, OSError):
            number = fault.errno or 0
            reason = os.strerror(number) if number > 0 else fault.strerror or "it hung up"
        return error(
            "connection_failed",
            f"Cannot connect to {'the proxy for ' if self._proxy else ''}{self.host}: {reason}. "
            "Check the endpoint and the network.",
            passing=True,
        )


def _usual_port(url: SplitResult) -> int:
    return 443 if url.scheme == "https" else 80


def _certified_name(url: SplitResult) -> str:
    return (url.hostname or "").removesuffix(".")


def _checked_proxy(proxy: str) -> SplitResult:
    """The text is not repeated, as it may hold a password."""
    try:
        parts = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    except ValueError:
        pass
    raise error("connection_failed", "A proxy looks like http://host:port. Check HTTPS_PROXY.")
