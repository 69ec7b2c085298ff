"""Proves that a target is not a source under a spelling that no store can see through.

Two host names, two protocols or a mount can lead to one folder. So where a move would replace or
trust a file with a source's name and size, a probe is written beside it and looked for beside
that source.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import compress, product

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.base.tasks import each
from nbfileops.core.listing.lookup import children, folded, stat
from nbfileops.core.operations import contents, unseen
from nbfileops.core.operations.plan.collisions import same_file
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.contract import WriteOptions
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location
from nbfileops.stores.staging import probe_folder, staged_path

MOST_OTHERS = 4  # Sources of other steps that one target is held against.
AT_ONCE = 8
MOST_PROBES = 256  # That exist together, and that a kill can therefore leave.

Sights = dict[Location, bool | FileOpsError]  # Whether each shows the probe, or why that is hidden.


async def is_own_name(step: Step, old: Entry, run: Run) -> bool:
    """Whether the server takes the target for the source, under another name in its folder."""
    source, target = step.source, step.destination
    if source.store is not target.store or source.store.abilities.object_store:
        return False
    is_alias = not step.is_folder and old.same_version(step.entry)  # As under a short name.
    if source.parent != target.parent or not (is_alias or _name(source) == _name(target)):
        return False
    listed = {entry.path for entry in await children(source.parent, run)}
    return old.type == step.entry.type and not {source.path, target.path} <= listed


async def refuse_same_files(steps: Sequence[Step], policy: Policy, run: Run) -> None:
    suspects: dict[Location, dict[Location, list[tuple[Step, Step]]]] = {}
    for step, other in await _pairs(steps, policy, run):
        there, here = _folder(step.destination), _folder(other.source)
        same_store = there.store is here.store
        if not (same_store and (there == here or there.store.abilities.object_store)):
            suspects.setdefault(there, {}).setdefault(here, []).append((step, other))

    unproven: list[Step] = []

    async def prove(there: Location) -> None:
        unknown = f"{there} could not be told apart from the source's folder:"
        try:
            sights = await _probe(there, list(suspects[there]), run)
        except FileOpsError as failure:
            for pairs in suspects[there].values():
                for step, other in pairs:
                    may_not_probe = failure.code == "access_denied" and other is step
                    if not (may_not_probe and await _is_safe_without_probe(step, policy, run)):
                        step.fail(error(failure.code, f"{unknown} {failure.message}"))
            return
        for here, sight in sights.items():
            for step, other in suspects[there][here] if sight else ():
                if not isinstance(sight, FileOpsError):
                    step.fail(same_file(step) if other is step else _is_a_source(step, other))
                elif other is step and not step.is_folder:
                    unproven.append(step)
                else:
                    step.fail(error(sight.code, f"{unknown} {sight.message}"))

    await each(suspects, prove, AT_ONCE)
    await unseen.prove_by_writing([step for step in unproven if step.pending], run)


async def _is_safe_without_probe(step: Step, policy: Policy, run: Run) -> bool:
    """A target with other bytes is another file, and so is one that has to be created."""
    target = step.destination.store
    if step.unseen and await target.guards_new_file(step.entry.size):
        step.overwrite = False
        return True
    with suppress(FileOpsError):
        if step.old and step.store is target and not step.is_folder:
            ends = (step.source, step.destination, step.source)  # The source may be growing.
            first, old, last = [await stat(end, run, follow_links=True) for end in ends]
            if first and old and last and first.same_version(last) and not old.same_version(last):
                return True
        if step.old and not step.is_folder and not step.store.abilities.read_may_remove:
            return not await contents.same_bytes(step, step.old, policy, run)
    return False


async def _pairs(steps: Sequence[Step], policy: Policy, run: Run) -> list[tuple[Step, Step]]:
    """Each step whose target looks like a source, with the step of that source."""
    # An overwrite also replaces a target that was not looked for, or that a cut listing lacked.
    # If two folders are one, any file of the first is found in the second.
    groups = defaultdict(list)
    for step in steps if policy.if_exists == "overwrite" else ():
        is_unseen = step.unseen or not (step.old or step.destination.store.abilities.object_store)
        if (policy.no_check or is_unseen) and _name(step.source) == _name(step.destination):
            groups[step.source.parent, step.destination.parent].append(step)
    may_exist = await each(groups.values(), lambda group: _may_exist(group[0], run), AT_ONCE)
    pairs = [(step, step) for group in compress(groups.values(), may_exist) for step in group]
    conflicting = [step for step in steps if step.old and not step.changes_case]
    if not conflicting:
        return pairs
    sources = defaultdict(list)
    for step in steps:
        sources[_name(step.source), step.entry.size].append(step)
    filled = {(step.store, parent_of(step.entry.path)) for step in steps}
    for step in conflicting:
        assert step.old
        if step.is_folder:  # A folder with contents is kept by them.
            if step.old.type == "folder" and (step.store, step.entry.path) not in filled:
                pairs.append((step, step))
            continue
        name = _name(step.destination)
        # A file that is being written has another size at each look.
        if name == _name(step.source):
            pairs.append((step, step))
        alike = sources.get((name, step.old.size), [])
        if len(alike) <= MOST_OTHERS:
            others = (other for other in alike if other is not step and not other.is_folder)
            pairs += [(step, other) for other in others if other not in step.waits_for]
    return pairs


async def _may_exist(step: Step, run: Run) -> bool:
    try:
        return await stat(step.destination, run) is not None
    except FileOpsError:
        return True


def _name(location: Location) -> str:
    return folded(location.name)


def _folder(location: Location) -> Location:
    return location if location.is_folder else location.parent


def _is_a_source(step: Step, other: Step) -> FileOpsError:
    return error(
        "collision",
        f"{step.target} is also the source {other.source}. Spell all locations the same way.",
    )


async def same_folders(there: Location, others: list[Location], run: Run) -> list[Location]:
    """Those of the others that are `there` under another name."""
    return [here for here, sight in (await _probe(there, others, run)).items() if sight is True]


async def shared_folder(
    to_empty: Sequence[Location], others: Sequence[Location], run: Run
) -> tuple[Location, Location] | None:
    """A folder that files are to be deleted from, and one of the others that is the same.

    Probes of one name stand in many folders together, so that one look serves them all.
    """
    may_hide = any(folder.store.abilities.direct_writes for folder in (*to_empty, *others))
    name = probe_folder("") if may_hide else staged_path("")

    async def showing(written: Sequence[Location], asked: Sequence[Location]) -> list[Location]:
        async with AsyncExitStack() as remaining:
            probes = {f: await remaining.enter_async_context(AsyncExitStack()) for f in written}

            async def write(folder: Location) -> None:
                try:
                    await probes[folder].enter_async_context(_written(folder.child(name), run))
                except FileOpsError as failure:
                    if failure.code != "access_denied":  # Then the deletes fail there too.
                        raise

            await each(written, write, AT_ONCE)
            sights = await each(asked, lambda folder: _shows(folder.child(name), run), AT_ONCE)
            await each(probes.values(), AsyncExitStack.aclose, AT_ONCE)
        return [folder for folder, sight in zip(asked, sights, strict=True) if sight is True]

    for start in range(0, len(to_empty), MOST_PROBES):
        group = to_empty[start : start + MOST_PROBES]
        for there, here in product(group, await showing(group, others)):
            if await showing([there], [here]):
                return there, here
    return None


async def _probe(there: Location, others: list[Location], run: Run) -> Sights:
    # A server that needs direct uploads may refuse, hide or deliver a part file, but not a folder.
    if not there.store.abilities.direct_writes:
        may_hide = any(here.store.abilities.direct_writes for here in others)
        path = probe_folder(there.path) if may_hide else staged_path(there.path)
        return await _showing_probe(there.at(path), others, run)
    # It may also let nothing be removed, so the probe is made beside the source.
    return {
        here: (await _showing_probe(here.at(probe_folder(here.path)), [there], run))[there]
        for here in others
    }


async def _showing_probe(probe: Location, others: list[Location], run: Run) -> Sights:
    name = probe.path.removeprefix(parent_of(probe.path))
    async with _written(probe, run):
        return {folder: await _shows(folder.child(name), run) for folder in others}


async def _shows(probe: Location, run: Run) -> bool | FileOpsError:
    try:
        return await stat(probe, run) is not None
    except FileOpsError as failure:
        # The key is missing and the login may not list, or it lies outside the login's scope.
        if unseen.is_hidden(probe.store, failure):
            return failure
        raise


@asynccontextmanager
async def _written(probe: Location, run: Run) -> AsyncIterator[None]:
    store = probe.store
    delete = store.remove_folder if probe.is_folder else store.remove

    async def write() -> None:
        if probe.is_folder:
            await store.make_folder(probe.path)
            return
        upload = await store.write(probe.path, WriteOptions(overwrite=True, size=0))
        try:
            await upload.finish()
            await upload.commit()
        except BaseException:
            await run.abort_write(upload.abort, probe)
            raise

    async def remove() -> None:
        await asyncio.gather(writing, return_exceptions=True)
        try:
            await run.retrying(lambda: delete(probe.path), store)
        except FileOpsError as failure:
            if not failure.has_code("source_not_found", "folder_not_found"):
                run.notify(f"The empty probe {probe} may be left over: {failure.message}")

    # An interrupt must not overtake the write, or the probe would appear after its removal.
    writing = asyncio.create_task(run.retrying(write, store))
    try:
        await asyncio.shield(writing)
        yield
    finally:
        removing = asyncio.create_task(remove())
        try:
            await asyncio.shield(removing)
        finally:
            await removing
