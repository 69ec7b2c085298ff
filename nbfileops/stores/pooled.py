"""The contract for servers with real folders, on top of a few blocking calls on one connection."""

import asyncio
import socket
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from secrets import token_hex
from typing import Generic, TypeVar

from nbfileops.stores.accounts import Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.contract import (
    Download,
    ListQuery,
    Page,
    Removed,
    Store,
    Upload,
    WriteOptions,
)
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.pool import Connection, Pool
from nbfileops.stores.staging import is_staged
from nbfileops.stores.transfers import WIND_DOWN, Reading, Writing

CHUNK = 1 << 20  # What a reader should give at a time.
STRANDED = "broke off, and the old file may now be"


class Reader(ABC):
    entry: Entry  # The whole file.
    done = False  # Set by the `read` that gave the last bytes, checked the version and closed.
    # The name was seen to be gone. If that is so on opening, it gives all, whatever the range.
    is_gone = False

    @abstractmethod
    def read(self) -> bytes:
        """The next bytes of the range. Raises `source_changed` in place of the last ones."""

    def can_reopen(self) -> bool:
        """False if the server may have dropped the file, as some do with each that they deliver."""
        return True

    @abstractmethod
    def close(self) -> None:
        """Stop early, also after a fault. Raise if that leaves the connection unfit for use."""


class Writer(ABC):
    @abstractmethod
    def write(self, data: bytes) -> None: ...

    @abstractmethod
    def finish(self) -> int:
        """Flush, close and set the time, as the options ask. Gives the size on the server."""

    @abstractmethod
    def close(self) -> None:
        """Stop early with all that was written stored, also after a fault; or raise."""


class Session(Connection):
    """One connection. Its methods block, take the store's paths, and may raise anything."""

    displaced: tuple[str, str, str] | None = None  # Source, target, and where the old target is.

    @abstractmethod
    def scan(self, query: ListQuery) -> Page: ...

    @abstractmethod
    def stat(self, path: str, follow_links: bool) -> Entry | None: ...

    @abstractmethod
    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        """Open the `expected` version."""

    @abstractmethod
    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        """At offset 0, create or empty `staged`; at any other, go on where it ends."""

    @abstractmethod
    def publish(self, source: str, target: str, overwrite: bool) -> None:
        """Rename, with the errors of `Store.rename`. Sets `changing`."""

    @abstractmethod
    def unlink(self, path: str) -> None:
        """A missing file is `source_not_found`. Sets `changing`."""

    @abstractmethod
    def mkdir(self, path: str) -> None:
        """One level. The path ends in "/". Any refusal will do: the caller looks for the cause."""

    @abstractmethod
    def rmdir(self, path: str) -> None:
        """As `mkdir`."""

    def current(self, path: str, expected: Entry | None) -> Entry | None:
        """What to compare with the `expected` version before it is removed or renamed."""
        return self.stat(path, False)

    def replace_in_steps(self, source: str, target: str) -> None:
        """Overwrite where no rename does. If this fails, the store puts the old target back."""
        folder = parent(target)
        # Not a staged name: should the process be killed now, the old file must be seen.
        aside = f"{folder}{target.removeprefix(folder)[:40]}.nbfileops-{token_hex(4)}.old"
        self.displaced = source, target, aside
        self.publish(target, aside, False)
        self.publish(source, target, False)
        self.unlink(aside)


S = TypeVar("S", bound=Session)
T = TypeVar("T")


