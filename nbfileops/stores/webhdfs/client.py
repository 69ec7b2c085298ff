"""WebHDFS requests: who is asked, as whom, and what the answers mean."""

import asyncio
import getpass
import json
import os
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from fsspec.config import conf
from yarl import URL

from nbfileops.stores.addresses import DEFAULT_PORTS
from nbfileops.stores.descriptors import budget
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.hadoop import faults
from nbfileops.stores.hadoop.site import server_of
from nbfileops.stores.hadoop.store import HadoopStore
from nbfileops.stores.http_session import Connector
from nbfileops.stores.secrets import remember
from nbfileops.stores.servers import unreachable, user_name

LARGE = 1 << 18  # Bytes of JSON that are worth parsing on another thread.
REDIRECTS = (301, 302, 303, 307, 308)


class Client:
    def __init__(self, store: HadoopStore) -> None:
        self._store = store
        self._scheme = "https" if store.address.scheme == "swebhdfs" else "http"
        self._session: aiohttp.ClientSession | None = None
        self._opening = asyncio.Lock()
        self._servers: list[str] = []  # The one that answered last comes first.

    async def ask(self, method: str, path: str, name: str, op: str, **values: object) -> Any:
        """The NameNode's JSON about `name`, or None for an empty reply. Errors speak of `path`."""
        async with self.request(method, path, name, op, values) as response:
            body = await response.read()
        if response.status >= 300:  # Its empty body must not pass for a success.
            raise self.not_webhdfs(f"HTTP {response.status}")
        try:
            if len(body) > LARGE:
                return await asyncio.to_thread(json.loads, body)
            return json.loads(body) if body else None
        except ValueError:
            raise self.not_webhdfs("its reply is not JSON") from None

    async def complaint(self, path: str, name: str) -> str:
        """The NameNode's own words about a name that it does not have."""
        async with self.request("GET", path, name, "GETFILESTATUS", {}, accept=404) as response:
            return await response.text(errors="replace")

    @asynccontextmanager
    async def request(
        self,
        method: str,
        path: str,
        name: str,
        op: str,
        values: Mapping[str, object],
        accept: int = 0,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Asks each NameNode of a name service in turn, as long as nothing can have happened."""
        await self._open()
        query = urlencode({"op": op, **self._login(), **values}, quote_via=quote)
        servers = self._servers
        for server in servers:
            url = URL(f"{self._scheme}://{server}/webhdfs/v1{quote(name)}?{query}", encoded=True)
            try:
                async with budget().requests:
                    response = await self._send(method, url, path, accept=accept)
                break
            except FileOpsError as fault:
                if not fault.passing or fault.code not in (
                    "standby",
                    "connection_failed",
                    "timeout",
                ):
                    raise
                self._servers = [*(each for each in self._servers if each != server), server]
                if server == servers[-1] or (method != "GET" and fault.code != "standby"):
                    raise
        with self._translating(url):
            async with response:
                yield response

    @asynccontextmanager
    async def follow(
        self, redirect: aiohttp.ClientResponse, path: str, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Go on to the DataNode that the NameNode named."""
        if redirect.status not in REDIRECTS or "Location" not in redirect.headers:
            raise self.not_webhdfs("it named no DataNode")
        url = redirect.url.join(URL(redirect.headers["Location"], encoded=True))
        if url.scheme not in (self._scheme, "https"):
            raise error(
                "bad_certificate",
                f"{self._store.address.root} sends data through {url.host} without TLS. "
                "Ask its administrator to set dfs.http.policy to HTTPS_ONLY.",
            )
        response = await self._send(redirect.method, url, path, body)
        with self._translating(url):
            async with response:
                if response.status in REDIRECTS:
                    raise self.not_webhdfs("it redirects twice")
                yield response

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def not_webhdfs(self, reason: str) -> FileOpsError:
        return error(
            "store_error",
            f"{self._store.address.root} does not answer like WebHDFS: {reason}. "
            "Check the port, which is mostly 9870, or 50070 on Hadoop 2.",
        )

    async def _send(
        self, method: str, url: URL, path: str, body: Any = None, accept: int = 0
    ) -> aiohttp.ClientResponse:
        async def once(request: aiohttp.ClientRequest, send: Any) -> aiohttp.ClientResponse:
            # Left alone, aiohttp repeats a PUT or DELETE whose connection broke.
            with self._translating(url):
                response: aiohttp.ClientResponse = await send(request)
            return response

        session = await self._open()
        with self._translating(url):
            response = await session.request(
                method,
                url,
                data=body,
                headers=None if body is None else {"Content-Type": "application/octet-stream"},
                allow_redirects=False,
                middlewares=() if method == "GET" else (once,),
            )
            if response.status < 400 or response.status == accept:
                return response
            async with response:
                raise self._refusal(path, response.status, await response.read())

    def _refusal(self, path: str, status: int, body: bytes) -> FileOpsError:
        store = self._store
        try:
            remote = json.loads(body)["RemoteException"]
            kind, text = remote.get("javaClassName") or remote["exception"], remote["message"]
        except (ValueError, LookupError, TypeError, AttributeError):
            # A 404 from anything but the NameNode does not say that a file is missing.
            if status in (401, 403):
                return faults.login_failed(store, f"HTTP {status}")
            if status == 429 or status >= 500:
                message = f"{store.address.root} answered HTTP {status}. Try again later."
                return error("store_error", message, passing=True)
            return self.not_webhdfs(f"HTTP {status}")
        return faults.translate(store, path, str(kind), text or "")

    @contextmanager
    def _translating(self, url: URL) -> Iterator[None]:
        try:
            yield
        except FileOpsError:
            raise
        except (aiohttp.ClientError, OSError) as fault:
            failure = self._translate(f"{url.host}:{url.port}", fault)
            try:
                raise failure from None
            finally:
                failure.__context__ = None  # The library's errors quote the URL, token and all.

    def _translate(self, server: str, fault: Exception) -> FileOpsError:
        if isinstance(fault, aiohttp.ClientConnectorCertificateError):
            reason = getattr(fault.certificate_error, "verify_message", "it is not valid")
            return error(
                "bad_certificate",
                f"The certificate of {server} is not trusted: {reason.rstrip('.')}. "
                "Name the authority that signed it in the account's ca_file.",
            )
        if isinstance(fault, aiohttp.ClientSSLError):
            return error(
                "connection_failed",
                f"{server} does not speak TLS. Check the port, or use webhdfs://.",
            )
        # Only the socket's own errors are quoted: the library's hold the URL.
        if isinstance(fault, aiohttp.ClientConnectorError):
            cause: Exception = fault.os_error
        else:
            cause = TimeoutError() if isinstance(fault, TimeoutError) else ConnectionError()
        return unreachable(server, cause, self._store.timeout)

    def _login(self) -> dict[str, str]:
        address, account = self._store.address, self._store.account
        if account.anon:
            return {}
        user, token = user_name(address, account), account.get("delegation_token")
        configured = conf.get("webhdfs", {})
        if not user and not token and configured.get("host", address.host) == address.host:
            user, token = configured.get("user"), configured.get("token")
            remember(token or "")
        if token:
            return {"delegation": token.strip()}
        return {"user.name": user or os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}

    async def _open(self) -> aiohttp.ClientSession:
        async with self._opening:
            if self._session is None:
                address, timeout = self._store.address, self._store.timeout
                site = await self._store.site()
                namenodes = {} if address.port else site.namenodes(address.host, self._scheme)
                self._servers = list(namenodes.values()) or [
                    server_of(address.host, address.port or DEFAULT_PORTS[address.scheme])
                ]
                trust = await asyncio.to_thread(self._trust)
                self._session = aiohttp.ClientSession(
                    # No cap of its own: a copy within the cluster holds two connections.
                    connector=Connector(limit=0, ssl=trust),
                    timeout=aiohttp.ClientTimeout(connect=timeout, sock_read=timeout),
                    cookie_jar=aiohttp.DummyCookieJar(),
                    auto_decompress=False,
                    skip_auto_headers=["Accept-Encoding"],
                    read_bufsize=1 << 20,
                )
            return self._session

    def _trust(self) -> ssl.SSLContext | bool:
        ca_file = self._store.account.get("ca_file")
        try:
            return ssl.create_default_context(cafile=ca_file) if ca_file else True
        except OSError as fault:
            raise error(
                "bad_account", f"Cannot read certificates from ca_file {ca_file}: {fault.strerror}."
            ) from None
