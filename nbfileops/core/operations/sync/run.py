"""Runs the plan of a sync: backups, then copies, then deletes. Each phase is an ordinary plan."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

from nbfileops.base.errors import FileOpsError, error
from nbfileops.core.listing.lookup import look_up_all
from nbfileops.core.operations.compare.listings import is_archive, micros
from nbfileops.core.operations.run.runner import Executor, Runner
from nbfileops.core.operations.run.settling import TICK, let_times_settle
from nbfileops.core.operations.steps import Batch, Plan, Policy, Step
from nbfileops.core.operations.sync.extras import confirm_absent
from nbfileops.core.operations.sync.history import HistoryFile
from nbfileops.core.operations.sync.plan import fail_unsaved
from nbfileops.core.operations.sync.request import SyncPlan, SyncRequest
from nbfileops.core.operations.sync.trees import Tree
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry

Executors = Callable[[Policy, Plan], Awaitable[Executor | None]]

HELD = "It was kept, as another row failed. Only a sync without failures deletes."


class SyncRunner:
    def __init__(
        self, request: SyncRequest, plan: SyncPlan, source: Tree, history: HistoryFile, run: Run
    ) -> None:
        self._request, self._plan, self._source = request, plan, source
        self._history, self._run = history, run
        self._runner: Runner | None = None
        self._frozen = False

    def freeze(self) -> None:
        """From any thread: begin no further change."""
        self._frozen = True
        if self._runner:
            self._runner.freeze()

    async def run_plan(self, executors: Executors, began: int) -> None:
        plan, policy = self._plan, self._request.operation.policy
        self._executors = executors
        await self._history.add([(s, s.old) for s in plan.copies if s.old and s.verdict.is_same])
        has_waited = await let_times_settle(plan.copies, plan.batches)
        synced_at = micros(time.time()) if has_waited else began
        waits = bool(plan.obstacles)
        later = [s for s in plan.copies if waits and (s.target_is_free or s.is_done_file)]
        await self._copy(set(plan.copies).difference(later), policy, plan.batches)
        if later:
            await self._delete([step for step in plan.extras if step in plan.obstacles])
            hold_after_failure(plan)
            await self._copy(set(later), policy)
        await self._delete([step for step in plan.extras if step not in plan.obstacles])
        hold_after_failure(plan)
        await self._note_copies_without_times(synced_at)
        undone = {step.entry.path for step in plan.copies if step.failure or step.pending}
        await self._history.save(None if plan.unlisted or undone & plan.suspects else synced_at)

    async def _copy(self, chosen: set[Step], policy: Policy, batches: Sequence[Batch] = ()) -> None:
        plan = self._plan
        backups = [
            backup for step, backup in plan.backups.items() if step in chosen and step.pending
        ]
        await self._do(backups, self._request.as_verb("copy").policy)
        fail_unsaved(plan)
        unsaved = {step for step, backup in plan.backups.items() if not backup.arrived}
        ready = [s for s in plan.copies if s in chosen and not (s.pending and s in unsaved)]
        await self._do(ready, policy, batches)

    async def _delete(self, steps: Sequence[Step]) -> None:
        if not steps or self._has_failed():
            return
        self._run.progress.activity = "Checking"
        await confirm_absent(steps, self._source, self._run)
        if not self._has_failed():
            await self._do([s for s in steps if s.target], self._request.as_verb("move").policy)
            await self._do(
                [s for s in steps if not s.target], self._request.as_verb("delete").policy
            )

    async def _do(self, steps: list[Step], policy: Policy, batches: Sequence[Batch] = ()) -> None:
        plan = Plan(steps, batches=batches)
        if not plan.pending() or (self._run.on_error == "stop" and self._has_failed()):
            return
        self._runner = runner = Runner(policy, self._run)
        if self._frozen:
            raise asyncio.CancelledError
        await runner.run_plan(plan, await self._executors(policy, plan))

    def _has_failed(self) -> bool:
        return any(step.failure for step in self._plan.steps)

    async def _note_copies_without_times(self, copied_at: int) -> None:
        """Where no time or note can tell a copy, the history has to."""
        abilities = self._request.target.store.abilities
        is_told = abilities.keeps_time or abilities.metadata
        copied = [s for s in self._plan.copies if s.status == "copied" and not s.is_folder]
        if not copied or (is_told and not is_archive(self._request.source.store)):
            return
        with suppress(FileOpsError):
            seen = await look_up_all((step.destination for step in copied), self._run)
            found = ((s, seen[s.destination.store].get(s.destination.path)) for s in copied)
            whole = [(s, e) for s, e in found if isinstance(e, Entry) and e.size == s.entry.size]
            await self._history.add(whole, copied_at)
        if not is_told:  # An edit in the second of the upload would leave the copy its tag.
            await asyncio.sleep(abilities.time_step + TICK)


def hold_after_failure(plan: SyncPlan) -> None:
    """Nothing is deleted unless both listings were complete and every copy succeeded."""
    if not any(step.failure for step in plan.steps):
        return
    waits = any(step.pending or step.failure for step in plan.obstacles)
    for step in plan.extras:
        if step.pending and not (step.arrived or step.in_doubt):
            step.skip(HELD)
    for step in plan.copies if waits else ():
        if step.pending and (step.target_is_free or step.is_done_file):
            cause = f"{step.source} was not copied: it waits for a delete, and another row failed."
            step.fail(error("folder_incomplete", cause))
