"""Sends a failed part of a large file again."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from tenacity import AsyncRetrying, RetryCallState, wait_random_exponential

from nbfileops.base.errors import FileOpsError

T = TypeVar("T")

TRIES = 5
TRIES_UNANSWERED = 3
FIRST_PAUSE = 0.25


async def retrying_part(action: Callable[[], Awaitable[T]]) -> T:
    """For a part. Among thousands some fail, and starting the file afresh would never end."""

    def again(state: RetryCallState) -> bool:
        failure = state.outcome and state.outcome.exception()
        if (
            not (isinstance(failure, FileOpsError) and failure.retryable)
            or failure.code == "timeout"
        ):
            return False
        return state.attempt_number < (TRIES if failure.code == "store_error" else TRIES_UNANSWERED)

    async def attempt() -> T:  # tenacity awaits only what is declared async.
        return await action()

    return await AsyncRetrying(retry=again, wait=wait_random_exponential(FIRST_PAUSE))(attempt)
