"""Changes that need a file out of the way for a moment. It keeps a visible name meanwhile."""

import asyncio
from dataclasses import replace

from nbfileops.base.errors import FileOpsError
from nbfileops.base.paths import name_of
from nbfileops.core.listing.lookup import children, stat
from nbfileops.core.operations.run.removal import Removal
from nbfileops.core.operations.run.scheduler import Scheduler
from nbfileops.core.operations.run.transfer import Transfer
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Progress, Run
from nbfileops.stores.locations import Location
from nbfileops.stores.staging import aside_path


class SetAside:
    def __init__(self, scheduler: Scheduler, run: Run) -> None:
        self._scheduler, self._run = scheduler, run
        # A scheduler of its own, since a file is put back even after the rows were given out.
        self._own, uncounted = Scheduler(run), replace(run, progress=Progress())
        self._removal = Removal(self._own, uncounted, moves=True)
        self._transfer = Transfer(Policy(verb="move"), self._own, self._removal, uncounted)
        self._displaced: dict[Step, Location] = {}

    async def recase(self, step: Step) -> None:
        """A case-blind server finds the new name taken, by the file or folder itself."""
        aside = step.source.at(aside_path(step.entry.path) + "/" * step.is_folder)
        self._scheduler.begin_change([step])
        step.add_message(f"It may be at {aside}.")

        async def rename_twice() -> None:
            try:
                await self._move(step.source, aside)
                await self._move(aside, step.destination)
                step.arrive("rename", moved=True)
            except FileOpsError as failure:
                self._scheduler.fail(step, failure)
                try:
                    if await stat(aside, self._run):
                        await self._move(aside, step.source)
                except FileOpsError:
                    return
            step.clear_message()
            step.end_doubt()

        await asyncio.shield(self._scheduler.start_protected(rename_twice()))

    async def displace(self, step: Step) -> None:
        """Make way for a folder. The file is removed only once all of the folder has arrived."""
        file = _file_of(step)
        aside = self._displaced[step] = file.at(aside_path(file.path))

        async def move_aside() -> None:
            try:
                await self._move(file, aside)
            except FileOpsError as failure:
                self._scheduler.fail(step, failure)

        await asyncio.shield(self._scheduler.start_protected(move_aside()))

    async def conclude(self, steps: list[Step]) -> None:
        for step, aside in self._displaced.items():
            folder = step.destination
            inside = [
                other
                for other in steps
                if other.target
                and other.target.store is folder.store
                and other.target.path.startswith(folder.path)
            ]
            try:
                if not await stat(aside, self._run):
                    continue
                if step.arrived and all(s.arrived or s.status == "skipped" for s in inside):
                    await self._remove(aside)
                elif all(s.status != "moved" for s in inside) and await self._clear(folder):
                    await self._move(aside, _file_of(step))
                    for other in inside:
                        other.undo_arrival()
                else:
                    self._run.notify(f"{folder} is incomplete, so the old file is kept as {aside}.")
            except FileOpsError as failure:
                self._run.notify(f"The old file {_file_of(step)} may be left as {aside}: {failure}")
        await self._own.join_protected()

    async def _clear(self, folder: Location) -> bool:
        """Removes a folder that holds no file at any depth."""
        for entry in await children(folder, self._run):
            if entry.type != "folder" or not await self._clear(folder.at(entry.path)):
                return False
        await self._run.retrying(lambda: folder.store.remove_folder(folder.path), folder.store)
        return True

    async def _move(self, file: Location, target: Location) -> None:
        if file.is_folder:
            await self._move_folder(file, target)
            return
        entry = file.store.check_version(file.path, await stat(file, self._run), None)
        step = Step(file.store, entry, file.name, target=target)
        await self._transfer.run(step)
        self._removal.flush()
        await self._own.join()
        if step.failure:
            raise step.failure

    async def _move_folder(self, folder: Location, target: Location) -> None:
        await self._run.retrying(lambda: target.store.make_folder(target.path), target.store)
        for entry in await children(folder, self._run):
            await self._move(folder.at(entry.path), target.child(name_of(entry.path)))
        await self._run.retrying(lambda: folder.store.remove_folder(folder.path), folder.store)

    async def _remove(self, file: Location) -> None:
        try:
            await self._run.retrying(lambda: file.store.remove(file.path), file.store)
        except FileOpsError as failure:
            if failure.code != "source_not_found":
                raise


def _file_of(step: Step) -> Location:
    return step.destination.at(step.destination.path.removesuffix("/"))
