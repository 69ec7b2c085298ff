"""A tar file. A plain one is read by ranges; a packed one is unpacked once, for all its members."""

import bz2
import gzip
import lzma
import tarfile
import zlib
from collections.abc import AsyncGenerator, Callable
from functools import partial
from hashlib import blake2s
from typing import IO, Any

import pyarrow as pa

from nbfileops.base.errors import FileOpsError, error
from nbfileops.stores.archive.context import ArchiveContext
from nbfileops.stores.archive.members import CHUNK, Members, time_of
from nbfileops.stores.archive.packed_file import PackedFile
from nbfileops.stores.entries import Entry, Kind
from nbfileops.stores.spool import Spool

LONGEST_HEADER = 1 << 20
HEADER_MARK = b"ustar"
# By the first bytes, since senders name a packed file .tar and a plain one .tar.gz.
UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
    b"\x28\xb5\x2f\xfd": partial(pa.CompressedInputStream, compression="zstd"),
    b"\x50\x2a\x4d\x18": partial(pa.CompressedInputStream, compression="zstd"),  # From pzstd.
}
_DAMAGE = (tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


class TarMembers(Members[tarfile.TarInfo]):
    def __init__(self, packed: PackedFile, context: ArchiveContext, head: bytes) -> None:
        super().__init__(packed, context)
        self._unpack = next((it for magic, it in UNPACKERS.items() if head.startswith(magic)), None)
        self._unpacked: Spool | None = None
        # Nothing in a tar tells whether a member has changed, so its tag is the archive's.
        self._version = blake2s(f"{packed.entry.etag}".encode(), digest_size=8).hexdigest()

    async def load(self) -> None:
        if self._unpack:
            await self.packed.prepare_for_one_pass()
            if self.context.reads_members:
                self._unpacked = self.context.spool(self.packed.url)
        try:
            await self.packed.read_with(self._read_headers)
        except FileOpsError:
            raise
        except (*_DAMAGE, RecursionError) as failure:
            raise self.damaged(failure) from None

    def check_readable(self, path: str) -> None:
        if self.members[path].issparse():
            url = self.packed.store.url(path)
            raise error("unsupported", f"{url} is stored as a sparse file. Unpack it with tar.")

    async def read(self, path: str, start: int, length: int) -> AsyncGenerator[bytes]:
        start += self.members[path].offset_data
        assert self.context.reads_members, "only then are the unpacked bytes kept"
        async for chunk in (self._unpacked or self.packed).chunks(start, length):
            yield chunk

    def _read_headers(self, file: IO[bytes]) -> None:
        unpacking = self._unpack and _Unpacking(self._unpack(file), self._took)
        headers: Any = _Headers(unpacking or file)
        # Latin-1 gives each name's bytes back.
        with tarfile.open(fileobj=headers, mode="r:", encoding="latin-1") as tar:
            for count, member in enumerate(tar, 1):
                self.context.check_count(self.packed.url, count)
                self._note(member)
        # tarfile takes a missing or damaged header for the end.
        if headers.last != bytes(tarfile.BLOCKSIZE):
            raise self.damaged("it lacks the end mark of a tar file")
        # All the rest is read also because a packed file's checksum comes last.
        while rest := headers.read(LONGEST_HEADER):
            if HEADER_MARK in rest:
                raise error(
                    "parse_failed",
                    f"{self.packed.url} has members after its end mark: it is damaged, or several "
                    "tar files joined into one. Unpack it with tar --ignore-zeros.",
                )
        self.drop_finder_files()

    def _took(self, chunk: bytes, size: int) -> None:
        self.context.check_size(self.packed.url, self.packed.stored, size)
        if self._unpacked:
            self._unpacked.write(chunk)

    def _note(self, member: tarfile.TarInfo) -> None:
        """A later member replaces one of its name, as with `tar --update`."""
        if (path := self.path_of(self._text(member, "path", member.name))) is None:
            return
        modified = time_of(member.mtime)
        if member.islnk():  # A second name of a file, which is stored once.
            first = self._text(member, "linkpath", member.linkname)
            if ".." not in first.split("/"):
                member = self.members.get(self.path_of(first) or "", member)
        kind: Kind = "folder" if member.isdir() else "file" if member.isreg() else "link"
        etag = f"W/{member.size}-{self._version}"
        mode = None if kind == "link" else member.mode & 0o777
        self.add(Entry(path, member.size, etag, modified, kind, mode=mode), member)

    def _text(self, member: tarfile.TarInfo, field: str, name: str) -> str:
        if field in member.pax_headers and "hdrcharset" not in member.pax_headers:
            return self.decoded(name.encode("utf-8", "surrogateescape"), "latin-1")
        return self.decoded(name.encode("latin-1", "backslashreplace"), "latin-1")


class _Headers:
    """What tarfile reads through. It asks for headers alone, and seeks over the contents."""

    def __init__(self, file: Any) -> None:
        self.seek, self.tell, self._read = file.seek, file.tell, file.read
        self.last = b""

    def read(self, size: int) -> bytes:
        if not 0 <= size <= LONGEST_HEADER:
            raise ValueError(f"a header claims {size:,} bytes")
        self.last = bytes(self._read(size))
        return self.last


class _Unpacking:
    """Seeks only forwards. `took` is given each chunk, and the size so far."""

    def __init__(self, stream: Any, took: Callable[[bytes, int], None]) -> None:
        self._stream, self._took = stream, took
        self._position = self._size = 0
        self._held = b""  # It ends at `_size`.

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._size - len(self._held):
            raise ValueError("a member has a negative size")
        self._position = position

    def read(self, size: int) -> bytes:
        while self._size < self._position + size and (chunk := self._next()):
            unread = max(0, self._size - len(chunk) - self._position)
            self._held = self._held[len(self._held) - unread :] + chunk
        at = self._position - (self._size - len(self._held))
        data = self._held[at : at + size]
        self._position += len(data)
        return data

    def _next(self) -> bytes:
        chunk: bytes = self._stream.read(CHUNK)
        self._size += len(chunk)
        self._took(chunk, self._size)
        return chunk
