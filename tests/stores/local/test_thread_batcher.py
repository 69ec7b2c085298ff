"""Calls to the disk that share a thread."""

import asyncio
import threading

from nbfileops.core import engine
from nbfileops.stores.local import thread_batcher
from nbfileops.stores.local.thread_batcher import ThreadBatcher


def test_calls_of_one_turn_share_a_thread_and_keep_their_own_outcomes(monkeypatch):
    monkeypatch.setattr(thread_batcher, "SLOW", 60)

    async def run():
        calls = [threading.get_ident, [].pop, threading.get_ident]
        return await asyncio.gather(*map(ThreadBatcher().run, calls), return_exceptions=True)

    first, failure, last = engine.run(run())
    assert (first, type(failure)) == (last, IndexError)


def test_a_call_that_hangs_holds_up_no_other():
    mount = threading.Event()

    async def run():
        before, hung, after = map(
            ThreadBatcher().run, [lambda: "before", mount.wait, lambda: "after"]
        )
        try:
            return await asyncio.wait_for(asyncio.gather(before, after), 30), hung.done()
        finally:
            mount.set()

    assert engine.run(run()) == (["before", "after"], False)


def test_a_slow_disk_gets_all_calls_at_once():
    together = threading.Barrier(20, timeout=30)

    async def run():
        return await asyncio.gather(*map(ThreadBatcher().run, [together.wait] * 20))

    assert sorted(engine.run(run())) == list(range(20))


def test_a_call_that_is_cancelled_before_its_turn_is_left_out():
    made = []

    async def run():
        cancelled, kept = map(ThreadBatcher().run, [lambda: made.append(1), lambda: made.append(2)])
        cancelled.cancel()
        await kept

    engine.run(run())
    assert made == [2]
