"""A zip file: listed from its directory, and read by one range for each member."""

import asyncio
import io
import lzma
import stat
import struct
import zipfile
import zlib
from bisect import bisect_right
from collections import defaultdict
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing, contextmanager
from datetime import UTC, datetime
from functools import partial
from typing import IO, Any

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.zips import LOCAL_SIGNATURE, open_zip
from nbfileops.stores.archive.context import ArchiveContext
from nbfileops.stores.archive.members import CHUNK, Members, time_of
from nbfileops.stores.archive.packed_file import BlockingFile, PackedFile
from nbfileops.stores.entries import Entry, Kind
from nbfileops.stores.spool import Spool

LOCAL_HEADER = struct.Struct("<4s22xHH")  # Its signature, and the lengths of what follows it.
LONGEST_HEADER = LOCAL_HEADER.size + 2 * 0xFFFF
HAS_PASSWORD, IS_UTF8 = 0x1, 0x800
NTFS_TIMES, UNIX_TIMES, UNICODE_PATH = 0x000A, 0x5455, 0x7075
SECONDS_1601_TO_1970 = 11_644_473_600
SMALL = 128 << 10  # Unpacked in less time than a trip to a thread takes.
HUGE = 64 << 20  # Too much to fetch for the CRC when a preview wants only the first lines.
# zipfile unpacks all that it is fed of bzip2 and LZMA at once, however much that gives.
FEEDS = {
    zipfile.ZIP_STORED: CHUNK,
    zipfile.ZIP_DEFLATED: CHUNK,
    zipfile.ZIP_BZIP2: 128,
    zipfile.ZIP_LZMA: 4096,
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, struct.error, EOFError, OSError)


class ZipMembers(Members[zipfile.ZipInfo]):
    def __init__(self, packed: PackedFile, context: ArchiveContext) -> None:
        super().__init__(packed, context)
        self._offsets: list[int] = []
        self._unpacked: dict[str, Spool] = {}
        self._checked: set[str] = set()
        self._unpacking: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def load(self) -> None:
        with self._naming_damage():
            await self.packed.read_with(self._read_directory)

    def check_readable(self, path: str) -> None:
        member, url = self.members[path], self.packed.store.url(path)
        if member.flag_bits & HAS_PASSWORD:
            raise error(
                "decryption_failed",
                f"{url} is protected by a zip password, which nbfileops cannot take. "
                "Unpack it with 7-Zip, or ask for OpenPGP in its place.",
            )
        if member.compress_type not in FEEDS:
            method = "Deflate64" if member.compress_type == 9 else f"method {member.compress_type}"
            raise error(
                "unsupported",
                f"{url} is packed with {method}, which Python cannot unpack. "
                "Unpack it with 7-Zip, or ask for a zip made with Deflate.",
            )
        self.context.check_size(self.packed.url, self.packed.stored, member.file_size)

    async def read(self, path: str, start: int, length: int) -> AsyncGenerator[bytes]:
        member = self.members[path]
        is_glimpse = member.file_size > HUGE and start + length <= CHUNK
        if length == member.file_size:
            chunks = self._whole(member)
        elif member.file_size > CHUNK and member.compress_type == zipfile.ZIP_STORED:
            if not is_glimpse:
                await self._check(path)
            chunks = self._stored_range(member, start, length)
        elif start == 0 and is_glimpse:
            chunks = self._whole(member)
        else:
            chunks = self._unpacked_range(path, start, length)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield chunk[:length]
                length -= len(chunk)
                if length < 0:
                    return

    def _read_directory(self, file: IO[bytes]) -> None:
        try:
            members = open_zip(file).infolist()
        except zipfile.BadZipFile as failure:
            if "not a zip file" in str(failure):
                raise self.damaged("it does not end in a zip directory") from None
            raise
        self._offsets = [*sorted(member.header_offset for member in members), self.packed.size]
        for member in members:
            extras = dict(_extra_fields(member.extra))
            name = self._name(member, extras).replace("\\", "/")
            if (path := self.path_of(name)) is None:
                continue
            etag = f"W/{member.file_size}-crc{member.CRC:08x}"
            time, kind = _time(member, extras), _kind(member, name)
            entry = Entry(path, member.file_size, etag, time, kind, mode=_mode(member))
            if path in self.members and not self.entries[path].same_version(entry):
                self.failures[path] = error(
                    "ambiguous",
                    f"{self.packed.url} holds different files under the one name {name!r}. "
                    "Ask for it again, or add --on-error report to take the other members.",
                )
            self.add(entry, member)
        self.drop_finder_files()
        for path in self.failures.keys() & self.members.keys():
            del self.entries[path], self.members[path]

    def _name(self, member: zipfile.ZipInfo, extras: dict[int, bytes]) -> str:
        if member.flag_bits & IS_UTF8:
            return member.filename
        stored, unicode = member.orig_filename.encode("cp437"), extras.get(UNICODE_PATH, b"")
        if unicode[5:] and unicode[1:5] == struct.pack("<I", zlib.crc32(stored)):
            stored = unicode[5:]
        # Windows writes its DOS code page. 850 has the letters of 437, and those of Western Europe.
        return self.decoded(stored.partition(b"\0")[0], "cp850")

    async def _whole(self, member: zipfile.ZipInfo) -> AsyncGenerator[bytes]:
        """Ends in an error unless the bytes have the directory's size and CRC."""
        start, size = member.header_offset, 0
        with self._naming_damage(member):
            # Up to the next member at most, since members that overlap make a zip bomb.
            end = self._offsets[bisect_right(self._offsets, start, hi=len(self._offsets) - 1)]
            end = min(end, start + LONGEST_HEADER + member.compress_size)
            if start < 0:
                raise zipfile.BadZipFile("its start is missing")
            if max(member.file_size, member.compress_size) <= SMALL and _feed(member) == CHUNK:
                packed = io.BytesIO(await self.packed.fetch(start, end - start))
                size = len(chunk := _opened(packed, member).read(SMALL + 1))
                yield chunk
            else:
                with BlockingFile(self.packed, start, end) as file:
                    opened = await file.run(partial(_opened, file, member))
                    while chunk := await file.run(partial(opened.read, CHUNK)):
                        size += len(chunk)
                        yield chunk
            if size != member.file_size:
                raise zipfile.BadZipFile("it is shorter than the directory says")

    async def _check(self, path: str) -> None:
        """The CRC covers only the whole. Nothing is kept, so that any size fits the local disk."""
        async with self._unpacking[path]:
            if path not in self._checked:
                async with aclosing(self._whole(self.members[path])) as chunks:
                    async for _ in chunks:
                        pass
                self._checked.add(path)

    async def _stored_range(
        self, member: zipfile.ZipInfo, start: int, length: int
    ) -> AsyncGenerator[bytes]:
        with self._naming_damage(member):
            header = await self.packed.fetch(max(member.header_offset, 0), LOCAL_HEADER.size)
            first = member.header_offset + LOCAL_HEADER.size + _rest_of_header(header)
        async for chunk in self.packed.chunks(first + start, length):
            yield chunk

    async def _unpacked_range(self, path: str, start: int, length: int) -> AsyncGenerator[bytes]:
        """A packed member has no way in but its start, so it is unpacked once for all ranges."""
        async with self._unpacking[path]:
            if path not in self._unpacked:
                async with aclosing(self._whole(self.members[path])) as chunks:
                    self._unpacked[path] = await self.context.spool(self.packed.url).fill(chunks)
        async for chunk in self._unpacked[path].chunks(start, length):
            yield chunk

    @contextmanager
    def _naming_damage(self, member: zipfile.ZipInfo | None = None) -> Iterator[None]:
        try:
            yield
        except FileOpsError:
            raise
        except (*_DAMAGE, NotImplementedError, ValueError) as failure:
            cause = str(failure) or "it ends early"
            if member and member.filename not in cause:
                cause = f"{member.filename!r}: {cause}"
            raise self.damaged(cause) from None


