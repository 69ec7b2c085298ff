"""Questions from stores, such as a password or a host key, that wait for an answer in the panel."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from nbfileops.base.prompts import Question

# A store holds back every other login while it asks, so an ignored question must lapse.
PATIENCE = 120.0


@dataclass(eq=False)
class Asked:
    question: Question
    owner: object
    _reply: str | None = field(default=None, repr=False)
    _answered: threading.Event = field(default_factory=threading.Event)

    def answer(self, reply: str | None) -> None:
        """None stands for no answer."""
        if self.is_open:
            self._reply = reply
            self._answered.set()

    @property
    def is_open(self) -> bool:
        return not self._answered.is_set()

    def wait(self) -> str | None:
        self._answered.wait(PATIENCE)
        self._answered.set()
        return self._reply


class Questions:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._asked: list[Asked] = []
        self._on_change = on_change

    @property
    def first(self) -> Asked | None:
        return next((each for each in list(self._asked) if each.is_open), None)

    def ask(self, question: Question, owner: object) -> str | None:
        """Blocks a store's worker thread until there is an answer."""
        asked = Asked(question, owner)
        self._asked.append(asked)
        try:
            self._on_change()
            return asked.wait()
        finally:
            self._asked.remove(asked)
            self._on_change()

    def withdraw(self, owner: object) -> None:
        for asked in list(self._asked):
            if asked.owner is owner:
                asked.answer(None)
