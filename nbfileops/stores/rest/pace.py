"""Slows down when the server says so, and sends a refused part again."""

import asyncio
import math
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, wait_random_exponential

from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.limiter import Limiter

T = TypeVar("T")

THROTTLING = (429, 503)  # The request was turned away, and had no effect.
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 30.0
GROWTH = 0.05  # For each success, so 5% a round.
TRIES = 5
TRIES_UNANSWERED = 3
FIRST_PAUSE = 0.25


async def persistently(action: Callable[[], Awaitable[T]]) -> T:
    """For a part. Among thousands some fail, and starting the file afresh would never end."""

    def again(state: RetryCallState) -> bool:
        fault = state.outcome and state.outcome.exception()
        if not (isinstance(fault, FileOpsError) and fault.passing) or fault.code == "timeout":
            return False
        return state.attempt_number < (TRIES if fault.code == "store_error" else TRIES_UNANSWERED)

    return await _repeating(action, again)


async def past_throttling(
    action: Callable[[], Awaitable[T]], is_throttled: Callable[[T], bool]
) -> T:
    """For the request that ends a long transfer, which no other failure allows to repeat."""

    def again(state: RetryCallState) -> bool:
        if not state.outcome or state.outcome.failed:
            return False
        return state.attempt_number < TRIES and is_throttled(state.outcome.result())

    return await _repeating(action, again)


async def _repeating(
    action: Callable[[], Awaitable[T]], again: Callable[[RetryCallState], bool]
) -> T:
    async def attempt() -> T:  # tenacity awaits only what is declared async.
        return await action()

    return await AsyncRetrying(retry=again, wait=wait_random_exponential(FIRST_PAUSE))(attempt)


class Throttle:
    """Lets every request through until the server turns one away.

    Then all pause, half as many may be in flight, and a few more after each round that went well.
    A server that turns every request away for `patience` seconds is no longer waited for.
    """

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._slots = Limiter(math.inf)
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
