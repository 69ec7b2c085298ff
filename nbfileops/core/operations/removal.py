"""Removes sources, each only in the version that was planned; in batches where the store can."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from nbfileops.core.operations import doubt
from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.lookup import stat
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.contract import Removed, Store
from nbfileops.stores.errors import FileOpsError

BATCHES_AT_ONCE = 4
LONGEST_WAIT = 5.0  # Seconds after which a batch goes without being full.
TAKEN = "Another program removed the source first, and may have moved it elsewhere."
KEPT = "The bucket is versioned, and keeps the old version."


class Removal:
    def __init__(self, policy: Policy, crew: Crew, run: Run) -> None:
        self._policy, self._crew, self._run = policy, crew, run
        self._queued: dict[Store, list[Step]] = defaultdict(list)
        self._due = 0.0
        self._turns = asyncio.Semaphore(BATCHES_AT_ONCE)
        self._versioned: set[Store] = set()
        self._has_lost = False

    async def add(self, step: Step) -> None:
        """The step may still be queued on return: `flush` sends the rest."""
        size = step.store.abilities.remove_batch
        if size == 1 or self._crew.stopping:
            await self.remove([step])
            return
        if not self._queued:
            self._due = time.monotonic() + LONGEST_WAIT
        queue = self._queued[step.store]
        queue.append(step)
        if len(queue) >= size:
            self._crew.start(self._in_turn(self._queued.pop(step.store)))
        elif time.monotonic() > self._due:
            self.flush()

    def flush(self) -> None:
        while self._queued:
            self._crew.start(self._in_turn(self._queued.popitem()[1]))

    async def _in_turn(self, steps: list[Step]) -> None:
        async with self._turns:
            # A stopped move still finishes the files that have arrived. A stopped delete stops.
            if self._policy.moves or not self._crew.stopping:
                await self.remove(steps)

    async def remove(self, steps: list[Step]) -> None:
        """Notes the outcome in each step."""
        left = dict.fromkeys(steps)

        async def attempt() -> None:
            trouble, before = None, len(left)
            for step, outcome in await self._ask(list(left)):
                if isinstance(outcome, FileOpsError) and doubt.is_open_ended(outcome):
                    trouble = outcome
                else:
                    del left[step]
                    self._note(step, outcome)
            if trouble and len(left) == before:  # A try that got somewhere costs no retry.
                raise trouble

        try:
            while left:
                await self._run.retrying(attempt, steps[0].store)
        except FileOpsError as fault:
            await self._give_up(list(left), fault)

    async def _ask(self, steps: list[Step]) -> list[tuple[Step, Removed | FileOpsError]]:
        store, doubted = steps[0].store, [step.in_doubt for step in steps]
        self._crew.begin_change(steps)
        outcomes: list[Removed | FileOpsError]
        try:
            if len(steps) == 1:
                outcomes = [await store.remove(steps[0].entry.path, expected=steps[0].entry)]
            else:
                outcomes = await store.remove_many([step.entry for step in steps])
        except FileOpsError as fault:
            outcomes = [fault] * len(steps)
        for step, outcome, before in zip(steps, outcomes, doubted, strict=True):
            failed = isinstance(outcome, FileOpsError)
            step.in_doubt = isinstance(outcome, FileOpsError) and doubt.is_open_ended(outcome)
            step.in_doubt |= before and failed
        return list(zip(steps, outcomes, strict=True))

    def _note(self, step: Step, outcome: Removed | FileOpsError) -> None:
        if isinstance(outcome, FileOpsError):
            if outcome.code != "source_not_found" or not (step.in_doubt or step.arrived):
                step.in_doubt &= outcome.code != "source_changed"
                self._crew.fail(step, outcome)
                return
            if not step.in_doubt:
                self._note_lost_race(step)
                return
        elif outcome.kept_version:
            step.add_message(KEPT)
            if step.store not in self._versioned:
                self._versioned.add(step.store)
                self._run.notify(f"{step.store.url('')} is versioned: it keeps the old versions.")
        step.status, step.in_doubt = "moved" if step.arrived else "deleted", False
        self._run.progress.files += not self._policy.moves

    def _note_lost_race(self, step: Step) -> None:
        """The target stays: the winner may have trusted it, or have deleted the file."""
        was_there = step.old is not None and step.old.type != "folder" and not step.overwrite
        step.status, step.vanished = "skipped" if was_there else "copied", True
        step.add_message(TAKEN)
        if not self._has_lost:
            self._has_lost = True
            self._run.notify(f"{step.source}: {TAKEN} Such rows do not say `moved`.")

    async def _give_up(self, steps: list[Step], fault: FileOpsError) -> None:
        """The last try may have worked too."""
        with suppress(FileOpsError):
            for step in steps:
                if await stat(step.source, self._run) is None:
                    self._note(step, Removed())
                elif fault.code != "timeout":
                    step.in_doubt = False
        for step in steps:
            if step.pending:
                self._crew.fail(step, fault)
