"""Copies or moves one file. `Transfer.run` is the whole sequence."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from nbfileops.base.descriptors import budget
from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.semaphore import WeightedSemaphore
from nbfileops.core.files.decryption import Envelope
from nbfileops.core.files.whole_file import memory_needed
from nbfileops.core.listing.lookup import stat
from nbfileops.core.operations import attributes, contents, spares, unseen
from nbfileops.core.operations.envelopes import partner_failure
from nbfileops.core.operations.plan.conflicts import EXISTS, full_folder
from nbfileops.core.operations.plan.untrusted_sizes import is_unverified, unverifiable_move
from nbfileops.core.operations.run import lost_replies
from nbfileops.core.operations.run.removal import Removal
from nbfileops.core.operations.run.scheduler import Scheduler
from nbfileops.core.operations.run.write_options import notes_for, write_options
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.run import Run
from nbfileops.stores.contract import Upload
from nbfileops.stores.entries import Entry

MEMORY = 256 << 20  # For the files in flight together.
UPLOAD_MEMORY = 64 << 20
STREAM_MEMORY = 8 << 20
UNPACKING = 10  # An OpenPGP message may well hold so many times its size.
GONE = "The source was gone once it had been read: its server or another program removed it."


class Transfer:
    def __init__(self, policy: Policy, scheduler: Scheduler, removal: Removal, run: Run) -> None:
        self._policy, self._scheduler, self._removal, self._run = policy, scheduler, removal, run
        self._memory = WeightedSemaphore(MEMORY)

    async def run(self, step: Step) -> None:
        """Stage, verify, claim, publish, remove. A source goes only after its copy has arrived."""
        policy, source = self._policy, step.store

        async def attempt() -> None:
            envelope = await contents.envelope_to_open(step, policy, self._run)
            if not (envelope or step.uses_openpgp) and await self._on_the_server(step):
                return
            if policy.moves and (refusal := unverifiable_move(step)):
                raise refusal
            async with self._staged(step, envelope, claim) as (upload, read, sent):
                verified = await _verify(step, upload, read, sent)
                if policy.moves and source.abilities.claims:
                    await claim.enter_async_context(source.claim(step.entry))
                await self._publish(step, upload.commit)
                step.arrive("none" if is_unverified(step, upload, sent) else verified)

        async with AsyncExitStack() as claim:
            if step.arrived and source.abilities.claims and contents.is_local(step.source):
                await self._claim_equal(step, claim)
            await self._until_arrived(step, attempt)
            await unseen.confirm_apart(step, self._run)
            await self._complete(step)
            instruction = await self._bring_instruction(step)
            if policy.moves and step.pending and not step.is_instruction:
                await (self._removal.remove([step]) if instruction else self._removal.add(step))
            if instruction and step.status == "moved":
                await self._removal.remove([instruction])

    async def _claim_equal(self, step: Step, claim: AsyncExitStack) -> None:
        """A source that equals its target may still be being written."""
        try:
            await claim.enter_async_context(step.store.claim(step.entry))
        except FileOpsError as failure:
            if failure.code == "file_in_use":  # The removal reports any other cause.
                raise

    async def _until_arrived(self, step: Step, attempt: Callable[[], Awaitable[None]]) -> None:
        """Retries, but never what may have worked. Raises unless it has arrived or is skipped."""
        policy, run = self._policy, self._run

        async def unless_arrived() -> None:
            if not (step.in_doubt and await lost_replies.arrived_before_retry(step, policy, run)):
                await attempt()

        try:
            if step.arrived:  # The plan found the target to be the same.
                await self.confirm_old(step)
            else:
                await run.retrying(unless_arrived, step.store, step.destination.store)
        except FileOpsError as failure:
            happened = await lost_replies.arrived_despite(failure, step, policy, run)
            if not (happened or self._skips(step, failure)):
                raise unseen.explained(step, failure, policy.if_exists) from None
        finally:
            if step.old or step.spare:
                await self._clean_up(step)

    @asynccontextmanager
    async def _staged(
        self, step: Step, envelope: Envelope | None, claim: AsyncExitStack
    ) -> AsyncIterator[tuple[Upload, Entry, int]]:
        """Gives the upload, the version that was read, and the number of bytes sent.

        Reading checks the source's version, length and checksum. A failure, also in the block,
        removes what was staged and gives up the claim.
        """
        policy, run = self._policy, self._run
        memory, upload, sent = _memory_for(step), None, 0
        await self._memory.acquire(memory)
        try:
            async with budget().writes:
                async with (
                    contents.source_of(step, run) as read,
                    contents.delivered(step, read, envelope, policy, run) as delivery,
                ):
                    chunks = delivery.chunks
                    options = write_options(step, read.entry, policy, delivery)
                    if run.bandwidth and step.destination.store.abilities.direct_writes:
                        options = replace(options, bandwidth=run.bandwidth)
                    elif run.bandwidth and contents.is_local(step.source):
                        chunks = run.bandwidth.paced(chunks)  # Any other is paced as it is read.
                    writer = step.destination.store.writing(policy.properties)
                    upload = await writer.write(step.destination.path, options)
                    async for chunk in chunks:
                        await upload.write(chunk)
                        sent += len(chunk)
                        self._count(step, min(sent, step.entry.size) if step.uses_openpgp else sent)
                yield upload, read.entry, sent
        except BaseException:
            await self._abort(step, upload)
            await claim.aclose()
            raise
        finally:
            self._memory.release(memory)

    async def _complete(self, step: Step) -> None:
        """Leaves the step pending only if it has a source to remove."""
        policy = self._policy
        self._count(step, step.entry.size)
        self._run.progress.files += not step.is_instruction
        if not step.pending:  # It was renamed or skipped.
            return
        await attributes.complete(step, policy, self._run)
        if step.gone:
            step.add_message(GONE)
        if step.gone or not policy.moves:  # What has a gone source's name is another file.
            step.finish("moved" if policy.moves else "copied")

    async def confirm_old(self, step: Step) -> None:
        """What a comparison decided holds only for the target that it looked at."""
        live = await stat(step.destination, self._run)
        if not (live and step.old and live.same_version(step.old)) and (live or step.arrived):
            step.undo_arrival()
            raise error(
                "target_newer", f"{step.target} has changed since it was compared. Run this again."
            )

    async def _on_the_server(self, step: Step) -> bool:
        """A rename or a server's own copy stands for staging, verifying and publishing."""
        source, entry, target = step.store, step.entry, step.destination
        renames = self._policy.moves and target.store is source and source.abilities.rename
        renames &= not self._policy.properties
        if step.spare or not (renames or target.store.can_copy_from(source)):
            return False
        # If these are links to one file, a rename would do nothing or leave only the link.
        may_be_linked = (
            step.old and step.old.same_version(entry) and contents.may_hide_links(target)
        )

        async def rename() -> None:
            await self._rename(step)
            step.arrive("rename", moved=True)

        async def copy() -> None:
            notes = notes_for(step, self._policy)
            step.missing_attributes = await target.store.writing(self._policy.properties).copy_from(
                source, entry, target.path, overwrite=step.overwrite, notes=notes
            )
            step.arrive("server")

        if renames and not may_be_linked:
            await self._publish_if_supported(step, rename)
            if entry.type == "link" and not step.arrived:
                raise source.unsupported(f"move the link {step.source} there")
        if not step.arrived and target.store.can_copy_from(source):
            await self._publish_if_supported(step, copy)
        return step.arrived

    async def _rename(self, step: Step) -> None:
        """Overwrites only a target that was seen, where a server may rename by link and unlink.

        Between the two, as on OpenSSH, a second program's rename would succeed and do nothing.
        """
        entry, target = step.entry, step.destination
        rename = partial(step.store.rename, entry.path, target.path, expected=entry)
        is_unseen = step.overwrite and not (step.old or self._policy.no_check)
        if is_unseen and contents.may_hide_links(target):
            try:
                await rename(overwrite=False)
                return
            except FileOpsError as failure:
                if failure.code != "target_exists":
                    raise
            live = await stat(target, self._run)
            if live and live.same_version(entry):
                raise error(
                    "target_exists",
                    f"{target} has just appeared, with the size and time of {step.source}. "
                    "Another program may be moving it. Run this again.",
                )
        await rename(overwrite=step.overwrite)

    async def _publish(self, step: Step, change: Callable[[], Awaitable[None]]) -> None:
        target, old = step.destination, step.old
        if old and old.type == "folder":
            try:
                await target.store.remove_folder(old.path)
            except FileOpsError as failure:
                if failure.code == "folder_not_empty":
                    raise full_folder(target.as_folder()) from None
                if failure.code != "not_a_folder":
                    raise
        elif old and self._policy.if_exists in ("update", "keep-both"):
            await self.confirm_old(step)
        with self._scheduler.changing(step):
            await change()

    async def _publish_if_supported(
        self, step: Step, change: Callable[[], Awaitable[None]]
    ) -> None:
        try:
            await self._publish(step, change)
        except FileOpsError as failure:
            if failure.code != "unsupported":
                raise

    def _skips(self, step: Step, failure: FileOpsError) -> bool:
        """Under `skip`, a target that has appeared since the plan is no failure."""
        appeared = failure.code == "target_exists" and not step.in_doubt
        if appeared and self._policy.if_exists == "skip" and not step.is_instruction:
            for each in filter(None, (step, step.instruction)):
                each.skip(EXISTS)
        elif appeared and self._policy.if_exists == "keep-both" and not step.unseen:
            cause = f"{step.target} has appeared since the plan was made."
            raise error("target_exists", f"{cause} Run this again, for the next free name.")
        return step.status == "skipped"

    async def _bring_instruction(self, step: Step) -> Step | None:
        """An encrypted object's envelope arrives before either source is removed."""
        instruction = step.instruction
        if not (instruction and instruction.pending):
            return None
        try:
            if not self._policy.key:
                await self.run(instruction)
        except FileOpsError as failure:
            raise partner_failure(step, instruction.fail(failure)) from None
        return instruction

    def _count(self, step: Step, done: int) -> None:
        self._run.progress.bytes += done - step.counted
        step.counted = done

    async def _abort(self, step: Step, upload: Upload | None) -> None:
        """Waits for the first try only, so that a dead server does not hold up the rows."""
        self._count(step, 0)
        if upload is None:
            return
        # That try is made even on a store that is down, since it may find nothing staged.
        first = asyncio.create_task(upload.abort())

        async def abort() -> None:
            try:
                try:
                    await first
                except FileOpsError as failure:
                    if not (failure.retryable and self._run.retries):
                        raise
                    await self._run.retrying(upload.abort, step.destination.store)
            except FileOpsError as failure:
                self._run.notify(
                    f"An unfinished write of {step.target} may be left over: {failure}"
                )

        self._scheduler.start_protected(abort())
        await asyncio.wait([first])

    async def _clean_up(self, step: Step) -> None:
        if step.old and step.old.type == "folder" and not step.arrived:
            self._scheduler.start_protected(self._put_folder_back(step))
        if step.spare:
            settling = spares.drop_or_keep(step, self._run, delivered=step.arrived)
            try:
                await asyncio.shield(self._scheduler.start_protected(settling))
            except FileOpsError:
                self._scheduler.stopping = True  # Each further file might be lost the same way.
                raise

    async def _put_folder_back(self, step: Step) -> None:
        folder, store = step.destination.as_folder(), step.destination.store
        try:
            if not await stat(step.destination, self._run):
                await self._run.retrying(partial(store.make_folder, folder.path), store)
        except FileOpsError as failure:
            self._run.notify(f"The empty folder {folder} may be gone: {failure}")


def _memory_for(step: Step) -> int:
    in_parts = step.destination.store.abilities.object_store
    most = memory_needed(step.store) + (UPLOAD_MEMORY if in_parts else STREAM_MEMORY)
    return min(step.entry.size * (UNPACKING if step.uses_openpgp else 1), most)


async def _verify(step: Step, upload: Upload, read: Entry, sent: int) -> str:
    """Names the check: "checksum" only if one covered every network that the bytes crossed."""
    staged = await upload.finish()
    if staged.size != sent:
        raise error(
            "verification_failed",
            f"Only {staged.size:,} of {sent:,} bytes reached {step.target}, so it was not "
            f"published. Check the space there.{step.destination.store.size_hint}",
            retryable=True,
        )
    read_checked = bool(read.md5 or read.stated_md5)
    is_covered = (read_checked or contents.is_local(step.source)) and (
        staged.checksummed or contents.is_local(step.destination)
    )
    return "checksum" if is_covered and (read_checked or staged.checksummed) else "size"
