"""Questions that a store needs answered, such as a password or whether to trust a host key."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from nbfileops.base.secrets import remember


@dataclass(frozen=True)
class Question:
    text: str
    secret: bool = False  # A secret is typed unseen; any other question takes "yes" or "no".


Asker = Callable[[Question], str | None]
ASKER: ContextVar[Asker | None] = ContextVar("asker", default=None)


def ask(question: Question) -> str | None:
    """The answer, or None where nobody can give one.

    It blocks, so call it from a worker thread that carries the caller's context, as those of
    `asyncio.to_thread` do.
    """
    asker = ASKER.get()
    answer = asker(question) if asker else None
    if answer and question.secret:
        remember(answer)
    return answer
