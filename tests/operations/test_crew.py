"""Steps that begin in groups."""

import asyncio

from nbfileops.core import engine
from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.steps import Step
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import error


def work(action, count=300):
    steps = [Step(None, Entry(str(number)), "") for number in range(count)]
    engine.run(Crew(Run()).work(steps, action, 64))


def test_a_few_free_workers_do_not_wait_for_the_busy_ones():
    done, all_done = [], asyncio.Event()

    async def action(step):
        if int(step.entry.path) < 62:
            await all_done.wait()
        done.append(int(step.entry.path))
        if len(done) == 80 - 62:
            all_done.set()

    work(action, 80)
    assert sorted(done) == list(range(80))


def test_a_step_that_waits_for_its_group_is_not_begun_after_a_failure():
    begun, failing = [], asyncio.Event()

    async def action(step):
        begun.append(step)
        if len(begun) == 64:  # It ends at once, and its worker waits with the next step.
            failing.set()
            return
        await failing.wait()
        raise error("store_error", "It failed.")

    work(action)
    assert len(begun) == 64
