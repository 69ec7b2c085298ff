"""Slow work on a thread of its own, so that neither a click nor the engine waits for it."""

import asyncio
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from nbfileops.api.background.thread import BackgroundThread
from nbfileops.api.background.work import BackgroundWork
from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.prompts import ASKER, Question
from nbfileops.widgets.state.questions import Questions

T = TypeVar("T")

TICK = 0.2


class Task(BackgroundThread, Generic[T]):
    """Ends with a `result` or an `error`, and then calls `on_end`, unless it was cancelled."""

    def __init__(
        self, work: Callable[["Task[T]"], T], questions: Questions, on_end: Callable[[], None]
    ) -> None:
        super().__init__(self._do_work, self._ask, lambda: None if self.cancelled else on_end())
        self.result: T | None = None
        self.error: FileOpsError | None = None
        self._work, self._questions = work, questions

    def cancel(self) -> None:
        super().cancel()
        self._questions.withdraw(self)

    def follow(self, job: BackgroundWork, tick: Callable[[], None] = lambda: None) -> None:
        """For the work itself: stay until a transfer or a watch has ended."""
        self._cancel_along(job)
        pause = 0.01
        while job.status == "running":
            time.sleep(pause)
            pause = min(2 * pause, TICK)
            tick()

    def _ask(self, question: Question) -> str | None:
        return None if self.cancelled else self._questions.ask(question, self)

    def _do_work(self) -> None:
        ASKER.set(self._ask)
        try:
            self.result = self._work(self)
        except FileOpsError as failure:
            self.error = failure
        except asyncio.CancelledError:
            self.error = error("cancelled", "It was cancelled.")
        except Exception as failure:  # Nobody would see this thread's traceback.
            self.error = error("failed", f"{type(failure).__name__}: {failure}")
