"""The store contract.

A store is one rooted tree: a bucket, a container, a host, a share, the local disk. It takes
literal paths below its root, one at a time, and never caches. Folders end in "/", and the root
is "". Policy (patterns, retries, conflicts, verification) lives in `core/`.

Every method runs on the engine's loop and may be called many times at once. It has a timeout on
each network call, makes one try, and raises only `FileOpsError`, with `retryable` set where another
try, on a fresh connection, may help. Codes that any method may raise: `bucket_not_found`,
`login_failed` (the credentials are missing or refused), `access_denied` (this path is refused),
`host_key_unknown`, `host_key_changed`, `bad_certificate`, `connection_failed`, `timeout`,
`unsafe_name` (the protocol or server cannot carry this name) and `store_error`.
"""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass, field
from datetime import datetime
from typing import IO, Any

import pyarrow as pa

from nbfileops.base.bandwidth import Bandwidth
from nbfileops.base.errors import FileOpsError, error
from nbfileops.stores.accounts import SETTINGS, Account
from nbfileops.stores.addresses import Address
from nbfileops.stores.entries import Entry
from nbfileops.stores.properties import Details, Link, Properties
from nbfileops.stores.versions import Pin, Version, VersionPage

Notes = Mapping[str, str]  # Names of lower-case letters, and values of plain ASCII.
NO_NOTES: Notes = {}


@dataclass(frozen=True, kw_only=True)
class Abilities:
    # Listing
    object_store: bool = False  # An object store: keys, with folders implied by "/".
    tree_listing: bool = False  # Honours `ListQuery.recursive`.
    batch_listing: bool = False  # Honours `ListQuery.batch`.
    ordered: bool = False  # Pages come in the order of the paths' UTF-8 bytes.
    ranged_listing: bool = False  # Honours `ListQuery.start_after`; needs `ordered`.
    may_sort_as_utf16: bool = False  # Then `ordered` holds only for characters below U+D800.
    page_size: int = 1000  # Entries on a full page of an object store.
    # Changing
    rename: bool = False  # `rename` moves a file in one step.
    server_copy: bool = False  # `copy_from` copies without the bytes passing through here.
    create_if_absent: bool = False  # The server itself refuses to publish over an existing file.
    conditional_remove: bool = False  # The server itself refuses to remove another version.
    claims: bool = False  # `claim` keeps other programs from moving or removing a file.
    read_may_remove: bool = False  # Some such servers remove a file once it is opened or sent.
    remove_batch: int = 1  # Files that `remove_many` takes in one request.
    direct_writes: bool = False  # `commit` writes under the final name, so a part may show.
    # Files
    opens_files: bool = False  # `opened` gives a parser the file itself.
    true_sizes: bool = True  # If not, a read goes on to the end, whatever its entry's size says.
    whole_files: bool = False  # Other writers' files appear whole, so polls need not settle.
    growing_classes: tuple[str, ...] = ()  # Storage classes that grow in place all the same.
    checksum: bool = False  # A stat or read may give `md5`, and uploads are checked by the server.
    metadata: bool = False  # Keeps `content_type`, `content_encoding` and `metadata`.
    keeps_time: bool = False  # Sets the `modified` of a write.
    time_step: float = 1.0  # Seconds to which times are kept.
    permissions: bool = False  # Gives and takes `mode`.
    links: bool = False
    acl: bool = False
    case_blind: bool = False  # May take names that differ only in case for one name.
    forbidden: str = "\0"  # Characters that no name can hold.
    # Objects
    versions: bool = False  # Lists and brings back earlier versions, where the bucket keeps them.
    delete_markers: bool = False  # Without its current version, a file is the one before it.
    open_uploads: bool = False  # Lists and removes unfinished multipart uploads.
    properties: bool = False  # Gives `details`, sets `Properties` and restores from archives.
    tags: bool = False
    signed_links: bool = False
    # Pace
    concurrency: int = 8  # Calls worth having in flight at once.
    parallel_reads: int = 1  # Ranges of one large file worth reading at once.
    many_servers: bool = False  # A path starts with its host, so the store is never down as one.


@dataclass(frozen=True, slots=True)
class ListQuery:
    folder: str
    prefix: str = ""  # Only paths that start with folder + prefix are wanted; a hint.
    suffixes: tuple[str, ...] = ()  # If any: only files that end in one are wanted; a hint.
    recursive: bool = False  # Every level, never through a link. Needs `tree_listing`.
    start_after: str = ""  # Only paths after this one. Needs `ranged_listing`.
    token: Any = None  # From the page before; the other fields are unchanged.
    # Folders below `folder` to list in its place, each as `prefix` and `recursive` say. Those that
    # are gone are left out, and those that are refused are the page's failures.
    batch: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Page:
    entries: pa.RecordBatch  # Schema `ENTRIES`.
    token: Any = None  # None on the last page. Any page may be empty.
    failures: Sequence[tuple[str, FileOpsError]] = ()  # Paths that are there but cannot be listed.
    # Folders that the server keeps before their place in the order, so that a range which starts
    # between the two misses them. Whoever lists page after page also gets them in `entries`.
    markers: Sequence[Entry] = ()


