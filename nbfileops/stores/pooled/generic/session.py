"""One fsspec file system, asked about one literal path at a time."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from glob import has_magic
from io import BytesIO
from typing import Any

from fsspec.archive import AbstractArchiveFileSystem
from fsspec.implementations.memory import MemoryFileSystem

from nbfileops.base.errors import error
from nbfileops.base.forks import in_forked_child
from nbfileops.stores.contract import ListQuery, Page, WriteOptions
from nbfileops.stores.entries import Entry, to_batch
from nbfileops.stores.pooled.generic.details import to_entry
from nbfileops.stores.pooled.generic.errors import first_line, real_cause
from nbfileops.stores.pooled.generic.files import FsspecReader, FsspecWriter
from nbfileops.stores.pooled.generic.protocols import has, has_single_remove, name_in, options_in
from nbfileops.stores.pooled.session import BlockingStore, Reader, Session, Writer

SLOWEST = 200_000  # Bytes a second that a call which carries data is given, beyond the timeout.
_CHAINED = re.compile(r"::[A-Za-z][\w+.-]+://")
_MEMORY = threading.RLock()  # All instances of memory:// share one unguarded dict.


def _renew_lock() -> None:
    global _MEMORY
    _MEMORY = threading.RLock()


in_forked_child(_renew_lock)


class FsspecSession(Session):
    paths_have_hosts = False

    def __init__(self, store: BlockingStore, kind: Any, settings: Mapping[str, Any]) -> None:
        super().__init__(store)
        self.kind, self._settings = kind, settings
        self.deadline = 0.0  # Of the library call under way, by the monotonic clock.
        self._system: Any = None
        self._made_for: object = None
        self._top = ""  # What stands before each name.
        self._closed = False
        self._in_memory = issubclass(kind, MemoryFileSystem)

    def close(self) -> None:
        """fsspec has no way to hang up, so a call that was given up is only kept from going on."""
        self._closed, self._system = True, None

    @contextmanager
    def timed(self, size: int = 0) -> Iterator[None]:
        if self._closed:
            raise ConnectionAbortedError
        self.deadline = time.monotonic() + self.store.timeout + size / SLOWEST
        with _MEMORY if self._in_memory else nullcontext():
            yield

    def name_of(self, path: str) -> str:
        """The library's name for a path."""
        url, parts = self.store.url(path), path.strip("/").split("/")
        if _CHAINED.search(path):
            raise error(
                "bad_location",
                "URLs chained with :: would get round the checks that keep files safe. "
                "Name the store itself; for an archive, add an account whose fo is the local file.",
            )
        name = name_in(self.kind, url)
        # The first part may be a host. The rest must come through, not cut at a # or a ?.
        if {".", ".."} & set(parts) or not name.rstrip("/").endswith("/".join(parts[1:])):
            raise error("unsafe_name", f"The library would take {url} for another name.")
        return name

    def locate(self, path: str) -> tuple[Any, str]:
        name, options = self.name_of(path), self.options(path)
        made_for = repr(options), _version_of(options.get("fo"))
        with self.timed():
            if self._system is None or made_for != self._made_for:
                self._system, self._made_for = self.make_system(options), made_for
                self._top = _top_of(self._system)
            system = self._system
            system.invalidate_cache()
            system.dircache.clear()
        return system, self._top + name

    def options(self, path: str) -> dict[str, Any]:
        """The storage options for a path: what its URL says, and the account's settings."""
        in_url, account = options_in(self.kind, self.store.url(path)), self.store.account
        server, own_server = (each.partition("/")[0].lower() for each in (path, account.path))
        if (self.paths_have_hosts or "host" in in_url) and own_server not in ("", server):
            raise error(
                "bad_account",
                f"The account {account.name} is for {account.url}, "
                f"not for {self.store.url(server)}. Choose another.",
            )
        return {**in_url, **self._settings}

    def make_system(self, options: Mapping[str, Any]) -> Any:
        try:
            return self.kind(**{**options, "skip_instance_cache": True})
        except (ConnectionError, TimeoutError, PermissionError):
            raise
        except Exception as failure:  # A missing archive is not a missing file in it.
            raise error(
                "bad_account",
                f"Cannot open {self.store.address.root}: {first_line(failure)}. "
                "Check the account's settings, which are the protocol's storage options.",
            ) from None

    def scan(self, query: ListQuery) -> Page:
        folder = query.folder
        system, name = self.locate(folder)
        with self.timed():
            listed = system.ls(name, detail=True)
        lost = _unreachable(system, name)
        children = [
            each
            for each in listed
            if each["name"].strip("/") != name.strip("/") and each["name"] not in lost
        ]
        if folder and not children:  # Many list a missing folder as empty, and a file as itself.
            self.check_folder(folder)
        entries, failures = {}, []
        for member, rest in lost.items():
            message = f"No URL names {member!r} in this archive. Unpack it with another tool."
            failures.append((folder + rest, error("unsafe_name", message)))
        for details in children:
            child = details["name"].rstrip("/").rpartition("/")[2]
            if child in ("", ".", ".."):
                message = f"{details['name']!r} would lead out of {self.store.url(folder)}."
                failures.append((folder + child, error("unsafe_name", message)))
            else:
                entry = to_entry(folder + child, details)
                entries[entry.path] = entry
        return Page(to_batch(list(entries.values())), None, failures)

    def describe(self, path: str, follow_links: bool) -> Entry | None:
        if (details := self.details(path)) is None:
            return None
        return to_entry(path, {**details, "islink": False} if follow_links else details)

    def details(self, path: str) -> dict[str, Any] | None:
        system, name = self.locate(path)
        try:
            with self.timed():
                return dict(system.info(name))
        except (FileNotFoundError, NotADirectoryError) as absence:
            if (cause := real_cause(absence)) is None:
                return None
            raise cause from None

    def reader(self, path: str, expected: Entry | None, start: int, length: int | None) -> Reader:
        entry = self.store.check_version(path, self.stat(path, True), expected)
        return FsspecReader(self, entry, start, length, self.open_to_read, self.timed)

    def open_to_read(self, path: str, offset: int) -> Any:
        system, name = self.locate(path)
        with self.timed():
            # memory:// gives every reader the same object, position and all.
            file = BytesIO(system.cat_file(name)) if self._in_memory else system.open(name, "rb")
            if offset:
                file.seek(offset)
        return file

    def writer(self, staged: str, final: str, options: WriteOptions, offset: int) -> Writer:
        if offset:
            message = f"The upload of {self.store.url(final)} broke off. Try again."
            raise error("store_error", message, retryable=True)
        self.name_of(final)
        system, name = self.locate(staged)
        with self.timed():
            return FsspecWriter(self, staged, system.open(name, "wb"), self.timed)

    def publish(self, source: str, target: str, overwrite: bool) -> None:
        """Libraries differ on a target that exists: some replace it, some move into it."""
        if self.options(source) != self.options(target):
            raise self.store.unsupported("rename from one server to another")
        with _MEMORY if self._in_memory else nullcontext():
            if not self.must_replace(source, target, overwrite):
                self._move(source, target)
            elif self.name_of(source) == self.name_of(target):
                raise error("same_file", f"{self.store.url(source)} is its own target.")
            else:
                self.replace_in_steps(source, target)

    def unlink(self, path: str) -> None:
        system, name = self.locate(path)
        single = has_single_remove(self.kind)
        if not single:
            self._check_no_pattern(path, "remove")
        self.changing = True
        with self.timed():
            if single:
                system.rm_file(name)
            else:
                system.rm(name, recursive=False)

    def mkdir(self, path: str) -> None:
        system, name = self.locate(path)
        with self.timed():
            system.mkdir(name, create_parents=False)

    def rmdir(self, path: str) -> None:
        system, name = self.locate(path)
        with self.timed():
            system.rmdir(name)

    def _move(self, source: str, target: str) -> None:
        kind, new = self.kind, self.name_of(target)
        before = self.store.check_version(source, self.stat(source), None)
        system, old = self.locate(source)
        if has(kind, "mv") and not (has_magic(source) and has(kind, "cp_file", "_cp_file")):
            self._check_no_pattern(source, "rename")
            self.changing = True
            with self.timed(before.size):
                system.mv(old, new)
            return
        if not has_single_remove(kind):
            self._check_no_pattern(source, "rename")
        self.changing = True
        try:
            with self.timed(before.size):
                system.cp_file(old, new)
            copy = self.stat(target)
            self.store.check_version(source, self.stat(source), before)
            if copy is None or copy.size != before.size:
                message = f"The store's copy to {self.store.url(target)} is incomplete. Try again."
                raise error("verification_failed", message)
        except Exception:
            with suppress(Exception):
                if self.stat(source):  # Else the copy is all there is.
                    self.unlink(target)
            raise
        self.unlink(source)

    def _check_no_pattern(self, path: str, verb: str) -> None:
        if has_magic(path):
            raise error(
                "unsafe_name",
                f"The library may take {self.store.url(path)} for a pattern, and {verb} other "
                "files. Use the store's own tools for this name.",
            )


def _top_of(system: Any) -> str:
    """After `tar -cf a.tar .`, each name in the archive starts with "./"."""
    is_archive = isinstance(system, AbstractArchiveFileSystem)
    return "./" if is_archive and system.ls("", detail=False) == ["."] else ""


def _unreachable(system: Any, folder: str) -> dict[str, str]:
    """An archive's files such as /a or d//a, which no listing has, with their ends from here."""
    if not isinstance(system, AbstractArchiveFileSystem):
        return {}
    start = f"{folder.rstrip('/')}/" if folder else ""
    return {
        name: name.removeprefix(start)
        for name, details in system.dir_cache.items()
        if name.startswith(f"{start}/") and details["type"] != "directory"
    }


def _version_of(archive: object) -> object:
    """An archive's table of contents is read once, so a changed one has to be opened anew."""
    if isinstance(archive, str | os.PathLike):
        with suppress(OSError):
            found = os.stat(os.path.expanduser(archive))
            return found.st_ino, found.st_size, found.st_mtime_ns
    return None
