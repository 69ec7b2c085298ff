"""Runs a plan: the files wave by wave, many at once, and then the folders."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import groupby
from operator import attrgetter

from nbfileops.core.operations import attributes, done_files
from nbfileops.core.operations.conflicts import EXISTS, still_needed
from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.detours import Detours
from nbfileops.core.operations.envelopes import left_with
from nbfileops.core.operations.folders import Folders
from nbfileops.core.operations.removal import Removal
from nbfileops.core.operations.steps import Plan, Policy, Step
from nbfileops.core.operations.transfer import Transfer
from nbfileops.core.run import Run
from nbfileops.stores.errors import FileOpsError

Carrier = Callable[[Sequence[Step], Crew], Awaitable[None]]  # Does file steps somewhere else.
VANISHED = "The source was gone once it had been read: its server or another program removed it."
ACTIVITIES = {"move": "Moving", "rename": "Renaming", "delete": "Deleting", "mkdir": "Creating"}


class Runner:
    """Notes each outcome in its step. Steps that it never began stay `planned`."""

    def __init__(self, policy: Policy, run: Run) -> None:
        self._policy, self._run = policy, run
        self._crew = crew = Crew(run)
        self._transfer = Transfer(policy, crew, run)
        self._removal = Removal(policy, crew, run)
        self._folders = Folders(policy, crew, run)
        self._detours = Detours(crew, run)

    async def run_plan(self, plan: Plan, carrier: Carrier | None = None) -> None:
        pending = plan.pending()
        files = [step for step in pending if not step.is_folder and not step.carried]
        self._announce(files)
        async with self._winding_down(plan.steps):
            await self._make_way([step for step in pending if step.is_folder and step.overwrite])
            await self._folders.keep_private(pending)
            for _, wave in groupby(sorted(files, key=attrgetter("wave")), attrgetter("wave")):
                ready = [step for step in wave if self._is_ready(step)]
                ready = done_files.released(ready, plan.steps)
                await (carrier(ready, self._crew) if carrier else self._carry_all(ready))
            recased = [step for step in pending if step.is_folder and step.recases]
            await self._crew.work(recased, self._detours.recase, 1)
            await self._folders.finish(plan.steps)

    def freeze(self) -> None:
        """From any thread: begin no further change, so that the rows stay true as they are."""
        self._crew.stopping = self._crew.reported = True

    async def run_files(self, steps: list[Step]) -> None:
        """For a share of one wave."""
        async with self._winding_down(steps):
            await self._carry_all(steps)

    async def _carry(self, step: Step) -> None:
        if self._policy.moves and step.store.abilities.claims:
            async with AsyncExitStack() as claims:
                await self._carry_claimed(step, claims)
        else:
            await self._carry_claimed(step, None)

    async def _carry_claimed(self, step: Step, claims: AsyncExitStack | None) -> None:
        """A source is removed only after it has arrived, verified, and its envelope with it."""
        instruction = step.instruction if step.instruction and step.instruction.pending else None
        await self._deliver(step, claims)
        if instruction and not self._policy.key:
            await self._beside(step, instruction, self._deliver(instruction))
        if not self._policy.moves:
            return
        if instruction:
            await self._removal.remove([step])
            if step.status == "moved":
                await self._removal.remove([instruction])
        elif step.pending and step.vanished:
            step.status = "moved"  # What has its name now is another file.
        elif step.pending:
            await self._removal.add(step)

    async def _deliver(self, step: Step, claims: AsyncExitStack | None = None) -> None:
        try:
            if step.recases:
                await self._detours.recase(step)
            elif step.arrived:
                await self._transfer.confirm_old(step)
            else:
                await self._folders.make_room(step)
                await self._transfer.deliver(step, claims)
        except FileOpsError as fault:
            appeared = fault.code == "target_exists" and not step.in_doubt
            if not (appeared and self._policy.if_exists == "skip") or step.carried:
                raise
            step.skip(EXISTS)
            if step.instruction:
                step.instruction.skip(EXISTS)
        if step.pending:
            await attributes.complete(step, self._policy, self._run)
        if step.vanished and step.arrived:
            step.add_message(VANISHED)
        if step.pending and not self._policy.moves:
            step.status = "copied"
        self._transfer.count(step, step.entry.size)
        self._run.progress.files += not step.carried

    async def _beside(self, step: Step, instruction: Step, delivery: Awaitable[None]) -> None:
        try:
            await delivery
        except FileOpsError as fault:
            instruction.fail(fault)
            raise left_with(step, instruction) from None

    async def _carry_all(self, steps: Sequence[Step]) -> None:
        action = self._carry if self._policy.has_targets else self._removal.add
        await self._crew.work(steps, action, self._policy.jobs or _worth_at_once(steps))
        self._removal.flush()
        await self._crew.join()
        for step in steps:
            if step.fault and step.instruction and step.instruction.pending:
                step.instruction.fail(left_with(step.instruction, step))

    def _is_ready(self, step: Step) -> bool:
        if self._crew.stopping:
            return False
        done = ("moved",) if self._policy.moves else ("copied", "skipped")
        if any(earlier.status not in done for earlier in step.after):
            self._crew.fail(step, still_needed(step))
        return step.pending

    async def _make_way(self, folders: list[Step]) -> None:
        distinct = {step.target: step for step in folders}
        await self._crew.work(list(distinct.values()), self._detours.displace, 1)

    def _announce(self, files: list[Step]) -> None:
        progress = self._run.progress
        progress.activity = ACTIVITIES.get(self._policy.verb, "Copying")
        progress.files, progress.bytes, progress.total_files = 0, 0, len(files)
        if self._policy.has_targets:
            progress.total_bytes = sum(step.entry.size for step in files)

    @asynccontextmanager
    async def _winding_down(self, steps: list[Step]) -> AsyncIterator[None]:
        crew = self._crew
        try:
            yield
        except BaseException:
            crew.stopping = True
            self._removal.flush()
            await crew.halt()
            raise
        finally:
            ending = asyncio.create_task(self._clean_up(steps))
            try:
                await asyncio.shield(ending)
            finally:
                await ending

    async def _clean_up(self, steps: list[Step]) -> None:
        await self._crew.finish_chores()
        await self._detours.conclude(steps)


def _worth_at_once(steps: Sequence[Step]) -> int:
    """As many as the slower end bears. The local disk keeps up with any network."""
    stores = {step.store for step in steps} | {step.target.store for step in steps if step.target}
    remote = [store for store in stores if store.address.protocol != "local"]
    return min((store.abilities.concurrency for store in remote or stores), default=1)
