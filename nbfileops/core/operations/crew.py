"""The tasks of a running operation: how many, within how much memory, and how they stop."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from nbfileops.core.operations.steps import Step
from nbfileops.core.run import Run
from nbfileops.stores.errors import FileOpsError

MEMORY = 256 << 20  # For the files in flight together.
LAST_CHANCE = 0.5  # Seconds that a change under way gets after an interrupt, to learn its outcome.
GROUP = 16
GATHERING = 0.01  # Seconds for which a step waits for the rest of its group.


class _Gate:
    """Lets steps begin in groups, which then share their trips to a thread and to the network."""

    def __init__(self) -> None:
        self._group = asyncio.Event()
        self._count = 0

    async def passage(self) -> None:
        group, loop = self._group, asyncio.get_running_loop()
        self._count += 1
        if self._count == 1:
            loop.call_later(GATHERING, self._open, group)
        elif self._count == GROUP:
            loop.call_soon(self._open, group)  # With all that come in this turn of the loop.
        await group.wait()

    def _open(self, group: asyncio.Event) -> None:
        if group is self._group:
            group.set()
            self._group, self._count = asyncio.Event(), 0


class Crew:
    def __init__(self, run: Run) -> None:
        self.stopping = False  # No further step is begun.
        self.reported = False  # The caller has taken the rows, so no change may begin.
        self._run = run
        self._tasks: dict[asyncio.Task[None], Step | None] = {}
        self._chores: set[asyncio.Task[None]] = set()
        self._free = MEMORY
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    def fail(self, step: Step, fault: FileOpsError) -> None:
        step.fail(fault)
        self.stopping |= self._run.on_error == "stop"

    def begin_change(self, steps: Sequence[Step]) -> None:
        """The doubt is noted first: the caller's thread may read the rows at any moment."""
        fresh = [step for step in steps if not step.in_doubt]
        for step in fresh:
            step.in_doubt = True
        if self.reported:
            for step in fresh:
                step.in_doubt = False
            raise asyncio.CancelledError

    async def work(
        self, steps: Sequence[Step], action: Callable[[Step], Awaitable[None]], at_once: int
    ) -> None:
        """After a failure that stops the run, the steps that have begun are finished."""
        queue = iter(steps)
        gate = _Gate() if len(steps) > at_once >= 4 * GROUP else None

        async def worker() -> None:
            task = asyncio.current_task()
            assert task
            for step in queue:
                self._tasks[task] = step
                if gate:
                    await gate.passage()
                if self.stopping:
                    return
                try:
                    await action(step)
                except FileOpsError as fault:
                    self.fail(step, fault)

        for _ in range(min(at_once, len(steps))):
            self.start(worker())
        await self.join()

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks[asyncio.create_task(work)] = None

    async def join(self) -> None:
        while self._tasks:
            ended, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in ended:
                del self._tasks[task]
            for task in ended:
                task.result()

    def chore(self, clean_up: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs to its end, whatever is cancelled."""
        task = asyncio.create_task(clean_up)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task

    async def halt(self) -> None:
        self.stopping = True
        early = {
            t for t, step in self._tasks.items() if step and not (step.in_doubt or step.arrived)
        }
        for task in early:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=LAST_CHANCE)
        for task in self._tasks.keys() - early:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self._tasks.clear()

    async def finish_chores(self) -> None:
        while self._chores:
            await asyncio.wait(self._chores)

    async def reserve(self, size: int) -> None:
        """First come, first served, so that small files cannot starve a large one."""
        if not self._waiting and size <= self._free:
            self._free -= size
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((size, turn))
        await turn

    def release(self, size: int) -> None:
        self._free += size
        while self._waiting and self._waiting[0][0] <= self._free:
            needed, turn = self._waiting.popleft()
            if not turn.cancelled():
                self._free -= needed
                turn.set_result(None)