@dataclass(frozen=True, slots=True)
class Download:
    entry: Entry  # The version being read, with the size of the whole file.
    chunks: AsyncIterator[bytes]
    # Whether the store has seen, so far, that the name is gone. Needs `read_may_remove`.
    is_gone: Callable[[], bool] = lambda: False
    whole: IO[bytes] | None = None  # All of the file, if opening a range of it has removed it.


@dataclass(frozen=True, slots=True, kw_only=True)
class WriteOptions:
    overwrite: bool = False
    size: int | None = None  # What is expected, to choose part sizes.
    modified: datetime | None = None
    mode: int | None = None  # For a new file, less the umask. Needs `permissions`.
    content_type: str | None = None
    content_encoding: str | None = None  # How the bytes are packed already, such as "gzip".
    metadata: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, str] = field(default_factory=dict)  # Of those that the store `keeps`.
    storage_class: str | None = None  # This and `tags` come only from `Store.writing`.
    tags: Mapping[str, str] = field(default_factory=dict)
    bandwidth: Bandwidth | None = None  # For `direct_writes`, which send only at the commit.
    durable: bool = False  # A source will be removed: flush to disk where that can be asked for.
    decrypted: bool = False  # The bytes must not rest on this machine's disk on their way.


@dataclass(frozen=True, slots=True)
class Staged:
    size: int  # As the store counts it, where it can be asked before the commit.
    checksummed: bool = False  # The server publishes only bytes that match their checksum.


@dataclass(frozen=True, slots=True)
class Removed:
    kept_version: bool = False  # A versioned bucket still holds the bytes.


@dataclass(frozen=True, slots=True)
class Access:
    public: bool
    owner: str | None


def has_room_for_notes(metadata: Mapping[str, str]) -> bool:
    """S3 takes 2 KB of metadata. A note must never be what makes a copy fail."""
    return sum(len(f"x-amz-meta-{name}{value}".encode()) for name, value in metadata.items()) < 1800


def target_exists(url: str) -> FileOpsError:
    cure = "Choose --if-exists overwrite, skip, update or keep-both."
    return error("target_exists", f"{url} already exists. {cure}")


class Upload(ABC):
    """A staged write: `write` any number of times, `finish`, then `commit`; or `abort`.

    Nothing shows under the final name, and an old file there is intact, until `commit`.
    """

    size_checked = True  # Once committed: whether the store's own count of the bytes was seen.

    @abstractmethod
    async def write(self, data: bytes) -> None:
        """Append. Holds back the caller so that memory stays under about 64 MB."""

    @abstractmethod
    async def finish(self) -> Staged: ...

    @abstractmethod
    async def commit(self) -> None:
        """Publish whole. Without `overwrite`, a file already there is `target_exists`."""

    @abstractmethod
    async def abort(self) -> None:
        """Remove what was staged, on a fresh connection if need be.

        Safe at any point, also after a cancelled or failed call. Never touches the final name.
        """


