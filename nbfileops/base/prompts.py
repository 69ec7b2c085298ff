"""Questions that a store needs answered, such as a password or whether to trust a host key."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from nbfileops.base.forks import in_forked_child
from nbfileops.base.secrets import remember


@dataclass(frozen=True)
class Question:
    text: str  # Names the login in full, as a forked child finds its parent's answer by it.
    secret: bool = False  # A secret is typed unseen; any other question takes "yes" or "no".
    single_use: bool = False  # As an MFA code, which a child cannot use again.


Asker = Callable[[Question], str | None]
ASKER: ContextVar[Asker | None] = ContextVar("asker", default=None)

# A forked child logs in again, and has no way to the user.
_typed: dict[Question, str] = {}
_inherited: dict[Question, str] = {}
in_forked_child(lambda: _inherited.update(_typed))


def ask(question: Question) -> str | None:
    """The answer, or None where nobody can give one.

    It blocks, so call it from a worker thread that carries the caller's context, as those of
    `asyncio.to_thread` do.
    """
    asker = ASKER.get()
    answer = _inherited.get(question) or (asker(question) if asker else None)
    if answer and question.secret:
        remember(answer)
        if not question.single_use:
            _typed[question] = answer
    return answer
