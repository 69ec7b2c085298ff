"""Gives a copy its source's mode, headers, tags, KMS key and ACL, and names those that it lacks."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial

from nbfileops.base.errors import FileOpsError
from nbfileops.base.tasks import each
from nbfileops.core.listing.lookup import stat
from nbfileops.core.operations.compare.listings import is_archive
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.operations.times import COPY_OF, MTIME
from nbfileops.core.run import Run
from nbfileops.stores.attributes import ACL, SEPARATE
from nbfileops.stores.entries import Entry
from nbfileops.stores.modes import for_another_machine
from nbfileops.stores.properties import NO_PROPERTIES, Properties

METADATA = "metadata"
PREVIEWED = 200  # A listing shows no attributes, so a dry run asks about this many files.
AT_ONCE = 32


def to_write(step: Step, source: Entry) -> dict[str, str]:
    """The attributes that an upload can carry. The step notes the others."""
    if not (source.attributes or source.metadata):
        step.missing_attributes = ()
        return {}
    kept = step.destination.store.keeps(step.store)
    written = {
        name: value
        for name, value in source.attributes.items()
        if name in kept and name not in SEPARATE
    }
    step.missing_attributes = [name for name in _names(step, source) if name not in written]
    return written


def mode_to_write(step: Step, source: Entry) -> int | None:
    is_local = step.store.address.protocol == "local" and not is_archive(step.store)
    return source.mode if is_local else for_another_machine(source.mode)


async def complete(step: Step, policy: Policy, run: Run) -> None:
    """Called once the target holds the file, and before the source is removed."""
    if step.missing_attributes == () or not _matters(step, policy):
        return
    if (lacks := step.missing_attributes) is None:
        lacks = await _compare(step, run)
    await copy_separate(step, _wanted(lacks, policy), run, policy.properties)


async def copy_separate(
    step: Step, names: Sequence[str], run: Run, given: Properties = NO_PROPERTIES
) -> None:
    """Gives the target those that have a request of their own, and reports the others."""
    target, lost, causes = step.destination, [], []
    for name in names:
        if name in SEPARATE and name in target.store.keeps(step.store):
            copy = partial(
                target.store.writing(given).copy_attribute, name, step.store, step.entry.path
            )
            try:
                await run.retrying(partial(copy, target.path), target.store, step.store)
                continue
            except FileOpsError as failure:
                if failure.retryable:
                    raise
                causes.append(failure.message)
        lost.append(name)
    _report(step, lost, run)
    for cause in causes:
        step.add_message(cause)


async def preview(steps: Sequence[Step], policy: Policy, run: Run) -> None:
    """For a dry run: names what the targets cannot hold."""

    async def look(step: Step) -> None:
        with suppress(FileOpsError):  # The run itself reports a source that cannot be read.
            if source := await stat(step.source, run):
                kept = step.destination.store.keeps(step.store)
                lost = [name for name in _names(step, source) if name not in kept]
                _report(step, _wanted(lost, policy), run)

    files = [step for step in steps if not step.is_folder and _matters(step, policy)]
    spread = files[:: -(-len(files) // PREVIEWED) or 1]
    await each(spread, look, AT_ONCE)


def _matters(step: Step, policy: Policy) -> bool:
    """A copy to a store of plain files is expected to be plain, and its source stays."""
    if not step.store.abilities.metadata:
        return False
    return policy.moves or step.destination.store.abilities.metadata


def _wanted(names: Collection[str], policy: Policy) -> list[str]:
    """A moved file keeps its ACL. A copy is a new file, which takes its folder's."""
    return [name for name in names if policy.moves or name != ACL]


def _names(step: Step, source: Entry) -> list[str]:
    """Metadata travels only between stores of one kind, whose rules for its names agree."""
    is_foreign = step.destination.store.address.protocol != step.store.address.protocol
    loses_metadata = is_foreign and source.metadata.keys() - {MTIME, COPY_OF}
    return [*source.attributes, *([METADATA] if loses_metadata else [])]


async def _compare(step: Step, run: Run) -> list[str]:
    """For a target that was found in place, as after a lost reply."""
    source, target = await stat(step.source, run), await stat(step.destination, run)
    if not (source and target):
        return []
    return [
        name
        for name in _names(step, source)
        if name in SEPARATE or target.attributes.get(name) != source.attributes.get(name, "")
    ]


def _report(step: Step, lost: Sequence[str], run: Run) -> None:
    if not lost:
        return
    names = ", ".join(lost)
    step.add_message(f"Not kept: {names}.")
    notice = f"Not kept at the target: {names}. The column `message` shows for which files."
    if notice not in run.notices:
        run.notify(notice)
