"""What each cloud store needs of the network, whatever it speaks over HTTP."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from ipaddress import ip_address
from typing import TypeVar

T = TypeVar("T")


def is_this_machine(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def in_daemon_thread(action: Callable[[], T]) -> asyncio.Future[T]:
    """Unlike the loop's own threads, one that hangs does not hold up the interpreter's exit."""
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(action())
        except Exception as failure:
            outcome.set_exception(failure)

    outcome.set_running_or_notify_cancel()
    run = contextvars.copy_context().run
    threading.Thread(target=run, args=(work,), name="nbfileops-login", daemon=True).start()
    waited = asyncio.wrap_future(outcome)
    # Its waiters may all have left.
    waited.add_done_callback(lambda done: done.cancelled() or done.exception())
    return waited


async def no_chunks() -> AsyncIterator[bytes]:
    chunk: bytes
    for chunk in ():
        yield chunk
