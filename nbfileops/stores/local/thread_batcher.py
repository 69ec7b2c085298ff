"""Runs brief calls to the disk in batches, off the engine's loop.

A trip to a thread costs more than writing a small file, and many threads fight over the
interpreter. So the calls of one turn of the loop share a thread, unless the disk is slow.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
Call = tuple[Callable[[], Any], asyncio.Future[Any]]

SLOW = 0.02  # Seconds after which each call that still waits gets a thread of its own.


class ThreadBatcher:
    def __init__(self) -> None:
        self._batch: deque[Call] = deque()
        self._done: deque[tuple[asyncio.Future[Any], Any, Exception | None]] = deque()

    def run(self, action: Callable[[], T]) -> asyncio.Future[T]:
        """If it is cancelled before its turn, the action is left out."""
        loop = asyncio.get_running_loop()
        if not self._batch:
            loop.call_soon(self._dispatch, loop)
        outcome: asyncio.Future[T] = loop.create_future()
        self._batch.append((action, outcome))
        return outcome

    def _dispatch(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, self._batch = self._batch, deque()
        if len(batch) > 1:
            loop.call_later(SLOW, self._spread, loop, batch)
        self._start(loop, batch)

    def _spread(self, loop: asyncio.AbstractEventLoop, batch: deque[Call]) -> None:
        with suppress(IndexError):
            while True:
                self._start(loop, deque([batch.popleft()]))
        self._report()

    def _start(self, loop: asyncio.AbstractEventLoop, batch: deque[Call]) -> None:
        loop.run_in_executor(None, self._work, batch).add_done_callback(lambda _: self._report())

    def _work(self, batch: deque[Call]) -> None:
        with suppress(IndexError):
            while True:
                action, outcome = batch.popleft()
                try:
                    self._done.append((outcome, outcome.cancelled() or action(), None))
                except Exception as failure:
                    self._done.append((outcome, None, failure))

    def _report(self) -> None:
        while self._done:
            outcome, result, failure = self._done.popleft()
            if outcome.cancelled():
                continue
            if failure:
                outcome.set_exception(failure)
            else:
                outcome.set_result(result)
