"""Unpacks a file within the read's limit."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from typing import IO, Any

import pyarrow as pa

from nbfileops.core.parsing.parts import Part

CHUNK = 1 << 20
USUAL_RATIO = 20
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    "lz4": lambda file: pa.CompressedInputStream(file, "lz4"),
    "zip": lambda file: zipfile.ZipFile(file).open(_members(file)[0]),  # noqa: SIM115
}
COMPRESSIONS = (*_UNPACKERS, "none")


def only_member(file: IO[bytes], part: Part) -> zipfile.ZipInfo:
    members = _members(file)
    if len(members) != 1:
        raise part.refusal(
            f"it holds {len(members):,} files, not one. Open it with zipfile and nbfileops.open."
        )
    return members[0]


def unpacked_stream(file: IO[bytes], compression: str, part: Part) -> IO[bytes]:
    """For a parser that may stop early. Only what it takes counts against the limit."""
    return io.BufferedReader(_Metered(_UNPACKERS[compression](file), part))


def unpacked_whole(file: IO[bytes], compression: str, part: Part) -> IO[bytes]:
    """Counts all of it first, since parsing takes several times the memory of the bytes.

    What is unusually large is dropped while it is counted, and unpacked again if it fits.
    """
    if compression == "zip":  # The reader gives no more than the stated size.
        part.spend(only_member(file, part).file_size)
        return _UNPACKERS[compression](file)  # type: ignore[no-any-return]
    packed = file.read()
    most_held = min(USUAL_RATIO * len(packed) + CHUNK, part.budget.limit // 8)
    stream, held, size = _UNPACKERS[compression](io.BytesIO(packed)), io.BytesIO(), 0
    while chunk := stream.read(CHUNK):
        part.spend(len(chunk))
        size += len(chunk)
        if size <= most_held:
            held.write(chunk)
    if size > most_held:
        return io.BufferedReader(_Metered(_UNPACKERS[compression](io.BytesIO(packed)), part, 0))
    held.seek(0)
    return held


def _members(file: IO[bytes]) -> list[zipfile.ZipInfo]:
    return [
        member
        for member in zipfile.ZipFile(file).infolist()
        if not member.filename.endswith(("/", ".DS_Store"))
        and not member.filename.startswith("__MACOSX/")
    ]


class _Metered(io.RawIOBase):
    """With a `cost` of 0 for each byte, it only notices an interrupt."""

    def __init__(self, unpacked: IO[bytes], part: Part, cost: int = 1) -> None:
        self._unpacked, self._part, self._cost = unpacked, part, cost

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read(len(buffer))
        self._part.spend(self._cost * len(data))
        buffer[: len(data)] = data
        return len(data)
