"""Slow work on a thread of its own, so that neither a click nor the engine waits for it."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Callable, Coroutine
from typing import Any, Generic, TypeVar

from nbfileops.api.jobs import Background
from nbfileops.core import engine
from nbfileops.stores.errors import FileOpsError, error
from nbfileops.stores.prompts import ASKER, Question
from nbfileops.widgets.state.questions import Questions

T = TypeVar("T")
R = TypeVar("R")

TICK = 0.2


class Task(Generic[T]):
    """Ends with a `result` or an `error`, and then calls `on_end`, unless it was cancelled."""

    def __init__(
        self, work: Callable[["Task[T]"], T], questions: Questions, on_end: Callable[[], None]
    ) -> None:
        self.result: T | None = None
        self.error: FileOpsError | None = None
        self.cancelled = False
        self.ended = threading.Event()
        self._work, self._questions, self._on_end = work, questions, on_end
        self._awaited: engine.Work[Any] | Background | None = None

    def start(self) -> None:
        # Without its starter's context, a thread cannot set a widget on ipykernel 7.0.
        context = contextvars.copy_context()
        threading.Thread(
            target=context.run, args=[self._run], name="nbfileops-task", daemon=True
        ).start()

    def cancel(self) -> None:
        self.cancelled = True
        if self._awaited:
            self._awaited.cancel()
        self._questions.withdraw(self)

    def wait_for(
        self, coroutine: Coroutine[Any, Any, R], tick: Callable[[], None] = lambda: None
    ) -> R:
        """For the work itself: run a coroutine on the engine."""
        work = engine.Work(coroutine, self._ask)
        self._awaited = work
        if self.cancelled:
            work.cancel()
        while not work.wait(TICK):
            tick()
        return work.outcome.result()

    def follow(self, job: Background, tick: Callable[[], None] = lambda: None) -> None:
        """For the work itself: stay until a transfer or a watch has ended."""
        self._awaited = job
        if self.cancelled:
            job.cancel()
        pause = 0.01
        while job.status == "running":
            time.sleep(pause)
            pause = min(2 * pause, TICK)
            tick()

    def _ask(self, question: Question) -> str | None:
        return None if self.cancelled else self._questions.ask(question, self)

    def _run(self) -> None:
        ASKER.set(self._ask)
        try:
            self.result = self._work(self)
        except FileOpsError as fault:
            self.error = fault
        except asyncio.CancelledError:
            self.error = error("cancelled", "It was cancelled.")
        except Exception as fault:  # Nobody would see this thread's traceback.
            self.error = error("failed", f"{type(fault).__name__}: {fault}")
        self.ended.set()
        if not self.cancelled:
            self._on_end()
