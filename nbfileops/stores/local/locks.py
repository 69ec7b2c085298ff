"""The lock by which programs that move or delete one file take turns. It ends with its process."""

import os
import sys
from contextlib import suppress

if sys.platform != "win32":
    import fcntl


class FileLock:
    """Advisory, so it binds only those who ask. Where none can be had, it holds nothing."""

    def __init__(self) -> None:
        self._descriptors: list[int] = []  # At most one; a list, as any thread may pop it.

    def acquire(self, path: str) -> None:
        """Raises `BlockingIOError` while somebody else has it."""
        if sys.platform == "win32":
            return
        try:
            self._descriptors.append(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK))
            fcntl.flock(self._descriptors[0], fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as failure:
            self.release()
            if isinstance(failure, BlockingIOError):
                raise

    def release(self) -> None:
        if not self._descriptors:
            return
        with suppress(IndexError, OSError):
            descriptor = self._descriptors.pop()
            try:
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # A forked child may share the descriptor.
            finally:
                os.close(descriptor)

    __del__ = release  # A cancelled call may still take the lock, in its thread.
