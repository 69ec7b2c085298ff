"""Some servers remove a file once it is opened or sent, so that it can be read only once.

Such a source is read into a spare copy, which serves every retry and comparison. If the bytes
never reach the target and the source is gone, the spare stays on the local disk.
"""

import asyncio
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from weakref import WeakKeyDictionary

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import parent_of
from nbfileops.core.files.whole_file import WholeFile
from nbfileops.core.operations.outcome import Spare
from nbfileops.core.operations.steps import Step
from nbfileops.core.run import Run
from nbfileops.stores.contract import Download, Store

IN_MEMORY = 8 << 20
CHUNK = 1 << 20
GRACE = 0.25  # Seconds that an interrupted read gets to end, or to show that its source is gone.

_keeping: WeakKeyDictionary[Store, set[str]] = WeakKeyDictionary()  # Folders seen to keep files.
_being_written: list[int] = []  # The sizes of spares, which the free space does not show yet.


@asynccontextmanager
async def read(step: Step, run: Run) -> AsyncIterator[Download]:
    async with AsyncExitStack() as stack:
        if step.spare is None:
            opened: list[Download] = []
            fetching = asyncio.create_task(_fetch(step, run, stack, opened))
            try:
                await asyncio.shield(fetching)
            except asyncio.CancelledError:
                await asyncio.wait([fetching], timeout=GRACE)
                if not (opened and opened[0].is_gone()):
                    fetching.cancel()
                await asyncio.gather(fetching, return_exceptions=True)
                raise
        if step.spare:
            yield Download(step.spare.entry, _chunks(step.spare))
        else:
            yield opened[0]
            _note_end(step, opened[0])


async def drop_or_keep(step: Step, run: Run, *, delivered: bool) -> None:
    """Drops the spare, unless it may be the only copy."""
    spare = step.spare
    if spare is None:
        return
    if not delivered and not step.gone:
        with suppress(FileOpsError):  # A server that does not answer may have removed it.
            if await step.store.stat(step.entry.path):
                delivered = True
    if delivered:
        step.spare = None
        if spare.path:
            await asyncio.to_thread(_discard, spare.path)
    elif not spare.notice:
        try:
            path = spare.path or await _write(step, _chunks(spare))
        except FileOpsError as failure:
            lost = "It was read, did not reach the target and is no longer found: it may be lost."
            raise error(failure.code, f"{failure} {lost}") from None
        notice = f"Until they reach the target, its bytes are kept in {path}."
        step.spare = Spare(spare.entry, path=path, notice=notice)
        run.notify(f"{step.source} was read, and is no longer found. {notice}")


async def _fetch(step: Step, run: Run, stack: AsyncExitStack, opened: list[Download]) -> None:
    """Opens the source. Makes the spare and closes it again, unless it is to be streamed."""
    download = await stack.enter_async_context(
        WholeFile(step.source, run, step.entry, checksum=True)
    )
    opened.append(download)
    entry = download.entry
    if entry.size <= IN_MEMORY and step.store.abilities.true_sizes:
        step.spare = Spare(entry, data=b"".join([chunk async for chunk in download.chunks]))
    elif _may_vanish(step, download) and _has_room(entry.size):
        _being_written.append(entry.size)
        try:
            step.spare = Spare(entry, path=await _write(step, download.chunks))
        finally:
            _being_written.remove(entry.size)
    else:
        return
    _note_end(step, download)
    await stack.aclose()


def _may_vanish(step: Step, download: Download) -> bool:
    """SFTP shows it on opening. Others show it only afterwards, so their folder's past counts."""
    if step.store.address.protocol == "sftp" and step.store.abilities.true_sizes:
        return download.is_gone()
    return parent_of(step.entry.path) not in _keeping.get(step.store, ())


def _note_end(step: Step, download: Download) -> None:
    step.gone = download.is_gone()
    folders = _keeping.setdefault(step.store, set())
    (folders.discard if step.gone else folders.add)(parent_of(step.entry.path))


def _has_room(size: int) -> bool:
    """The target may be on the same disk."""
    return 2 * (size + sum(_being_written)) < shutil.disk_usage(tempfile.gettempdir()).free


async def _write(step: Step, chunks: AsyncIterator[bytes]) -> str:
    try:
        descriptor, path = tempfile.mkstemp(prefix="nbfileops-", suffix=".saved")
        try:
            with open(descriptor, "wb") as file:
                async for chunk in chunks:
                    await asyncio.to_thread(file.write, chunk)
        except BaseException:
            _discard(path)
            raise
    except FileOpsError:
        raise
    except OSError as failure:
        cause = f"{step.source} could not be kept in {tempfile.gettempdir()}: {failure.strerror}."
        raise error("no_space", f"{cause} Free some space, or set TMPDIR.") from None
    return path


async def _chunks(spare: Spare) -> AsyncIterator[bytes]:
    if spare.data:
        yield spare.data
    elif spare.path:
        try:
            with open(spare.path, "rb") as file:
                while chunk := await asyncio.to_thread(file.read, CHUNK):
                    yield chunk
        except OSError as failure:
            raise error("store_error", f"{spare.path}: {failure.strerror}.") from None


def _discard(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
