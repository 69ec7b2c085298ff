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
        """Raises `BlockingIOError` while somebody else has it alone."""
        if sys.platform == "win32":
            return
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            self._descriptors.append(descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                # A shared lock is a reader's, such as HDF5's, and not worth waiting for.
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                with suppress(BlockingIOError):  # Or the holder has left in between.
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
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
