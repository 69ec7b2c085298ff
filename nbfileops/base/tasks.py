"""Runs coroutines side by side. When one fails, the others do not run on."""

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


async def each(items: Iterable[A], action: Callable[[A], Awaitable[B]], at_once: int) -> list[B]:
    """The results in order. The first exception cancels the rest, and is raised as it is."""
    results: dict[int, B] = {}
    remaining = list(enumerate(items))[::-1]

    async def worker() -> None:
        while remaining:
            index, item = remaining.pop()
            results[index] = await action(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(at_once, len(remaining))):
                workers.create_task(worker())
    except BaseExceptionGroup as failures:
        first = failures.exceptions[0]
    else:
        return [results[index] for index in range(len(results))]
    raise first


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
