"""Finds a process that has a file open for writing. Only Linux tells, and only of some."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from glob import iglob

from nbfileops.stores.contract import TICK

KEPT_FOR = 2.0  # Seconds for which one look at the processes serves for older files.


class Writers:
    def __init__(self) -> None:
        self._look: tuple[float, dict[str, list[str]]] = 0.0, {}

    def of(self, path: str) -> int | None:
        """The id of such a process."""
        changed = os.lstat(path).st_mtime + TICK
        (looked_at, descriptors), now = self._look, time.time()
        # A time that is far ahead was set, and dates no write.
        if now - looked_at > KEPT_FOR or looked_at < changed < now + KEPT_FOR:
            descriptors = {}
            for name, descriptor in _open_for_writing():
                descriptors.setdefault(name, []).append(descriptor)
            self._look = now, descriptors
        for descriptor in descriptors.get(os.path.basename(path), ()):
            with suppress(OSError):
                if _writes(descriptor) and os.path.samestat(os.stat(descriptor), os.lstat(path)):
                    return int(descriptor.split("/")[2])
        return None


def _open_for_writing() -> Iterator[tuple[str, str]]:
    """File names and descriptors. No link is followed, as it may lead to a hung mount."""
    for descriptor in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if _writes(descriptor):
                yield os.path.basename(os.readlink(descriptor)), descriptor


def _writes(descriptor: str) -> bool:
    return bool(os.lstat(descriptor).st_mode & stat.S_IWUSR)
