"""Makes target folders, each once, and finishes the steps of folders after their files."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import groupby

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import folders_above
from nbfileops.core.listing.lookup import stat
from nbfileops.core.operations import attributes
from nbfileops.core.operations.run.private_folders import make_private_folders
from nbfileops.core.operations.run.scheduler import Scheduler
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.attributes import ACL
from nbfileops.stores.contract import Store
from nbfileops.stores.locations import Location

AT_ONCE = 32


class Folders:
    def __init__(self, policy: Policy, scheduler: Scheduler, run: Run) -> None:
        self._policy, self._scheduler, self._run = policy, scheduler, run
        self._made: dict[Location, FileOpsError | None] = {}
        self._making: dict[Location, asyncio.Lock] = {}
        self._filled: set[tuple[Store, str]] = set()  # Target folders that a file has reached.
        self._held: dict[tuple[Store, str], bool] = {}  # Source folders; True if by a failure.

    async def make_parent(self, step: Step) -> None:
        """On an object store a key implies its folders."""
        if not step.old and not step.destination.store.abilities.object_store:
            await self._make(step.destination.parent)

    async def keep_private(self, steps: Sequence[Step]) -> None:
        """Makes new folders before their files, each no more open than its source."""
        await make_private_folders(steps, self._policy, self._scheduler, self._run)
        moved = [step for step in steps if step.is_folder and self._takes_acl_along(step)]
        for _, level in groupby(sorted(moved, key=_level), _level):
            await self._scheduler.run_all(list(level), self._make_with_acl, AT_ONCE)

    def _takes_acl_along(self, step: Step) -> bool:
        """A moved Data Lake directory does, unless it is merged into one that exists."""
        is_new = step.pending and step.target and not (step.old or step.unseen)
        if not (is_new and self._policy.moves and not self._policy.no_check and step.entry.path):
            return False
        return ACL in step.destination.store.keeps(step.store)

    async def _make_with_acl(self, step: Step) -> None:
        await self._make(step.destination)
        await attributes.copy_separate(step, [ACL], self._run)

    async def finish(self, steps: Sequence[Step]) -> None:
        """Innermost first, since a folder can be removed only after those in it."""
        folders = [step for step in steps if step.is_folder and step.pending]
        if not folders:
            return
        self.note(step for step in steps if not (step.is_folder and step.pending))
        folders.sort(key=_level, reverse=True)
        for _, level in groupby(folders, _level):
            done = list(level)
            await self._scheduler.run_all(done, self._finish, self._policy.jobs or AT_ONCE)
            self.note(done)

    def note(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._note_outcome(step)

    def _note_outcome(self, step: Step) -> None:
        if step.arrived and step.target:
            for folder in folders_above(step.target.path):
                if (step.target.store, folder) in self._filled:
                    break
                self._filled.add((step.target.store, folder))
        if self._policy.removes and not step.has_left:
            failed = step.failure is not None
            for folder in folders_above(step.entry.path):
                if self._held.get((step.store, folder)) in (True, failed):
                    break
                self._held[step.store, folder] = failed

    async def _finish(self, step: Step) -> None:
        if self._policy.verb == "mkdir":
            await self._create(step, step.source)
            step.finish("created")
            return
        if target := step.target:
            is_marker = step.store.abilities.object_store and not step.entry.virtual
            exists = step.old is not None and step.old.type == "folder"
            needs_marker = is_marker and target.store.abilities.object_store
            if needs_marker or not (exists or (target.store, target.path) in self._filled):
                await self._create(step, target)
            step.arrive("none")
        if not self._policy.removes:
            step.finish("copied")
        elif await self._remove(step):
            step.finish("moved" if self._policy.moves else "deleted")

    async def _create(self, step: Step, folder: Location) -> None:
        try:
            with self._scheduler.changing(step):
                await self._make(folder)
        except FileOpsError:
            if not (step.in_doubt and await self._exists(step, folder)):
                raise

    async def _remove(self, step: Step) -> bool:
        store, path = step.store, step.entry.path
        # Fed back with -r, a failed row would take what was meant to stay.
        if self._held.get((store, path)) and not step.may_stay:
            raise error("folder_not_empty", f"{step.source} was kept, as a row in it failed.")
        if (store, path) not in self._held:
            if step.stays:
                step.add_message("A folder of this name remains, as it is a target too.")
                return True
            try:
                with self._scheduler.changing(step):
                    await self._run.retrying(lambda: store.remove_folder(path), store)
                return True
            except FileOpsError as failure:
                if step.in_doubt and not await self._exists(step, step.source):
                    return True
                if failure.code != "folder_not_empty" or not step.may_stay:
                    raise
        step.skip("It was kept, as it is not empty.")
        return False

    async def _exists(self, step: Step, folder: Location) -> bool:
        """Ends the doubt, or raises."""
        found = await stat(folder, self._run)
        step.end_doubt()
        return found is not None

    async def _make(self, folder: Location) -> None:
        if folder not in self._made:
            async with self._making.setdefault(folder, asyncio.Lock()):
                if folder not in self._made:
                    self._made[folder] = await self._try_to_make(folder)
        if failure := self._made[folder]:
            raise failure.with_traceback(None)

    async def _try_to_make(self, folder: Location) -> FileOpsError | None:
        try:
            await self._run.retrying(lambda: folder.store.make_folder(folder.path), folder.store)
        except FileOpsError as failure:
            # An account that may not look may still write into a folder that exists.
            unseen = self._policy.no_check and self._policy.has_targets
            if not (unseen and failure.code == "access_denied"):
                return failure
        return None


def _level(step: Step) -> int:
    return step.entry.path.count("/")
