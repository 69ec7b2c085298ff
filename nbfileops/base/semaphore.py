"""A semaphore whose users take amounts, and whose capacity may change."""

import asyncio
from collections import deque


class WeightedSemaphore:
    """First come, first served, so that small amounts cannot starve a large one.

    An amount above the capacity is granted when nothing else is held. `async with` takes 1.
    """

    def __init__(self, capacity: float) -> None:
        self.capacity = capacity
        self.used = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    async def acquire(self, amount: int = 1) -> None:
        if not self._waiting and self._fits(amount):
            self.used += amount
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((amount, turn))
        try:
            await turn
        except asyncio.CancelledError:
            self.release(0 if turn.cancelled() else amount)
            raise

    def release(self, amount: int = 1) -> None:
        self.used -= amount
        while self._waiting:
            wanted, turn = self._waiting[0]
            if not turn.cancelled():
                if not self._fits(wanted):
                    return
                self.used += wanted
                turn.set_result(None)
            self._waiting.popleft()

    async def __aenter__(self) -> None:
        await self.acquire()

    async def __aexit__(self, *_: object) -> None:
        self.release()

    def _fits(self, amount: int) -> bool:
        return not self.used or self.used + amount <= self.capacity
