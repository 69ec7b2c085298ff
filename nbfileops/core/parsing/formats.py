"""Picks a file's parser, unpacks it within the limit, and words what a library refuses."""

import bz2
import gzip
import io
import lzma
import zipfile
from collections.abc import Callable
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from nbfileops.core.parsing.choices import Choices
from nbfileops.core.parsing.delimited import read_csv, read_tsv
from nbfileops.core.parsing.encodings import not_decoded, spare_unicode
from nbfileops.core.parsing.parquet import read_parquet
from nbfileops.core.parsing.parts import Column, Part, shown
from nbfileops.core.parsing.records import read_json, read_xml
from nbfileops.core.parsing.workbooks import read_workbook
from nbfileops.stores.entries import TEXT
from nbfileops.stores.errors import FileOpsError


def _read_lines(text: IO[str], part: Part) -> None:
    lines = pa.array((line.removesuffix("\n") for line in islice(text, part.choices.rows)), TEXT)
    part.count, part.names = len(lines), ["line"]
    part.add("line", Column("typed", lines))


def _read_bytes(file: IO[bytes], part: Part) -> None:
    part.count, part.names = 1, ["content"]
    part.add("content", Column("typed", pa.array([file.read()], pa.large_binary())))


_OF_TEXT: dict[str, Callable[[IO[str], Part], None]] = {
    "csv": read_csv,
    "tsv": read_tsv,
    "json": read_json,
    "jsonl": read_json,
    "lines": _read_lines,
}
_OF_BYTES: dict[str, Callable[[IO[bytes], Part], None]] = {
    "parquet": read_parquet,
    "excel": read_workbook,
    "xml": read_xml,
    "bytes": _read_bytes,
}
PARSERS = (*_OF_TEXT, *_OF_BYTES)
_BY_EXTENSION = {name: name for name in ("csv", "tsv", "json", "jsonl", "parquet", "xml")} | {
    "psv": "csv",
    "tab": "tsv",
    "ndjson": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
    "xlsx": "excel",
    "xlsm": "excel",
    "xls": "excel",
    "txt": "lines",
    "log": "lines",
}
_UNPACKERS: dict[str, Callable[[Any], Any]] = {
    "gz": gzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": lambda file: pa.CompressedInputStream(file, "zstd"),
    "lz4": lambda file: pa.CompressedInputStream(file, "lz4"),
}
COMPRESSIONS = (*_UNPACKERS, "zip", "none")


def form_of(name: str, choices: Choices) -> tuple[str | None, str | None]:
    """The parser and the compression, by the options or else by the name."""
    stem, _, extension = name.lower().rpartition(".")
    compression = {"gzip": "gz", "zstd": "zst"}.get(extension, extension)
    if stem and compression in COMPRESSIONS:
        stem, _, extension = stem.rpartition(".")
    if compression not in COMPRESSIONS or choices.parser == "bytes":
        compression = "none"
    compression = choices.compression or compression
    parser = choices.parser or (_BY_EXTENSION.get(extension) if stem else None)
    return parser, None if compression == "none" else compression


def check_known(name: str, part: Part) -> None:
    parser, compression = form_of(name, part.choices)
    if not parser and compression != "zip":
        raise part.refusal(
            f"its name does not tell its format. Give --parser ({', '.join(PARSERS)}), "
            "or leave it out with --exclude."
        )


def parse(file: IO[bytes], name: str, part: Part) -> None:
    """Fills the part. It blocks."""
    parser, compression = form_of(name, part.choices)
    try:
        if compression == "zip":
            name, file = _only_member(file, part)
            parser = parser or form_of(name, part.choices)[0]
        elif compression:
            file = _UNPACKERS[compression](file)
        if compression:
            file = io.BufferedReader(_Metered(file, part))
            file = io.BytesIO(file.read()) if parser in ("parquet", "excel") else file
        if part.choices.encoding != Choices.encoding and parser in (*_OF_TEXT, "xml"):
            file = file if part.choices.force_encoding else spare_unicode(file, part)
        if parser in _OF_TEXT:
            newline = "" if part.choices.keep_text and parser in ("csv", "tsv") else None
            _OF_TEXT[parser](io.TextIOWrapper(file, part.choices.encoding, newline=newline), part)
        elif parser:
            _OF_BYTES[parser](file, part)
        else:
            raise part.refusal(f"it holds {shown(name)}, of no known format. Give --parser.")
    except (FileOpsError, MemoryError):
        raise
    except UnicodeDecodeError as fault:
        raise not_decoded(fault, part) from None
    except Exception as fault:  # Each library has errors of its own for a damaged file.
        form = " ".join(filter(None, (compression, parser)))
        cause = " ".join(str(fault).split())[:160] or type(fault).__name__
        raise part.refusal(
            f"it cannot be read as {form}: {cause!r}. "
            "If it is whole, give --parser or --compression."
        ) from None


def _only_member(file: IO[bytes], part: Part) -> tuple[str, IO[bytes]]:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith(("/", ".DS_Store"))]
    names = [name for name in names if not name.startswith("__MACOSX/")]
    if len(names) != 1:
        raise part.refusal(
            f"it holds {len(names):,} files, not one. Open it with zipfile and nbfileops.open."
        )
    return names[0], archive.open(names[0])


class _Metered(io.RawIOBase):
    def __init__(self, unpacked: IO[bytes], part: Part) -> None:
        self._unpacked, self._part = unpacked, part

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._unpacked.read(len(buffer))
        self._part.spend(len(data))
        buffer[: len(data)] = data
        return len(data)
