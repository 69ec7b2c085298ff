"""Runs requests side by side. When one fails, the others do not run on."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable
from typing import Any, TypeVar

A = TypeVar("A")
B = TypeVar("B")

WIND_DOWN = 0.5  # Seconds that an interrupt waits for a clean-up, which then goes on alone.

_clean_ups: set[asyncio.Task[None]] = set()


async def both(first: Awaitable[A], second: Awaitable[B]) -> tuple[A, B]:
    one, other = asyncio.ensure_future(first), asyncio.ensure_future(second)
    try:
        return await one, await other
    finally:
        await cancel([one, other])


async def for_all(items: Iterable[A], action: Callable[[A], Awaitable[None]], at_once: int) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await action(item)

    workers = [asyncio.create_task(worker()) for _ in range(at_once)]
    try:
        await asyncio.gather(*workers)
    finally:
        await cancel(workers)


async def cancel(tasks: Collection[asyncio.Future[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def clean_up(action: Coroutine[Any, Any, None], after: BaseException | None = None) -> None:
    """The action is finished even if the caller is cancelled."""
    _clean_ups.add(task := asyncio.create_task(action))
    task.add_done_callback(_clean_ups.discard)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    is_interrupt = isinstance(after, asyncio.CancelledError)
    await asyncio.wait([task], timeout=WIND_DOWN if is_interrupt else None)
    if task.done():
        task.result()