class Store(ABC):
    abilities: Abilities
    pin: Pin | None = None  # See `pinned`.

    def __init__(self, address: Address, account: Account, timeout: float) -> None:
        """Does no I/O: a store connects on first use. `timeout` is for each network call."""
        self.address = address
        self.account = account
        self.timeout = timeout
        self.notices: deque[str] = deque()  # For the user. The command that is running takes them.

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.address.root}>"

    def url(self, path: str) -> str:
        return self.address.root + path

    @property
    def at_once(self) -> int:
        """`abilities.concurrency`, or more once the server has turned out to be far away."""
        return self.abilities.concurrency

    def has_setting(self, setting: str) -> bool:
        return setting in SETTINGS.get(self.address.protocol, ())

    @property
    def size_hint(self) -> str:
        """For an error about a file's length: a sentence with a leading space, or nothing."""
        hint = " If the server states wrong sizes, give the account trust_sizes = false."
        return hint if self.has_setting("trust_sizes") else ""

    @abstractmethod
    async def list_page(self, query: ListQuery) -> Page:
        """A page of a folder's entries. Links are listed as links.

        With real folders, a missing one is `folder_not_found` and a file is `not_a_folder`.
        With `object_store`, both give no entries; a marker is a folder entry, the listed
        folder's own included; and a one-level listing gives each subfolder as `virtual`.
        """

    @abstractmethod
    async def stat(self, path: str, *, follow_links: bool = False) -> Entry | None:
        """The entry, or None if there surely is none. A failure is never None.

        A path that ends in "/" finds only a folder, also through a link. Any other finds a file
        or link; with real folders also a folder, whose entry's path then ends in "/".
        """

    @abstractmethod
    def read(
        self, path: str, *, expected: Entry | None = None, start: int = 0, length: int | None = None
    ) -> AbstractAsyncContextManager[Download]:
        """The stored bytes, through links, never decoded. A range may reach past the end.

        Raises `source_not_found`; `archived`; and `source_changed` if the file is not the
        `expected` version, or if it changed while it was read (at the latest from `chunks`, in
        place of its end). A file that was only renamed or removed meanwhile has not changed:
        if all its bytes came, the read ends well.
        """

    @abstractmethod
    async def write(self, path: str, options: WriteOptions) -> Upload:
        """Begin a staged write. The parent folder must exist. Stages nothing yet."""

    @abstractmethod
    async def remove(self, path: str, *, expected: Entry | None = None) -> Removed:
        """Remove one file or link, never what a link points to.

        With `expected`: `source_changed` for another version and `source_not_found` for none.
        Without it, a missing file is either `source_not_found` or a success.
        """

    @abstractmethod
    async def make_folder(self, path: str) -> None:
        """Make a folder and its parents, or on an object store one marker.

        One that exists is fine. A file in the way is `not_a_folder`.
        """

    @abstractmethod
    async def remove_folder(self, path: str) -> None:
        """Remove an empty folder or its marker, else `folder_not_empty`. A missing one is fine."""

    def opened(
        self, entry: Entry, count: Callable[[int], None]
    ) -> AbstractContextManager[IO[bytes]]:
        """That version, for another thread than the engine's: it blocks. Needs `opens_files`.

        Raises as `read` does, and `source_changed` as soon as the file is seen to have changed.
        `count` gets the size of each read.
        """
        raise self.unsupported("open a file")

    def claim(self, entry: Entry) -> AbstractAsyncContextManager[None]:
        """Lock that version of a file, so that of two moves only one publishes. Needs `claims`.

        While it is held, another `claim`, `rename` or `remove` of the file waits, in any process.
        Only a `remove` that expects this very `entry` object goes ahead. The lock changes nothing
        in the store and ends with its process. Raises `source_not_found` and `source_changed`.
        Leaving it never raises.
        """
        raise self.unsupported("lock a file")

    async def make_folder_with(self, path: str, mode: int) -> None:
        """As `make_folder`; a new one is no more open than `mode`. Needs `permissions`."""
        raise self.unsupported("set permissions")

    async def rename(
        self, source: str, target: str, *, overwrite: bool, expected: Entry | None = None
    ) -> None:
        """Rename a file or link into an existing folder. An old target survives a failure.

        Raises `source_not_found`, `source_changed`, `target_exists`; or `unsupported`, with
        nothing changed, where this pair of paths needs a copy.
        """
        raise self.unsupported("rename")

    def can_copy_from(self, source: "Store") -> bool:
        """Whether `copy_from` is worth trying: the same service, reached by the same login."""
        return False

    async def copy_from(
        self, source: "Store", entry: Entry, path: str, *, overwrite: bool, notes: Notes = NO_NOTES
    ) -> Collection[str] | None:
        """Copy that version on the server, with content type and metadata, whole or not at all.

        Returns only when the copy is complete, with the names of the source's attributes that it
        lacks, if they are known. Raises as `rename` does. `notes` are further metadata, by which
        a later run can tell the copy; a store may leave them out where its checksum does that.
        """
        raise self.unsupported("copy on the server")

    def keeps(self, source: "Store") -> Collection[str]:
        """Which of `Entry.attributes` this store can give to a copy of a file of `source`."""
        return ()

    async def copy_attribute(self, name: str, source: "Store", source_path: str, path: str) -> None:
        """Give a published file the tags or the ACL of its source, if this store `keeps` them."""
        raise self.unsupported(f"keep a file's {name}")

    async def remove_many(self, entries: Sequence[Entry]) -> list[Removed | FileOpsError]:
        """Remove up to `remove_batch` files, each only in that version; one outcome for each."""
        return await asyncio.gather(*map(self.try_remove, entries))

    async def try_remove(self, entry: Entry) -> Removed | FileOpsError:
        try:
            return await self.remove(entry.path, expected=entry)
        except FileOpsError as failure:
            return failure

    async def access(self, path: str) -> Access:
        """Who owns a file, and whether all users may read it. Needs `acl`."""
        raise self.unsupported("report access rights")

    @property
    def current(self) -> "Store":
        """The store itself, or the one that it was pinned from."""
        return self

    def pinned(self, pin: Pin) -> "Store":
        """This store, with `pin.path` standing for that version or upload. Does no I/O.

        It can be looked at, read, copied from and removed, which is for good. It is not written.
        """
        raise self.unsupported("name an upload" if pin.is_upload else "name a version")

    async def keeps_versions(self) -> bool | None:
        """Whether what is replaced or deleted now is kept. None if the store will not say."""
        return False

    async def list_versions(self, query: ListQuery) -> VersionPage:
        """In the order of their paths. Needs `versions`."""
        raise self.unsupported("list versions")

    async def versions_of(self, path: str) -> list[Version]:
        """Those of one file, the newest first. Needs `versions`."""
        raise self.unsupported("list versions")

    async def bring_back(self, version: Version, *, expected: Entry | None) -> Entry:
        """Add a copy of that version as the current one, and give its entry. Destroys none.

        Raises `source_changed` or `source_not_found` unless the current file is the `expected`
        one, and `target_exists` if none is expected. Needs `versions`.
        """
        raise self.unsupported("bring back a version")

    async def list_uploads(self, query: ListQuery) -> VersionPage:
        """Of all levels, and without their sizes, which a stat gives. Needs `open_uploads`."""
        raise self.unsupported("list unfinished uploads")

    async def details(self, path: str) -> Details:
        """Raises `source_not_found`. Needs `properties`."""
        raise self.unsupported("show an object's details")

    async def checked_properties(self, wanted: Properties) -> Properties:
        """As the service spells them. Raises `bad_option` for what it would refuse."""
        raise self.unsupported("keep a storage class, content type, metadata or tags")

    def writing(self, wanted: Properties) -> "Store":
        """This store, giving checked properties to what `write` and `copy_from` make."""
        if wanted:
            raise self.unsupported("keep a storage class, content type, metadata or tags")
        return self

    def warm(self) -> "Store":
        """For records that are read and rewritten all the time: without the account's class."""
        return self

    async def set_properties(self, entry: Entry, wanted: Properties) -> None:
        """Change these and nothing else, or raise `source_changed`. Needs `properties`."""
        raise self.unsupported("change an object's properties")

    async def restore(self, path: str, days: int) -> str:
        """Ask for an archived object back. Gives a sentence on what to expect."""
        raise self.unsupported("restore from an archive class")

    async def link(self, path: str, seconds: int) -> Link:
        """A URL that lets anybody read the file for so long. Needs `signed_links`."""
        raise self.unsupported("sign a link")

    async def guards_new_file(self, size: int) -> bool:
        """Whether a write without `overwrite` is safe even if the login may not look first."""
        return False

    async def has_digest_etags(self) -> bool:
        """Whether equal etags prove equal bytes. Other servers' may only look like digests."""
        return False

    async def identity(self, path: str) -> str:
        """Text that is equal for two spellings of one place, as far as this store can tell.

        It leaves out the account and resolves links among the folders. The path need not exist.
        A folder's identity ends in "/" and starts those of its contents.
        """
        address = self.address
        return f"{address.protocol}://{address.host}:{address.port}/{address.bucket}/{path}"

    async def close(self) -> None:  # noqa: B027
        """Drop all connections. The store may be used again afterwards."""

    def unsupported(self, action: str) -> FileOpsError:
        return error("unsupported", f"The store at {self.address.root} cannot {action}.")

    def not_found(self, path: str) -> FileOpsError:
        if not path or path.endswith("/"):
            return error(
                "folder_not_found", f"There is no folder {self.url(path)}. Check the path."
            )
        return error("source_not_found", f"There is no file {self.url(path)}. Check the path.")

    def not_a_folder(self, path: str) -> FileOpsError:
        return error(
            "not_a_folder",
            f"{self.url(path)} is not a folder: a file is in its way. Check the path.",
        )

    def exists(self, path: str) -> FileOpsError:
        return target_exists(self.url(path))

    def changed(self, path: str) -> FileOpsError:
        return error(
            "source_changed", f"{self.url(path)} has changed since it was listed. List it again."
        )

    def no_space(self, path: str) -> FileOpsError:
        return error("no_space", f"There is no room for {self.url(path)}. Free some space.")

    def not_empty(self, path: str) -> FileOpsError:
        return error("folder_not_empty", f"{self.url(path)} is not empty, so it was kept.")

    def check_version(self, path: str, live: Entry | None, expected: Entry | None) -> Entry:
        """The live entry, if it is a file or link in the expected version."""
        if live is None or live.type == "folder":
            raise self.not_found(path)
        if expected is not None and not live.same_version(expected):
            raise self.changed(path)
        return live
