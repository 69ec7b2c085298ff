"""Changes that need a file out of the way for a moment. It keeps a visible name meanwhile."""

import asyncio
from dataclasses import replace

from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.lookup import children, stat
from nbfileops.core.operations.steps import Policy, Step, name_of
from nbfileops.core.operations.transfer import Transfer
from nbfileops.core.run import Progress, Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError
from nbfileops.stores.locations import Location
from nbfileops.stores.staging import aside_path


def _aside(file: Location) -> Location:
    return file.at(aside_path(file.path.removesuffix("/")))


class Detours:
    def __init__(self, crew: Crew, run: Run) -> None:
        self._crew, self._run = crew, run
        # A crew of its own, since a file is put back even after the rows were given out.
        self._helpers = Crew(run)
        uncounted = replace(run, progress=Progress())
        self._transfer = Transfer(Policy(verb="move"), self._helpers, uncounted)
        self._displaced: dict[Step, Location] = {}

    async def recase(self, step: Step) -> None:
        """A case-blind server finds the new name taken, by the file or folder itself."""
        aside = _aside(step.source).as_folder() if step.is_folder else _aside(step.source)
        self._crew.begin_change([step])
        step.message = f"It may be at {aside}."

        async def there_and_back() -> None:
            try:
                await self._shift(step.source, aside)
                await self._shift(aside, step.destination)
                step.status, step.arrived, step.verified = "moved", True, "rename"
            except FileOpsError as fault:
                self._crew.fail(step, fault)
                try:
                    if await stat(aside, self._run):
                        await self._shift(aside, step.source)
                except FileOpsError:
                    return
            step.in_doubt, step.message = False, None

        await asyncio.shield(self._crew.chore(there_and_back()))

    async def displace(self, step: Step) -> None:
        """Make way for a folder. The file is removed only once all of the folder has arrived."""
        file = _file_of(step)
        aside = self._displaced[step] = _aside(file)

        async def shift() -> None:
            try:
                await self._shift(file, aside)
            except FileOpsError as fault:
                self._crew.fail(step, fault)

        await asyncio.shield(self._crew.chore(shift()))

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
                    await self._shift(aside, _file_of(step))
                    for other in inside:
                        other.arrived = False
                        if other.status == "copied":
                            other.status = "planned"
                else:
                    self._run.notify(f"{folder} is incomplete, so the old file is kept as {aside}.")
            except FileOpsError as fault:
                self._run.notify(f"The old file {_file_of(step)} may be left as {aside}: {fault}")
        await self._helpers.finish_chores()

    async def _clear(self, folder: Location) -> bool:
        """Removes a folder that holds no file at any depth."""
        for entry in await children(folder, self._run):
            if entry.type != "folder" or not await self._clear(folder.at(entry.path)):
                return False
        await self._run.retrying(lambda: folder.store.remove_folder(folder.path), folder.store)
        return True

    async def _shift(self, file: Location, target: Location) -> None:
        if file.is_folder:
            await self._shift_folder(file, target)
            return
        entry = file.store.check_version(file.path, await stat(file, self._run), None)
        step = Step(file.store, entry, file.name, target=target)
        await self._transfer.deliver(step)
        if step.pending:
            await self._remove(file, entry)

    async def _shift_folder(self, folder: Location, target: Location) -> None:
        await self._run.retrying(lambda: target.store.make_folder(target.path), target.store)
        for entry in await children(folder, self._run):
            await self._shift(folder.at(entry.path), target.child(name_of(entry.path)))
        await self._run.retrying(lambda: folder.store.remove_folder(folder.path), folder.store)

    async def _remove(self, file: Location, expected: Entry | None = None) -> None:
        try:
            await self._run.retrying(
                lambda: file.store.remove(file.path, expected=expected), file.store
            )
        except FileOpsError as fault:
            if fault.code != "source_not_found":
                raise


def _file_of(step: Step) -> Location:
    return step.destination.at(step.destination.path.removesuffix("/"))
