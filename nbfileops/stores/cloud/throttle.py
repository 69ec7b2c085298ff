"""Slows down when the server says so."""

import asyncio
import math
import random
import time

from nbfileops.base.semaphore import WeightedSemaphore

SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 30.0  # That a server may ask for.
GROWTH = 0.05  # For each success, so 5% a round.


class Throttle:
    """Lets every request through until the server turns one away.

    Then all pause, half as many may be in flight, and a few more after each round that went well.
    A server that turns every request away for `patience` seconds is no longer waited for.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._slots = WeightedSemaphore(math.inf)
        self._pause = self._paused_until = self._slowed_at = 0.0
        self._refusing_since: float | None = None

    async def enter(self) -> float:
        """Returns the time, for `slow_down`."""
        await self._slots.acquire()
        try:
            while (now := time.monotonic()) < self._paused_until:
                await asyncio.sleep(self._paused_until - now)
        except asyncio.CancelledError:
            self.leave()
            raise
        return now

    def leave(self) -> None:
        self._slots.release()

    def speed_up(self) -> None:
        self._slots.capacity += GROWTH
        self._refusing_since = None

    def slow_down(self, entered: float) -> bool:
        """False for a request that was already on its way the last time, and so counts no more."""
        if entered < self._slowed_at:
            return False
        self._slowed_at = time.monotonic()
        self._slots.capacity = max(1.0, min(self._slots.capacity, self._slots.used) / 2)
        return True

    def back_off(self, entered: float, retry_after: str) -> bool:
        """After a request was turned away. Whether it is worth sending again."""
        now = time.monotonic()
        if self._refusing_since is None or now > self._paused_until + self._patience:
            self._refusing_since, self._pause = now, 0.0
        worth_it = now - self._refusing_since < self._patience
        pause = 0.0
        if self.slow_down(entered):
            self._pause = min(max(2 * self._pause, SHORTEST_PAUSE), self._patience / 10)
            pause = self._pause * random.uniform(1, 1.5)
        if retry_after.isdecimal():
            pause = max(pause, min(float(retry_after), LONGEST_PAUSE))
        self._paused_until = max(self._paused_until, now + pause if worth_it else now)
        return worth_it
