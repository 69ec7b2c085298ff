"""The data files that a frame names, and how Arrow reads them through our stores."""

import io
from dataclasses import dataclass
from typing import IO, Any

import pyarrow as pa
from pyarrow import fs

from nbfileops.api.datasets.json_lines import CompleteLines
from nbfileops.api.datasets.scans import ScannedFile, call_from_arrow
from nbfileops.api.login import Login, new_run, wait
from nbfileops.base.errors import error
from nbfileops.core.files.readers import RangedFile
from nbfileops.core.listing.archives import entered
from nbfileops.core.run import Run
from nbfileops.stores.archive.names import may_enter_archive
from nbfileops.stores.entries import Entry
from nbfileops.stores.locations import Location

CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd"}


@dataclass(slots=True, eq=False)
class DataFile:
    location: Location
    entry: Entry | None  # The version that is read. None until it is looked up.
    kind: str = ""  # Its format's name.
    packing: str | None = None
    format: Any = None
    schema: Any = None
    rows: int | None = None
    long_numbers: frozenset[str] = frozenset()  # Columns of text whose digits no float holds.
    header_may_be_data: bool = False  # Its first row looks like the rest, which is all text.
    header_in_doubt: bool = False  # Its names look like values.
    kept_texts: frozenset[str] = frozenset()  # Columns that Arrow would have made numbers.
    has_unseen_rows: bool = False  # Its types are those of its head so far.
    content: bytes = b""  # All of a small file that came with its footer.
    columns: tuple[str, ...] = ()  # Of JSON Lines that `CompleteLines` is to show: the dataset's.

    def __reduce__(self) -> tuple[Any, ...]:
        place = Login(self.location.store), self.location.path
        return _reopened, (*place, self.entry, self.kind, self.packing, self.columns)

    def unpacked(self) -> IO[bytes]:
        raw = io.BufferedReader(io.BytesIO(self.content)) if self.content else self.open(new_run())
        # Stores give the stored bytes of an object whose Content-Encoding is gzip.
        if not self.packing and raw.peek(2).startswith(b"\x1f\x8b"):  # type: ignore[attr-defined]
            self.packing = "gz"
        return (
            io.BufferedReader(pa.input_stream(raw, CODECS[self.packing])) if self.packing else raw
        )

    def open(self, run: Run) -> IO[bytes]:
        assert self.entry
        if self.kind == "parquet" and self.location.store.abilities.true_sizes:
            return ExactRanges(self.location, self.entry, run)  # type: ignore[return-value]
        return io.BufferedReader(RangedFile(self.location, self.entry, run, rest=0))


def _reopened(
    login: Login, path: str, entry: Entry, kind: str, packing: str | None, columns: tuple[str, ...]
) -> DataFile:
    place = Location(login.store, path)
    if may_enter_archive(path):
        place = wait(entered(place, new_run()))
    return DataFile(place, entry, kind, packing, columns=columns)


class ExactRanges(RangedFile):
    """Reads nothing ahead, since Arrow plans its ranges from the footer."""

    _tail = b""  # Arrow's first read, which for a small file holds the columns too.

    async def fetch(self, start: int, end: int) -> bytes:
        store = self._location.store
        return await self._run.retrying(lambda: self._fetch(start, end - start), store)

    def read(self, size: int = -1) -> bytes:
        start, total = self._position, self._entry.size
        end = total if size < 0 else min(start + size, total)
        held = total - len(self._tail)
        data = wait(self.fetch(start, min(end, held))) if start < min(end, held) else b""
        if end > held:
            data += self._tail[max(start - held, 0) : end - held]
        if end == total and not self._tail:
            self._tail = data
        self._position += len(data)
        return data


class Handler(fs.FileSystemHandler):  # type: ignore[misc]
    """Knows only the files that it is given, so a name is never listed or read as a pattern."""

    def __init__(self, files: dict[str, DataFile]) -> None:
        self._files = files

    def __reduce__(self) -> tuple[Any, ...]:
        return Handler, (self._files,)

    def get_type_name(self) -> str:
        return "nbfileops"

    def normalize_path(self, path: str) -> str:
        return path

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        return list(map(self._info, paths))

    def open_input_file(self, path: str) -> pa.NativeFile:
        if not (file := self._files.get(path)):
            raise error("source_not_found", f"{path} is no file of this dataset.")
        with call_from_arrow():
            if file.columns:
                lines = io.BufferedReader(CompleteLines(file.unpacked(), file.columns))
                return pa.PythonFile(ScannedFile(lines), "r")
            if file.content:
                return pa.BufferReader(file.content)
            return pa.PythonFile(ScannedFile(file.open(new_run())), "r")

    open_input_stream = open_input_file

    def _info(self, path: str) -> fs.FileInfo:
        if not ((file := self._files.get(path)) and file.entry):
            return fs.FileInfo(path, fs.FileType.NotFound)
        return fs.FileInfo(path, fs.FileType.File, size=file.entry.size, mtime=file.entry.modified)

    def _refuse(self, *_: object) -> None:
        raise error("unsupported", "A dataset only reads its files. Use nbfileops.filesystem.")

    get_file_info_selector = create_dir = delete_dir = delete_dir_contents = _refuse
    delete_root_dir_contents = delete_file = move = copy_file = _refuse
    open_output_stream = open_append_stream = _refuse