class PooledStore(Store, Generic[S]):
    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        super().__init__(address, account, timeout)
        self.pool = Pool(lambda: self.attempt("", self.connect), self.limit())
        self._publishing: set[asyncio.Task[None]] = set()

    @abstractmethod
    def connect(self) -> S:
        """Log in. It blocks, and may prompt."""

    @abstractmethod
    def translate(self, path: str, fault: Exception) -> FileOpsError:
        """A dead connection is `connection_failed`. Only `passing` errors end a connection."""

    def limit(self) -> int:
        """The most sessions to have at once."""
        return int(self.account.get("max_connections", self.abilities.concurrency))

    def guarded(self, path: str, action: Callable[[S], T]) -> Callable[[S], T]:
        """`action`, raising only `FileOpsError`, and with no library's exception chained to it."""
        return lambda session: self.attempt(path, lambda: action(session))

    def attempt(self, path: str, action: Callable[[], T]) -> T:
        try:
            return action()
        except FileOpsError as fault:
            failure = fault
        except Exception as fault:
            failure = self.translate(path, fault)
        failure.__context__ = None
        raise failure from None

    async def call(self, path: str, action: Callable[[S], T]) -> T:
        return await self.pool.run(self.guarded(path, action))

    async def list_page(self, query: ListQuery) -> Page:
        return await self.call(query.folder, lambda session: session.scan(query))

    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        return await self.call(path, lambda session: session.stat(path, follow_links))

    @asynccontextmanager
    async def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AsyncIterator[Download]:
        reading = Reading(self, path, expected, start, length)
        try:
            entry, first = await reading.next()
            yield Download(
                entry, reading.chunks(first), is_gone=lambda: reading.is_gone, whole=reading.whole
            )
        finally:
            await reading.abandon()

    async def write(self, path: str, options: WriteOptions) -> Upload:
        return Writing(self, path, options)

    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        def remove(session: S) -> None:
            self.check_version(path, session.current(path, expected), expected)
            session.unlink(path)

        await self.call(path, remove)
        return Removed()

    async def rename(
        self, source: str, target: str, *, overwrite: bool, expected: Entry | None = None
    ) -> None:
        def rename(session: S) -> None:
            self.check_version(source, session.current(source, expected), expected)
            session.publish(source, target, overwrite)

        await self.publish(source, rename)

    async def publish(self, path: str, action: Callable[[S], None]) -> None:
        """Run a rename. Once begun it outlives a cancellation, as it may take several steps."""
        displaced: list[tuple[str, str, str]] = []
        begun = False

        def attempt(session: S) -> None:
            nonlocal begun
            begun, session.displaced = True, None
            try:
                action(session)
            finally:
                displaced.extend(filter(None, [session.displaced]))

        async def publish() -> None:
            try:
                await self.call(path, attempt)
            except FileOpsError as fault:
                is_in_place = displaced and await self._settle(*displaced[-1])
                # Without its source, the file that is in place is the work of another program.
                if not is_in_place or fault.code in ("source_not_found", "target_exists"):
                    raise

        task = asyncio.create_task(publish())
        self._publishing.add(task)
        task.add_done_callback(self._publishing.discard)
        try:
            await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            if begun:
                await asyncio.wait([task], timeout=WIND_DOWN)
            else:
                task.cancel()
            raise

    async def _settle(self, source: str, target: str, aside: str) -> bool:
        """After `replace_in_steps` broke off: whether the new file is in place all the same."""

        def settle(session: S) -> bool:
            if not session.stat(aside, False):
                return False
            if session.stat(target, False) and not session.stat(source, False):
                session.unlink(aside)
                return True
            session.publish(aside, target, False)
            return False

        try:
            return await self.call(target, settle)
        except FileOpsError as fault:
            raise stranded(self, target, aside, fault.message) from None

    async def make_folder(self, path: str) -> None:
        def make(session: S, folder: str) -> None:
            if not folder or session.stat(folder, True):
                return
            make(session, parent(folder))
            try:
                self.attempt(folder, lambda: session.mkdir(folder))
            except FileOpsError as refusal:
                if refusal.passing:
                    raise
                if session.stat(folder, True):  # Somebody else was quicker.
                    return
                if session.stat(folder.removesuffix("/"), False):
                    raise self.not_a_folder(path) from None
                raise

        await self.call(path, lambda session: make(session, path))

    async def remove_folder(self, path: str) -> None:
        def remove(session: S) -> None:
            # Some servers would remove the folder that a link points to, or a full one.
            found = session.stat(path.removesuffix("/"), False)
            if found is None:
                return
            if found.type != "folder":
                raise self.not_a_folder(path)
            page = session.scan(ListQuery(path))
            if page.entries.num_rows or page.failures:
                raise self.not_empty(path)
            try:
                self.attempt(path, lambda: session.rmdir(path))
            except FileOpsError as refusal:
                if refusal.passing or session.stat(path, True):  # Else somebody was quicker.
                    raise

        try:
            await self.call(path, remove)
        except FileOpsError as fault:
            if fault.code != "folder_not_found":
                raise

    async def close(self) -> None:
        await self.pool.close()


def parent(path: str) -> str:
    """The folder that holds a file or folder."""
    return path[: path.removesuffix("/").rfind("/") + 1]


def machine(host: str) -> str:
    """One spelling for all names of a host, as far as its addresses tell. It blocks."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return host
    address = min((family, str(place[0])) for family, _, _, _, place in found)[1]
    return "127.0.0.1" if address == "::1" else address


def unreachable(server: str, fault: Exception, timeout: float) -> FileOpsError:
    """The error for a network fault."""
    if isinstance(fault, TimeoutError):
        message = f"{server} did not answer within {timeout:g} s. Check the address and network."
        return error("timeout", message, passing=True)
    if isinstance(fault, socket.gaierror):
        message = f"The host of {server} was not found. Check its name and the network."
        return error("connection_failed", message, passing=fault.errno == socket.EAI_AGAIN)
    if isinstance(fault, ConnectionRefusedError):
        message = f"{server} refused the connection. Check the port, and that the server runs."
    else:
        cause = getattr(fault, "strerror", None) or str(fault) or "the server hung up"
        message = f"The connection to {server} failed: {cause.rstrip('.')}. Try again."
    return error("connection_failed", message, passing=True)


def stranded(store: Store, target: str, aside: str, cause: str) -> FileOpsError:
    """The error for an overwrite in steps that could be neither finished nor undone."""
    return error(
        "store_error",
        f"Replacing {store.url(target)} {STRANDED} {store.url(aside)}. "
        f"Rename or remove it. {cause}",
    )


def unlistable(store: Store, folder: str, name: bytes) -> tuple[str, FileOpsError]:
    """The listing's failure for a name that is not UTF-8."""
    path = folder + name.decode(errors="backslashreplace")
    return path, error(
        "unsafe_name", f"The name of {store.url(path)} is not UTF-8. Rename or --exclude it."
    )


def user_name(address: Address, account: Account) -> str:
    """From the location, the account's setting or the account's URL; empty if none has one."""
    in_account_url = account.address.user if account.address else ""
    return address.user or account.get("username") or in_account_url


def uncarried(store: Store, path: str, what: str) -> FileOpsError:
    return error(
        "unsafe_name",
        f"{store.url(path)!r} has {what}, which this server would misread. Rename it.",
    )


def check_moved(store: Store, session: Session, source: str, target: str) -> None:
    """A rename between two hard links of one file succeeds and does nothing."""
    if not is_staged(source) and source.casefold() != target.casefold():
        left = session.stat(source, True)
        if left and (moved := session.stat(target, True)) and left.same_version(moved):
            both = f"{store.url(source)} and {store.url(target)}"
            raise error("same_file", f"{both} are one file. Nothing was moved.")
