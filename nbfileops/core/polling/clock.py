"""When a poll looks next, and when it stops waiting for a silent server."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from nbfileops.base.prompts import ASKER, Question
from nbfileops.core.polling.rules import Rules
from nbfileops.core.polling.settling import Settling
from nbfileops.core.run import Run

T = TypeVar("T")

SILENCE = 1.3  # Seconds without data that end a look past the timeout.
SINGLE_LOOK_SILENCE = 10.0  # With a timeout of 0, the login too comes past the timeout.
SLACK = 0.3  # A last look may come this late if files settle by then.
STEP = 0.05


class Clock:
    def __init__(self, rules: Rules, run: Run, started: float) -> None:
        self.deadline = started + rules.timeout
        self.next_look: float | None = None  # None during a look.
        self.last_note = ""  # The failure that was being retried when a look was cut off.
        self._rules, self._run = rules, run
        self._questions = 0
        self._allowance = 0.0  # Seconds of silence that this poll's servers have earned.
        self._unsettled_since: float | None = None
        self._extra_look = True

    @property
    def left(self) -> float:
        return max(0.0, self.deadline - time.monotonic())

    def pause_for_questions(self) -> None:
        """The time that the user takes to type a password is not the server's."""
        asker = ASKER.get()

        def ask(question: Question) -> str | None:
            asked = time.monotonic()
            self._questions += 1
            try:
                return asker(question) if asker else None
            finally:
                self.deadline += time.monotonic() - asked
                self._run.pages += 1
                self._questions -= 1

        ASKER.set(ask)

    async def within_time(self, work: Coroutine[Any, Any, T]) -> T | None:
        """Its result, or None if it had to be cut off."""
        max_silence = max(SILENCE if self._rules.timeout else SINGLE_LOOK_SILENCE, self._allowance)
        task = asyncio.create_task(work)
        pages, heard = self._run.pages, time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=STEP))[0]:
                now = time.monotonic()
                if self._run.pages != pages or self._questions:
                    self._note_answer(now - heard)
                    pages, heard = self._run.pages, now
                elif now > max(self.deadline, heard + max_silence):
                    self.last_note = self._run.progress.note
                    return None
            self._note_answer(time.monotonic() - heard)
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task], timeout=SLACK)

    def _note_answer(self, silence: float) -> None:
        """A server that is always slow must get through its last look too."""
        self._allowance = min(max(self._allowance, 2 * silence), SINGLE_LOOK_SILENCE)

    def plan(self, started: float, settling: Settling, look_again: bool) -> float | None:
        """When to look after a look that began at `started`; None if that was the last.

        `look_again`: a marker has turned up, and its files must be listed once more.
        """
        now, next_settled = time.monotonic(), settling.next_settled
        if not self._rules.timeout:
            return self._second_look(now, settling.all_settled, look_again)
        if now >= self.deadline:
            late = next_settled is not None and next_settled <= self.deadline + SLACK
            if self._extra_look and (look_again or late):
                self._extra_look = False
                return max(now, next_settled or now) if late else now
            return None
        due = max(now, started + self._rules.interval)
        if next_settled is None:
            self._unsettled_since = None
        else:
            self._unsettled_since = self._unsettled_since or now
            # A long upload is looked at ever less often.
            due = min(due, max(next_settled, now + (now - self._unsettled_since) / 4))
        return min(now if look_again else due, self.deadline)

    def _second_look(self, now: float, all_settled: float | None, look_again: bool) -> float | None:
        if not self._extra_look or (all_settled is None and not look_again):
            return None
        self._extra_look = False
        return max(now, all_settled or now)

    async def sleep_until(self, moment: float) -> None:
        self.next_look = moment
        while (pause := moment - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        self.next_look = None
