"""The semaphore that throttling and the budget of descriptors share."""

import asyncio

import pytest

from nbfileops.base.semaphore import WeightedSemaphore
from nbfileops.core import engine


async def queued(semaphore, *amounts):
    tasks = [asyncio.create_task(semaphore.acquire(amount)) for amount in amounts]
    await asyncio.sleep(0)
    return tasks


def test_small_amounts_do_not_pass_one_that_is_above_the_capacity():
    async def play():
        semaphore = WeightedSemaphore(3)
        first, large, small = await queued(semaphore, 1, 5, 1)
        assert (first.done(), large.done(), small.done()) == (True, False, False)
        semaphore.release()
        await large
        assert (semaphore.used, small.done()) == (5, False)
        semaphore.release(5)
        await small

    engine.run(play())


@pytest.mark.parametrize("had_its_turn", [False, True])
def test_a_cancelled_waiter_holds_nothing_and_holds_nobody_up(had_its_turn):
    async def play():
        semaphore = WeightedSemaphore(2)
        _, cancelled, last = await queued(semaphore, 1, 2, 1)
        if had_its_turn:
            semaphore.release()
        cancelled.cancel()
        await last
        return semaphore.used

    assert engine.run(play()) == (1 if had_its_turn else 2)
