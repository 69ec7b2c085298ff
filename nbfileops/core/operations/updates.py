"""`--if-exists update`: tells whether a target is the same as its source, older or newer."""

from dataclasses import replace

from nbfileops.core.operations import contents, spares, times
from nbfileops.core.operations.lookup import stat
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error


async def decide(step: Step, old: Entry, policy: Policy, run: Run) -> None:
    try:
        await _decide(step, old, policy, run)
    finally:
        await spares.settle(step, run, delivered=step.arrived or step.status == "skipped")


async def _decide(step: Step, old: Entry, policy: Policy, run: Run) -> None:
    source, target = step.entry, step.destination
    opens = contents.may_decrypt(step, policy)
    if not (policy.moves or opens) and contents.same_tag(step, old):
        step.verified = "size"
        step.skip("The target is the same.")
        return
    if step.store.abilities.metadata:
        source = await contents.live_source(step, run)
        if not opens:
            await contents.refuse_loss_of_envelope(step, source, run)
    if target.store.abilities.metadata:
        old = step.old = await stat(target, run) or old
    lead = times.lead(old, source, (target.store, step.store))
    same, check = None, "checksum"
    # Writing it again costs what comparing would, and holds even if it is a link to the source.
    rewrites = policy.moves and contents.may_hide_links(target)
    if old.type != "file" or source.type != "file" or (rewrites and lead != 1):
        same = False
    elif not opens:
        same = await _by_checksum(step, source, old, run)
    if same is None and lead == 0 and not (policy.moves or opens):
        same, check = (
            (True, "size") if await _stated_alike(step, source, old, run) else (None, check)
        )
    # Times prove nothing to a move, and a newer target may be a copy whose time was not kept.
    if same is None and (lead != -1 or opens):
        same = await contents.same_bytes(step, old, policy, run)
    if same and (rewrites or not (opens or _keeps_envelope(source, old))):
        same, lead = False, None
    if same:
        step.verified = check
        if policy.moves:
            step.arrived = True
        else:
            step.skip("The target is the same.")
    elif lead == 1:
        step.fail(newer(step))
    else:
        step.overwrite = True


async def has_arrived(step: Step, old: Entry, policy: Policy, run: Run) -> bool:
    """Whether a target matches what a row says of a source that is gone."""
    row, target = step.entry, step.destination
    if step.is_folder or old.type == "folder":
        return row.type == old.type
    if row.etag is None or (old.size != row.size and not contents.may_decrypt(step, policy)):
        return False
    if old.etag == row.etag or step.store.abilities.metadata:
        # A listing's time is the upload's there, which need not be the one that was kept.
        return old.etag == row.etag or not await _belies_tag(step, old, policy, run)
    live = await stat(target, run) or old
    if not (times.noted_time(live) or target.store.abilities.keeps_time):
        return True
    return not times.lead(live, row, (target.store, step.store))


def newer(step: Step) -> FileOpsError:
    return error(
        "target_newer",
        f"{step.target} differs from {step.source} and is newer. --overwrite replaces it.",
    )


async def _belies_tag(step: Step, old: Entry, policy: Policy, run: Run) -> bool:
    """Whether the target's MD5 is another than the one that the row's etag looks like."""
    etag = step.entry.etag or ""
    if len(etag) != 32 or contents.may_decrypt(step, policy) or not contents.is_s3(step.source):
        return False
    return etag != await contents.digest_of(step.destination, old, "md5", run)


async def _by_checksum(step: Step, source: Entry, old: Entry, run: Run) -> bool | None:
    """None unless both checksums are certain. The local disk gives one for the asking."""
    if source.size != old.size:
        return False
    ours, theirs = source.md5, old.md5
    if theirs and not ours and contents.is_local(step.source):
        ours = await contents.digest_of(step.source, source, "md5", run)
    if ours and not theirs and contents.is_local(step.destination):
        theirs = await contents.digest_of(step.destination, old, "md5", run)
    return ours == theirs if ours and theirs else None


async def _stated_alike(step: Step, source: Entry, old: Entry, run: Run) -> bool:
    """False if a checksum that nobody checked speaks against equal bytes."""
    return (
        await _by_checksum(
            step,
            replace(source, md5=source.md5 or source.stated_md5),
            replace(old, md5=old.md5 or old.stated_md5),
            run,
        )
        is not False
    )


def _keeps_envelope(source: Entry, old: Entry) -> bool:
    fields = (name for name in source.metadata if name.startswith("x-amz-"))
    return all(old.metadata.get(name) == source.metadata[name] for name in fields)
