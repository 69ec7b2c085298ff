"""Shares out the process's file descriptors among all commands, stores and endpoints."""

import asyncio
import os
import sys
import time
from functools import cache
from weakref import WeakKeyDictionary

from nbfileops.base.semaphore import WeightedSemaphore

SHARES = 5  # Four are in `Budget`. The last is for the pools' few connections, and for the user.
RECOUNT = 1.0  # Seconds for which a count of the free descriptors is trusted.
PLENTY = 1 << 14


class Budget:
    """Work takes its shares in the order writes, reads, requests, so that it cannot deadlock."""

    def __init__(self) -> None:
        self.writes = WeightedSemaphore(1)  # Files that are being written.
        self.reads = WeightedSemaphore(1)  # Files, or ranges of them, that are being read.
        self.requests = WeightedSemaphore(1)  # HTTP requests that wait for their reply.
        # Since when each has been unused, the oldest first.
        self._idle: WeakKeyDictionary[asyncio.Transport, float] = WeakKeyDictionary()
        self._share, self._counted = 1, -RECOUNT

    def keep(self, connection: asyncio.Transport) -> None:
        """Notes an unused connection."""
        self._idle[connection] = time.time()
        self.close_idle(keep=self._share)

    def reuse(self, connection: asyncio.Transport) -> float | None:
        """The seconds, by the wall clock, for which it was unused. None for a new one."""
        since = self._idle.pop(connection, None)
        return since and time.time() - since

    def close_idle(self, keep: int = 0) -> None:
        """The oldest first, to whichever server they lead."""
        while len(self._idle) > keep and (oldest := next(iter(self._idle), None)):
            del self._idle[oldest]
            if not oldest.is_closing():
                oldest.abort()

    def recount(self) -> None:
        """Between commands, since the user may open files or change the limit."""
        busy = self.writes.used or self.reads.used or self.requests.used
        if busy or time.monotonic() < self._counted + RECOUNT:
            return
        ours = sum(not connection.is_closing() for connection in self._idle)
        self._share, self._counted = max(1, (_free() + ours) // SHARES), time.monotonic()
        self.writes.capacity = self.reads.capacity = self.requests.capacity = self._share


def budget() -> Budget:
    found = _budget_of(asyncio.get_running_loop())
    found.recount()
    return found


@cache
def _budget_of(loop: asyncio.AbstractEventLoop) -> Budget:
    """A forked child has another loop, and so starts afresh."""
    return Budget()


def _free() -> int:
    if sys.platform == "win32":
        return PLENTY
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = PLENTY if limit == resource.RLIM_INFINITY else limit
    try:
        return limit - len(os.listdir("/dev/fd"))
    except OSError:  # It is not mounted, or no descriptor is left to look with.
        return limit // 2
