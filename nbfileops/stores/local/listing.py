"""Lists local folders. Pipes, sockets and devices are not files."""

import os
import stat
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.stores.addresses import WINDOWS
from nbfileops.stores.contract import ListQuery
from nbfileops.stores.entries import ENTRIES, TEXT, TIME, text, weak_etags
from nbfileops.stores.errors import FileOpsError, error

if TYPE_CHECKING:
    from nbfileops.stores.local import LocalStore

PAGE = 10_000
_FORMAT = 0o170000


class Sheet:
    """What a scan of some folders has found, with as little Python for each file as can be.

    Each folder is in the order of its names, which often spares the listing a sort.
    """

    def __init__(self, store: "LocalStore", query: ListQuery, folders: list[str]) -> None:
        self.pending = list(folders)
        self.failures: list[tuple[str, FileOpsError]] = []
        self._store, self._query = store, query
        self._paths: list[str] = []  # For each folder, its entries' paths, joined by NUL.
        self._facts = array("q")  # Mode, size and time of each entry.

    def fill(self) -> "Sheet":
        """Blocks. Leaves in `pending` what is for the next sheet."""
        query = self._query
        while self.pending and len(self._facts) < 3 * PAGE:
            folder = self.pending.pop()
            is_top = folder == query.folder
            try:
                subfolders = self._read(folder, query.prefix if is_top else "")
            except OSError as fault:
                if is_top:
                    raise
                if not isinstance(fault, FileNotFoundError | NotADirectoryError):
                    self.failures.append((folder, self._store.translate(folder, fault)))
            else:
                self.pending += sorted(subfolders, reverse=True) if query.recursive else ()
        return self

    def columns(self) -> pa.RecordBatch:
        if not self._facts:
            return pa.RecordBatch.from_pylist([], ENTRIES)
        modes, sizes, micros = np.frombuffer(self._facts, np.int64).reshape(-1, 3).T
        formats = modes & _FORMAT
        is_folder, is_link = formats == stat.S_IFDIR, formats == stat.S_IFLNK
        size, modified = pa.array(sizes * ~is_folder), pa.array(micros, TIME)
        paths = pc.split_pattern(pa.array(self._paths, TEXT), "\0").values
        batch = pa.RecordBatch.from_arrays(
            [
                paths,
                size,
                pc.if_else(is_folder, text(None), weak_etags(size, modified)),
                modified,
                pa.array(["file", "folder", "link"], TEXT).take(is_folder + 2 * is_link),
                pa.nulls(len(size), TEXT),
                pa.repeat(False, len(size)),
            ],
            schema=ENTRIES,
        )
        wanted = is_folder | is_link | (formats == stat.S_IFREG)
        return batch if wanted.all() else batch.filter(wanted)

    def _read(self, folder: str, prefix: str) -> list[str]:
        """Adds a folder's entries, and gives its subfolders."""
        suffixes, facts = self._query.suffixes or ("",), list[int]()
        with _scanning(self._store.url(folder)) as everything:
            children = {
                name: child
                for child in everything
                if (name := child.name).endswith(suffixes) or child.is_dir(follow_symlinks=False)
            }
            names = sorted(
                (name for name in children if name.startswith(prefix)) if prefix else children
            )
            if not "".join(names).isascii():
                names = [name for name in names if self._is_text(folder, children[name])]
            gone = set()
            for name in names:
                try:
                    found = children.pop(name).stat(follow_symlinks=False)
                except FileNotFoundError:
                    gone.add(name)
                else:
                    facts += (found.st_mode, found.st_size, found.st_mtime_ns // 1000)
        if gone:
            names = [name for name in names if name not in gone]
        subfolders = []
        if any(map(stat.S_ISDIR, set(modes := facts[::3]))):
            names = [
                name + "/" * stat.S_ISDIR(mode) for name, mode in zip(names, modes, strict=True)
            ]
            subfolders = [folder + name for name in names if name.endswith("/")]
        if names:
            self._paths.append(folder + f"\0{folder}".join(names))
            self._facts.fromlist(facts)
        return subfolders

    def _is_text(self, folder: str, child: os.DirEntry[str]) -> bool:
        """A name that is not is noted as a failure."""
        shown = os.fsencode(child.name).decode(errors="backslashreplace")
        if shown != child.name:
            path = folder + shown + "/" * child.is_dir(follow_symlinks=False)
            cause = f"The name of {self._store.url(path)} is not UTF-8. Rename or --exclude it."
            self.failures.append((path, error("unsafe_name", cause)))
        return shown == child.name


@contextmanager
def opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _scanning(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    if WINDOWS:
        with os.scandir(folder) as children:
            yield children
    else:
        # Through a descriptor, each stat is spared walking the whole path.
        with opened(folder) as descriptor, os.scandir(descriptor) as children:
            yield children
