"""Picks a file's parser, and words what a library refuses."""

import io
from collections.abc import Callable, Collection
from itertools import islice
from typing import IO

import pyarrow as pa

from nbfileops.core.parsing.choices import Choices
from nbfileops.core.parsing.compression import (
    COMPRESSIONS,
    only_member,
    unpacked_stream,
    unpacked_whole,
)
from nbfileops.core.parsing.delimited import read_csv, read_tsv
from nbfileops.core.parsing.encodings import not_decoded, spare_unicode
from nbfileops.core.parsing.parquet import read_parquet
from nbfileops.core.parsing.parts import Column, Part, shown
from nbfileops.core.parsing.records import read_json, read_xml
from nbfileops.core.parsing.workbooks import read_workbook
from nbfileops.stores.entries import TEXT
from nbfileops.stores.errors import FileOpsError, error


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
_DELIMITED = ("csv", "tsv")
_GRIDS = (*_DELIMITED, "excel")
# The parsers that each option applies to. Other options apply to all.
_PARSERS_OF_OPTION = {
    **dict.fromkeys(("delimiter", "no_quotes", "backslash_quotes", "pad_rows"), _DELIMITED),
    **dict.fromkeys(("skip_rows", "unit_rows", "skip_footer", "no_header", "names"), _GRIDS),
    **dict.fromkeys(("encoding", "force_encoding"), (*_OF_TEXT, "xml")),
    **dict.fromkeys(("date_format", "serial_dates"), (*_GRIDS, "xml", "json", "jsonl")),
    "decimal": (*_GRIDS, "xml"),
    "sheet": ("excel",),
    "records": ("json", "jsonl", "xml"),
}
# These also apply to any column that --dtype converts to one of the types.
_DTYPES_OF_OPTION = {
    "decimal": {"int", "float"},
    "date_format": {"datetime"},
    "serial_dates": {"datetime"},
}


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
    if parser == "lines" and choices.delimiter and not choices.parser:
        parser = "csv"
    return parser, None if compression == "none" else compression


def check_options_apply(choices: Choices, parsers: Collection[str]) -> None:
    """Refuses an option that would do nothing for any file of a read."""
    unset = Choices()
    for name, suited in _PARSERS_OF_OPTION.items():
        if not parsers or getattr(choices, name) == getattr(unset, name):
            continue
        dtypes = _DTYPES_OF_OPTION.get(name, set())
        if set(suited).isdisjoint(parsers) and dtypes.isdisjoint(choices.dtype.values()):
            cure = "name the columns to convert with --dtype" if dtypes else "give --parser"
            raise error(
                "bad_option",
                f"--{name.replace('_', '-')} applies to {', '.join(suited)}, but these files are "
                f"read as {', '.join(sorted(parsers))}. Drop it, or {cure}.",
            )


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
            name = only_member(file, part).filename
            parser = parser or form_of(name, part.choices)[0]
        part.parser = parser
        if compression:
            stops_early = part.choices.rows and parser not in ("parquet", "excel", "bytes")
            file = (unpacked_stream if stops_early else unpacked_whole)(file, compression, part)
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
