"""A staged write on the local disk."""

import asyncio
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from io import FileIO
from typing import TypeVar

from nbfileops.base.errors import error
from nbfileops.base.paths import folder_of
from nbfileops.stores.addresses import WINDOWS
from nbfileops.stores.contract import Staged, Upload, WriteOptions
from nbfileops.stores.entries import EPOCH
from nbfileops.stores.local.disk import CHUNK, Disk
from nbfileops.stores.local.permissions import carry_over, replaced_file
from nbfileops.stores.modes import OWN
from nbfileops.stores.staging import staged_path

T = TypeVar("T")

LATER_CHUNK = 4 << 20


class LocalUpload(Upload):
    def __init__(self, store: Disk, path: str, options: WriteOptions) -> None:
        self._store, self._path, self._options = store, path, options
        self._staged = staged_path(path)
        self._held: list[bytes] = []
        self._held_size = 0
        self._file: FileIO | None = None
        self._writing: asyncio.Task[FileIO] | None = None
        self._aborted = False
        self._turn = threading.Lock()  # A cancelled call runs on in its thread.

    async def write(self, data: bytes) -> None:
        self._held.append(data)
        self._held_size += len(data)
        if self._held_size >= (LATER_CHUNK if self._writing else CHUNK):
            # The disk writes one batch while the caller fetches the next.
            if self._writing:
                await self._writing
            batch, self._held, self._held_size = self._held, [], 0
            self._writing = asyncio.create_task(self._step(partial(self._append, batch)))
            self._writing.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def finish(self) -> Staged:
        if self._writing is None:
            return Staged(self._held_size)  # A small file is written and published in one trip.
        await self._writing
        return await self._step(self._finish)

    async def commit(self) -> None:
        await self._step(self._commit, long=self._options.durable)

    async def abort(self) -> None:
        def abort() -> None:
            with self._turn:
                self._aborted = True
                if self._file:
                    with suppress(OSError):
                        self._file.close()
                    with suppress(FileNotFoundError):
                        os.unlink(self._store.url(self._staged))

        await self._store.call(self._path, abort, long=True)

    async def _step(self, action: Callable[[], T], *, long: bool = True) -> T:
        def step() -> T:
            with self._turn:
                if self._aborted:
                    raise error("cancelled", "The write was aborted.")
                return action()

        return await self._store.call(self._path, step, long=long)

    def _append(self, batch: list[bytes]) -> FileIO:
        if self._file is None:
            self._file = self._create()
        for data in batch:
            while (written := self._file.write(data)) < len(data):
                data = data[written:]
        return self._file

    def _create(self) -> FileIO:
        """Whoever opens the file while it is too open can read all that is written later."""
        final, options = self._store.url(self._path), self._options
        old = replaced_file(final) if options.overwrite and not WINDOWS else None
        mode = OWN if old else 0o666 if options.mode is None else options.mode
        try:
            file = FileIO(self._store.url(self._staged), "x", opener=partial(os.open, mode=mode))
        except FileNotFoundError:
            raise self._store.not_found(folder_of(self._path)) from None
        if old:
            with suppress(OSError):
                carry_over(final, old, file.fileno())
        return file

    def _finish(self) -> Staged:
        with self._append(self._held) as file:
            if self._options.durable:
                os.fsync(file.fileno())
            size = os.fstat(file.fileno()).st_size
        if self._options.modified:
            nanos = (self._options.modified - EPOCH) // timedelta(microseconds=1) * 1000
            with suppress(PermissionError):  # Some mounts keep no times.
                os.utime(self._store.url(self._staged), ns=(nanos, nanos))
        return Staged(size)

    def _commit(self) -> None:
        if self._writing is None:
            self._finish()
        self._store.publish(self._staged, self._path, self._options.overwrite)
        if self._options.durable and not WINDOWS:
            with suppress(OSError):
                _flush_folder(os.path.dirname(self._store.url(self._path)))


def _flush_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
