"""Brings one file to its target: by a rename, a copy on the server, or a staged stream."""

import asyncio
import mimetypes
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import lru_cache

from nbfileops.core.decryption import Envelope
from nbfileops.core.operations import attributes, contents, doubt, spares, times
from nbfileops.core.operations.conflicts import full_folder
from nbfileops.core.operations.crew import Crew
from nbfileops.core.operations.lookup import stat
from nbfileops.core.operations.steps import Policy, Step
from nbfileops.core.reading import memory_needed
from nbfileops.core.run import Run
from nbfileops.stores.contract import Upload, WriteOptions
from nbfileops.stores.descriptors import budget
from nbfileops.stores.entries import Entry
from nbfileops.stores.errors import FileOpsError, error

UPLOAD_MEMORY = 64 << 20
STREAM_MEMORY = 8 << 20


class Transfer:
    def __init__(self, policy: Policy, crew: Crew, run: Run) -> None:
        self._policy, self._crew, self._run = policy, crew, run

    async def deliver(self, step: Step, claims: AsyncExitStack | None = None) -> None:
        """Returns once the target holds the file. After a rename, the step is `moved`.

        A claim on the source is left in `claims`, to be held until the source is removed.
        """
        try:
            stores = step.store, step.destination.store
            await self._run.retrying(lambda: self._attempt(step, claims), *stores)
        except FileOpsError as fault:
            if not await self._happened_anyway(step, fault):
                raise
        finally:
            if step.old and step.old.type == "folder" and not step.arrived:
                self._crew.chore(self._put_folder_back(step))
            if step.spare:
                settling = spares.settle(step, self._run, delivered=step.arrived)
                await asyncio.shield(self._crew.chore(settling))

    async def _attempt(self, step: Step, claims: AsyncExitStack | None) -> None:
        if step.in_doubt and await self._needs_no_retry(step):
            return
        envelope = await contents.envelope_to_open(step, self._policy, self._run)
        if (
            envelope
            or step.spare
            or not (await self._rename(step) or await self._copy_on_server(step))
        ):
            memory = _memory_for(step)
            await self._crew.reserve(memory)
            try:
                async with budget().writes:
                    await self._stream(step, envelope, claims)
            finally:
                self._crew.release(memory)

    async def _stream(
        self, step: Step, envelope: Envelope | None, claims: AsyncExitStack | None
    ) -> None:
        """Stage, verify, publish. Reading checks the source's version, length and checksum."""
        target, upload, sent = step.destination, None, 0
        try:
            async with contents.source_of(step, self._run) as source:
                chunks = await contents.delivered(step, source, envelope, self._policy, self._run)
                options = self._write_options(step, source.entry, envelope)
                upload = await target.store.write(target.path, options)
                async for chunk in chunks:
                    await upload.write(chunk)
                    sent += len(chunk)
                    self.count(step, sent)
            staged = await upload.finish()
            if staged.size != sent:
                raise _incomplete(step, staged.size, sent)
            if claims and step.store.abilities.claims:
                await claims.enter_async_context(step.store.claim(step.entry))
            await self._publish(step, upload.commit)
        except BaseException:
            if claims:
                await claims.aclose()
            self.count(step, 0)
            if upload:
                await self._abort(step, upload)
            raise
        read_checked = bool(source.entry.md5 or source.entry.stated_md5)
        step.verified = _check_made(step, read_checked, staged.checksummed)

    async def _rename(self, step: Step) -> bool:
        store, entry, target = step.store, step.entry, step.destination
        if not (self._policy.moves and target.store is store and store.abilities.rename):
            return False
        # If these are links to one file, a rename would do nothing or leave only the link.
        if step.old and step.old.same_version(entry) and contents.may_hide_links(target):
            return False
        if not await self._if_supported(
            step,
            lambda: store.rename(entry.path, target.path, overwrite=step.overwrite, expected=entry),
        ):
            if entry.type == "link":
                raise store.unsupported(f"move the link {step.source} there")
            return False
        step.status, step.verified = "moved", "rename"
        return True

    async def _copy_on_server(self, step: Step) -> bool:
        store, path = step.destination.store, step.destination.path

        async def copy() -> None:
            step.lacks = await store.copy_from(
                step.store, step.entry, path, overwrite=step.overwrite
            )

        if not store.can_copy_from(step.store) or not await self._if_supported(step, copy):
            return False
        step.verified = "server"
        return True

    async def _if_supported(self, step: Step, change: Callable[[], Awaitable[None]]) -> bool:
        try:
            await self._publish(step, change)
        except FileOpsError as fault:
            if fault.code != "unsupported":
                raise
            return False
        return True

    async def _publish(self, step: Step, change: Callable[[], Awaitable[None]]) -> None:
        target, old = step.destination, step.old
        if old and old.type == "folder":
            try:
                await target.store.remove_folder(old.path)
            except FileOpsError as fault:
                if fault.code == "folder_not_empty":
                    raise full_folder(target.as_folder()) from None
                if fault.code != "not_a_folder":
                    raise
        elif old and self._policy.if_exists == "update":
            await self.confirm_old(step)
        with doubt.Changing(step, self._crew):
            await change()
        step.arrived = True

    async def confirm_old(self, step: Step) -> None:
        """What `update` decided holds only for the target that it looked at."""
        live = await stat(step.destination, self._run)
        if not (live and step.old and live.same_version(step.old)) and (live or step.arrived):
            step.arrived = False
            raise error(
                "target_newer", f"{step.target} has changed since it was compared. Run this again."
            )

    async def _needs_no_retry(self, step: Step) -> bool:
        try:
            return await doubt.has_arrived(step, self._policy, self._run)
        except FileOpsError as fault:
            if self._policy.no_check and fault.code == "access_denied":
                return False  # It may not look, but it may overwrite.
            raise

    async def _happened_anyway(self, step: Step, fault: FileOpsError) -> bool:
        if not step.in_doubt:
            return False
        try:
            happened = await doubt.has_arrived(step, self._policy, self._run)
        except FileOpsError:
            return False
        # A request that timed out may still be carried out.
        step.in_doubt = not happened and fault.code == "timeout"
        return happened

    def count(self, step: Step, done: int) -> None:
        self._run.progress.bytes += done - step.counted
        step.counted = done

    async def _abort(self, step: Step, upload: Upload) -> None:
        """Waits for the first try only, so that a dead server does not hold up the rows."""
        tried = asyncio.Event()

        async def abort() -> None:
            try:
                try:
                    await upload.abort()  # Also on a store that is down: nothing may be staged.
                except FileOpsError as fault:
                    tried.set()
                    if not (fault.passing and self._run.retries):
                        raise
                    await self._run.retrying(upload.abort, step.destination.store)
                finally:
                    tried.set()
            except FileOpsError as fault:
                self._run.notify(f"An unfinished write of {step.target} may be left over: {fault}")

        self._crew.chore(abort())
        await tried.wait()

    async def _put_folder_back(self, step: Step) -> None:
        folder = step.destination.as_folder()
        try:
            if not await stat(step.destination, self._run):
                await self._run.retrying(
                    lambda: folder.store.make_folder(folder.path), folder.store
                )
        except FileOpsError as fault:
            self._run.notify(f"The empty folder {folder} may be gone: {fault}")

    def _write_options(self, step: Step, entry: Entry, envelope: Envelope | None) -> WriteOptions:
        target = step.destination
        time, content_type, metadata = times.kept_time(entry), None, {}
        if target.store.abilities.metadata:
            content_type = entry.content_type or _guessed_type(target.name.rpartition(".")[2])
            # Each service has its own rules for the names of metadata.
            if target.store.address.protocol == step.store.address.protocol:
                metadata = {
                    name: value
                    for name, value in entry.metadata.items()
                    if not (envelope and name.startswith("x-amz-"))
                }
            if time:
                metadata.setdefault(times.MTIME, times.note_of(time, target.store))
        return WriteOptions(
            overwrite=step.overwrite,
            size=entry.size,
            modified=time,
            mode=entry.mode,
            content_type=content_type,
            content_encoding=entry.content_encoding,
            metadata=metadata,
            attributes=attributes.to_write(step, entry),
            durable=self._policy.moves,
        )


@lru_cache(maxsize=256)
def _guessed_type(extension: str) -> str | None:
    return mimetypes.guess_type(f"name.{extension}")[0]


def _memory_for(step: Step) -> int:
    in_parts = step.destination.store.abilities.prefix_listing
    most = memory_needed(step.store) + (UPLOAD_MEMORY if in_parts else STREAM_MEMORY)
    return min(step.entry.size, most)


def _check_made(step: Step, read_checked: bool, write_checked: bool) -> str:
    """ "checksum" only if one covered every stretch of network that the bytes crossed."""
    read = read_checked or contents.is_local(step.source)
    written = write_checked or contents.is_local(step.destination)
    return "checksum" if read and written and (read_checked or write_checked) else "size"


def _incomplete(step: Step, stored: int, sent: int) -> FileOpsError:
    return error(
        "verification_failed",
        f"Only {stored:,} of {sent:,} bytes reached {step.target}, so it was not published. "
        "Check the space there.",
        passing=True,
    )
