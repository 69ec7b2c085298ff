"""Any other installed fsspec protocol, with the abilities it has."""

import asyncio
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from fsspec.archive import AbstractArchiveFileSystem

from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import Abilities, Removed, Upload, WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.other import faults, protocols
from nbfileops.stores.other.session import FsspecSession
from nbfileops.stores.pool import Line, Pool
from nbfileops.stores.pooled import PooledStore, unreachable
from nbfileops.stores.secrets import remember

T = TypeVar("T")

SESSIONS = 64  # So many that no upload is ever asked to give its own up: few can be resumed.
_SECRET = re.compile(r"key|secret|token|pass|auth|cred|cookie|sig", re.IGNORECASE)


class FsspecStore(PooledStore[FsspecSession]):
    abilities = Abilities(rename=True, concurrency=4)

    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        self.kind = protocols.filesystem_class(address.protocol)
        super().__init__(address, account, timeout)
        self.pool = _WatchedPool(self.connect, SESSIONS)
        self._is_web = self.kind.__module__.startswith("fsspec.implementations.http")
        self._can_change = protocols.can_change(self.kind)
        self.abilities = replace(self.abilities, rename=self._can_change)
        self._settings = account.resolved()
        self._settings.pop("read_only", None)
        if self._is_web:
            self._settings.pop("anon", None)  # It would be passed on to each request.
        _remember_secrets(self._settings)
        protocols.check_inner_stores(account.name, self._settings)
        is_named = self._settings.get("fo") and self._settings.get("mode", "r") == "r"
        if issubclass(self.kind, AbstractArchiveFileSystem) and not is_named:
            raise error(
                "bad_location",
                f"{address.root} only reads an archive, named by an account and not after ::. Run "
                f'nbfileops.add_account("box", "{address.root}", fo="FILE"), then use box:path.',
            )

    def connect(self) -> FsspecSession:
        if not self._is_web:
            return FsspecSession(self)
        from nbfileops.stores.other.web import WebSession  # Only it needs aiohttp.

        return WebSession(self)

    def translate(self, path: str, fault: Exception) -> FileOpsError:
        return faults.translate(self, path, fault)

    def options(self, path: str) -> dict[str, Any]:
        """The storage options for a path: what its URL says, and the account's settings."""
        in_url = self.kind._get_kwargs_from_urls(self.url(path))
        server, own_server = (each.partition("/")[0].lower() for each in (path, self.account.path))
        if (self._is_web or "host" in in_url) and own_server not in ("", server):
            raise error(
                "bad_account",
                f"The account {self.account.name} is for {self.account.url}, "
                f"not for {self.url(server)}. Choose another.",
            )
        return {**in_url, **self._settings}

    def make_system(self, options: Mapping[str, Any]) -> Any:
        try:
            return self.kind(**{**options, "skip_instance_cache": True})
        except (ConnectionError, TimeoutError, PermissionError):
            raise
        except Exception as fault:  # A missing archive is not a missing file in it.
            raise error(
                "bad_account",
                f"Cannot open {self.address.root}: {faults.first_line(fault)}. "
                "Check the account's settings, which are the protocol's storage options.",
            ) from None

    async def write(self, path: str, options: WriteOptions) -> Upload:
        self._check_changeable()
        return await super().write(path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        self._check_changeable()
        return await super().remove(path, expected=expected)

    async def rename(
        self, source: str, target: str, *, overwrite: bool, expected: Entry | None = None
    ) -> None:
        self._check_changeable()
        await super().rename(source, target, overwrite=overwrite, expected=expected)

    async def make_folder(self, path: str) -> None:
        self._check_changeable()
        await super().make_folder(path)

    async def remove_folder(self, path: str) -> None:
        self._check_changeable()
        await super().remove_folder(path)

    async def identity(self, path: str) -> str:
        """Without the account's settings, apart from an archive's file."""
        host = self.kind._get_kwargs_from_urls(self.url(path)).get("host", "")
        parts = filter(None, self.kind._strip_protocol(self.url(path)).split("/"))
        place = "/".join([f"{host}{self._settings.get('fo', '')}", *parts])
        return f"{self.kind.__name__}://{place}{'/' if not path or path.endswith('/') else ''}"

    def _check_changeable(self) -> None:
        if not self._can_change:
            raise error(
                "read_only",
                f"{self.address.root} can only be listed and read: its library cannot write a file "
                "and then publish it whole. Copy the files to another store.",
            )


class _WatchedPool(Pool[FsspecSession]):
    """fsspec has no common timeout, so a call that overruns is left behind on its thread."""

    async def call(self, line: Line[FsspecSession], action: Callable[[FsspecSession], T]) -> T:
        session = line.connection
        store = session.store
        session.deadline = time.monotonic() + store.timeout
        work = asyncio.ensure_future(super().call(line, action))
        try:
            while not work.done():
                if (left := session.deadline - time.monotonic()) <= 0:
                    raise unreachable(store.address.root, TimeoutError(), store.timeout)
                await asyncio.wait([work], timeout=min(left, store.timeout))
        except BaseException:
            if not work.done() or not work.exception():  # A failed call has given it up itself.
                self.discard(line)
            work.cancel()
            raise
        return work.result()


def _remember_secrets(value: object, secret: bool = False) -> None:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            _remember_secrets(inner, secret or bool(_SECRET.search(str(name))))
    elif isinstance(value, list | tuple):
        for inner in value:
            _remember_secrets(inner, secret)
    elif secret and isinstance(value, str):
        remember(value)
        remember(value.rpartition(" ")[2])  # As in "Bearer …".
