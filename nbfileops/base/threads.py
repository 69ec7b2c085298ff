"""The threads on which the engine makes blocking calls."""

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonThreads(ThreadPoolExecutor):
    """The standard pool, the only kind that asyncio takes, gets in the way of an exit.

    It refuses work before any exit hook can clean up, and waits for ever on a hung mount.
    """

    def __init__(self, most: int) -> None:
        super().__init__()
        self.unfinished: set[Future[Any]] = set()
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        self._most, self._started = most, 0

    def submit(self, function: Callable[..., T], /, *args: Any, **keywords: Any) -> Future[T]:
        outcome: Future[T] = Future()
        self.unfinished.add(outcome)
        self._calls.put((partial(function, *args, **keywords), outcome))
        if self._started < min(len(self.unfinished), self._most):
            threading.Thread(target=self._serve, name="nbfileops-worker", daemon=True).start()
            self._started += 1
        return outcome

    def _serve(self) -> None:
        while True:
            self._call(*self._calls.get())

    def _call(self, function: Callable[[], Any], outcome: Future[Any]) -> None:
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(function())
        except BaseException as failure:
            outcome.set_exception(failure)
        self.unfinished.discard(outcome)
        del outcome, function  # A failure's traceback refers to this frame.
