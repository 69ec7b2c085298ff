"""Makes the new counterparts of private folders, before any file can arrive in them."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from nbfileops.base.errors import FileOpsError
from nbfileops.base.paths import folder_of
from nbfileops.base.tasks import each
from nbfileops.core.listing.lookup import stat
from nbfileops.core.operations.run.scheduler import Scheduler
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.locations import Location

AT_ONCE = 32
OPEN = 0o055  # Everybody may list and enter it.


async def make_private_folders(
    steps: Sequence[Step], policy: Policy, scheduler: Scheduler, run: Run
) -> None:
    modes: dict[Location, int] = {}

    def fail_below(folder: Location, failure: FileOpsError) -> None:
        """Else their files would make the folder, with the usual mode."""
        for step in steps:
            target = step.target if step.pending else None
            if target and target.store is folder.store and target.path.startswith(folder.path):
                scheduler.fail(step, failure.copy())

    async def look(pair: tuple[Location, Location]) -> None:
        source, target = pair
        try:
            found = None if scheduler.stopping else await stat(source, run)
        except FileOpsError as failure:
            if failure.retryable:  # A login that may not look may still fetch files.
                fail_below(target, failure)
            return
        if found and found.mode is not None and found.mode & OPEN != OPEN:
            modes[target] = modes.get(target, found.mode) & found.mode

    async def make(folder: Location) -> None:
        making = partial(folder.store.make_folder_with, folder.path, modes[folder])
        try:
            if not scheduler.stopping:
                await run.retrying(making, folder.store)
        except FileOpsError as failure:
            if failure.retryable:  # Each step meets a refusal itself, and knows what it means.
                fail_below(folder, failure)

    await each(_new_folders(steps, policy), look, AT_ONCE)
    for _, level in groupby(sorted(modes, key=_level), _level):
        await each(list(level), make, AT_ONCE)


def _new_folders(steps: Sequence[Step], policy: Policy) -> set[tuple[Location, Location]]:
    """Each after its source. Only these cost a request."""
    pairs, seen = set(), set()
    for step in steps:
        target = step.target
        if not (target and step.pending) or step.changes_case:
            continue
        if not (step.store.abilities.permissions and target.store.abilities.permissions):
            continue
        if step.is_folder and not (step.old and step.old.type == "folder"):
            pairs.add((step.source, target))
        is_unknown = policy.no_check or step.unseen or step.target_is_free
        if step.old or not (step.new_folder or is_unknown):
            continue
        key = step.store, folder_of(step.entry.path), target.store, folder_of(target.path)
        if key not in seen:
            seen.add(key)
            above = _folders_above(step, policy)
            pairs.update(pair for pair in above if pair[1].path.startswith(step.new_folder))
    return pairs


def _folders_above(step: Step, policy: Policy) -> Iterator[tuple[Location, Location]]:
    """Those that the target repeats of the source's path, as after a pattern or in a backup.

    The target folder itself stands for the source's only in a sync. Else one file from a private
    home folder would shut the folder that it is delivered to.
    """
    source, target = step.source.parent, step.destination.parent
    is_mirror = policy.verb == "sync" or policy.for_sync
    for _ in range(step.relative.removesuffix("/").count("/")):
        if is_mirror or source.name == target.name:
            yield source, target
        source, target = source.parent, target.parent
    if is_mirror:
        yield source, target


def _level(folder: Location) -> int:
    return folder.path.count("/")
