"""`--if-exists update`: tells whether a target is the same as its source, older or newer."""

from nbfileops.base.errors import error
from nbfileops.core.files.readers import checksum
from nbfileops.core.listing.lookup import stat
from nbfileops.core.operations import contents, spares, times
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.entries import Entry

SAME = "The target is the same."


async def decide(step: Step, old: Entry, policy: Policy, run: Run) -> None:
    try:
        await _decide(step, old, policy, run)
    finally:
        await spares.drop_or_keep(step, run, delivered=step.arrived or step.status == "skipped")


async def _decide(step: Step, old: Entry, policy: Policy, run: Run) -> None:
    source, target = step.entry, step.destination
    decrypts = contents.may_decrypt(step, policy)
    if not (policy.moves or decrypts) and contents.same_tag(step, old):
        step.skip(SAME, "size")
        return
    if step.store.abilities.metadata:
        source = await contents.live_source(step, run)
        if not decrypts:
            await contents.refuse_loss_of_envelope(step, source, run)
    if target.store.abilities.metadata:
        old = step.old = await stat(target, run) or old
    lead = times.lead(old, source, (target.store, step.store))
    same, check = None, "checksum"
    # Writing it again costs what comparing would, and holds even if it is a link to the source.
    rewrites = policy.moves and contents.may_hide_links(target)
    if old.type != "file" or source.type != "file" or (rewrites and lead != 1):
        same = False
    elif not decrypts:
        same = source.size == old.size and await _same_md5(step, source.md5, old.md5, run)
    if same is None and lead == 0 and not (policy.moves or decrypts):
        # A checksum that nobody checked proves nothing, but it can call for a comparison.
        stated = source.md5 or source.stated_md5, old.md5 or old.stated_md5
        if await _same_md5(step, *stated, run) is not False:
            same, check = True, "size"
    # Times prove nothing to a move, and a newer target may be a copy whose time was not kept.
    if same is None and (lead != -1 or decrypts):
        same = await contents.same_bytes(step, old, policy, run)
    if same and (rewrites or not (decrypts or _keeps_envelope(source, old))):
        same, lead = False, None
    if same and policy.moves:
        step.arrive(check)
    elif same:
        step.skip(SAME, check)
    elif lead == 1:
        cause = f"{step.target} differs from {step.source} and is newer."
        step.fail(error("target_newer", f"{cause} --overwrite replaces it."))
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
        return old.etag == row.etag or not await _differs_from_tag(step, old, policy, run)
    live = await stat(target, run) or old
    if not (times.noted_time(live) or target.store.abilities.keeps_time):
        return True
    return not times.lead(live, row, (target.store, step.store))


async def _differs_from_tag(step: Step, old: Entry, policy: Policy, run: Run) -> bool:
    """Whether the target's MD5 is another than the one that the row's etag looks like."""
    etag = step.entry.etag or ""
    if len(etag) != 32 or contents.may_decrypt(step, policy) or not contents.is_s3(step.source):
        return False
    return etag != await checksum(step.destination, old, run, "md5")


async def _same_md5(step: Step, ours: str | None, theirs: str | None, run: Run) -> bool | None:
    """None where only one is known. The local disk gives one for the asking."""
    assert step.old
    if theirs and not ours and contents.is_local(step.source):
        ours = await checksum(step.source, step.entry, run, "md5")
    if ours and not theirs and contents.is_local(step.destination):
        theirs = await checksum(step.destination, step.old, run, "md5")
    return ours == theirs if ours and theirs else None


def _keeps_envelope(source: Entry, old: Entry) -> bool:
    fields = (name for name in source.metadata if name.startswith("x-amz-"))
    return all(old.metadata.get(name) == source.metadata[name] for name in fields)