class _Fed:
    """Gives no more than so many bytes a read."""

    def __init__(self, file: Any, most: int) -> None:
        self._file, self._most = file, most

    def read(self, size: int) -> Any:
        return self._file.read(min(size, self._most))


def _feed(member: zipfile.ZipInfo) -> int:
    return FEEDS[member.compress_type]


def _opened(file: Any, member: zipfile.ZipInfo) -> zipfile.ZipExtFile:
    """`ZipFile.open` would make all members share one file, and so one request at a time."""
    file.read(_rest_of_header(file.read(LOCAL_HEADER.size)))
    fed: Any = _Fed(file, _feed(member))
    return zipfile.ZipExtFile(fed, "r", member)


def _rest_of_header(header: bytes) -> int:
    signature, *lengths = LOCAL_HEADER.unpack(header)
    if signature != LOCAL_SIGNATURE:
        raise zipfile.BadZipFile("it is not where the directory says")
    return int(sum(lengths))


def _extra_fields(extra: bytes) -> Iterator[tuple[int, bytes]]:
    while len(extra) >= 4:
        tag, length = struct.unpack_from("<HH", extra)
        yield tag, extra[4 : 4 + length]
        extra = extra[4 + length :]


def _mode(member: zipfile.ZipInfo) -> int | None:
    """Without a file type it is made up, as the 0600 that Python's `writestr` gives."""
    mode = member.external_attr >> 16
    return mode & 0o777 if stat.S_ISREG(mode) or stat.S_ISDIR(mode) else None


def _kind(member: zipfile.ZipInfo, name: str) -> Kind:
    mode = member.external_attr >> 16
    if name.endswith("/") or (stat.S_ISDIR(mode) and not member.file_size):
        return "folder"
    return "link" if stat.S_ISLNK(mode) else "file"


def _time(member: zipfile.ZipInfo, extras: dict[int, bytes]) -> datetime | None:
    """The plain time names no zone, so it is taken as UTC."""
    unix, ntfs = extras.get(UNIX_TIMES, b""), extras.get(NTFS_TIMES, b"")
    if len(unix) >= 5 and unix[0] & 1:
        return time_of(int.from_bytes(unix[1:5], "little"))
    if ticks := int.from_bytes(ntfs[8:16], "little"):
        return time_of(ticks // 10_000_000 - SECONDS_1601_TO_1970)
    try:
        return datetime(*member.date_time, tzinfo=UTC)
    except ValueError:
        return None
