"""The thread behind a job, a watch or a task of the panel, and its end at the exit."""

import atexit
import contextvars
import math
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Protocol, TypeVar

from nbfileops.base.forks import in_forked_child, never_finalize
from nbfileops.base.prompts import Asker
from nbfileops.core import engine

T = TypeVar("T")

_running: set["BackgroundThread"] = set()


class Cancellable(Protocol):
    def cancel(self) -> None: ...


class BackgroundThread:
    """Calls `main`, sets `ended`, and calls `on_end`. `asker` answers the stores' questions."""

    def __init__(self, main: Callable[[], None], asker: Asker, on_end: Callable[[], None]) -> None:
        self.cancelled = False
        self.ended = threading.Event()
        self._main, self._asker, self._on_end = main, asker, on_end
        self._awaited: Cancellable | None = None
        self._thread: threading.Thread | None = None

    @property
    def is_current(self) -> bool:
        return threading.current_thread() is self._thread

    def start(self) -> None:
        # The latest hook runs first: before paramiko's hangs up, and before the demo's server ends.
        atexit.unregister(_end_all)
        atexit.register(_end_all)
        # Without the cell's context, ipykernel lets a thread neither set a widget nor print there.
        in_context = contextvars.copy_context().run
        self._thread = threading.Thread(
            target=in_context, args=[self._run], name="nbfileops-background", daemon=True
        )
        _running.add(self)
        self._thread.start()

    def cancel(self) -> None:
        self.cancelled = True
        if self._awaited:
            self._awaited.cancel()

    def join(self, timeout: float | None = None) -> bool:
        """Whether it has ended. In steps, as not every system lets an interrupt end a wait."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while self in _running and not self.is_current:
            left = deadline - time.monotonic()
            if left <= 0 or self.ended.wait(min(engine.TICK, left)):
                break
        return self.ended.is_set()

    def wait_for(
        self,
        coroutine: Coroutine[Any, Any, T],
        tick: Callable[[], None] = lambda: None,
        caller: engine.Caller | None = None,
    ) -> T:
        """For `main`: run a coroutine on the engine."""
        work = engine.Work(coroutine, self._asker)
        self._cancel_along(work)
        return work.result(tick, caller or engine.Caller())

    def _cancel_along(self, awaited: Cancellable) -> None:
        self._awaited = awaited
        if self.cancelled:
            awaited.cancel()

    def _run(self) -> None:
        try:
            self._main()
        finally:
            self.ended.set()
            _running.discard(self)
        self._on_end()


def _end_all() -> None:
    threads = list(_running)
    for thread in threads:
        thread.cancel()
    engine.shut_down()  # Also ends the commands that callbacks are running.
    deadline = time.monotonic() + engine.EXIT_GRACE
    for thread in threads:
        thread.join(deadline - time.monotonic())


def _forget_inherited() -> None:
    never_finalize(*_running)
    _running.clear()


in_forked_child(_forget_inherited)
