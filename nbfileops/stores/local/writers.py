"""Finds a process that has a file open for writing. Only Linux tells, and only of some."""

import os
import stat
import threading
import time
from collections import defaultdict
from contextlib import suppress
from glob import iglob

KEPT_FOR = 5.0  # Seconds for which one look at the processes serves a command.


class Writers:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._command: object = None
        self._until = 0.0
        self._descriptors: dict[str, list[str]] = {}

    def of(self, path: str, command: object) -> int | None:
        """The id of such a process."""
        with self._lock:
            if command is not self._command or time.monotonic() > self._until:
                self._descriptors, self._command = _open_for_writing(), command
                self._until = time.monotonic() + KEPT_FOR
            descriptors = self._descriptors.get(os.path.basename(path), [])
        for descriptor in descriptors:
            with suppress(OSError):
                if _writes(descriptor) and os.path.samestat(os.stat(descriptor), os.lstat(path)):
                    return int(descriptor.split("/")[2])
        return None


def _open_for_writing() -> dict[str, list[str]]:
    """Descriptors by file name. No link is followed, as it may lead to a hung mount."""
    found = defaultdict(list)
    for descriptor in iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if _writes(descriptor):
                found[os.path.basename(os.readlink(descriptor))].append(descriptor)
    return found


def _writes(descriptor: str) -> bool:
    return bool(os.lstat(descriptor).st_mode & stat.S_IWUSR)
