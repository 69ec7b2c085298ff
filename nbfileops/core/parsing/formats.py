"""Picks a file's parser and runs it. A library's error becomes `parse_failed`."""

import io
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import IO

import pyarrow as pa

from nbfileops.base.errors import FileOpsError, error
from nbfileops.base.paths import without_openpgp_ending
from nbfileops.core.parsing.columnar import read_feather, read_orc, read_parquet
from nbfileops.core.parsing.compression import (
    COMPRESSIONS,
    only_member,
    unpacked_stream,
    unpacked_whole,
)
from nbfileops.core.parsing.delimited import Delimited, read_delimited, split_together
from nbfileops.core.parsing.encodings import as_text, is_at_hand, why_undecodable
from nbfileops.core.parsing.options import ParseOptions
from nbfileops.core.parsing.parsed_file import Column, ParsedFile, quoted
from nbfileops.core.parsing.records import read_json
from nbfileops.core.parsing.workbooks import read_workbook
from nbfileops.core.parsing.xml_records import read_xml
from nbfileops.stores.archive.names import is_tar_name
from nbfileops.stores.entries import TEXT

Job = tuple[AbstractContextManager[IO[bytes]], str, ParsedFile]  # With the file's name.


def _read_lines(text: io.TextIOWrapper, parsed: ParsedFile) -> None:
    lines = pa.array((line.rstrip("\r\n") for line in islice(text, parsed.options.rows)), TEXT)
    parsed.count, parsed.names = len(lines), ["line"]
    parsed.add("line", Column("typed", lines))


def _read_bytes(file: IO[bytes], parsed: ParsedFile) -> None:
    parsed.count, parsed.names = 1, ["content"]
    parsed.add("content", Column("typed", pa.array([file.read()], pa.large_binary())))


_TEXT_PARSERS: dict[str, Callable[[io.TextIOWrapper, ParsedFile], Delimited | None]] = {
    **dict.fromkeys(("csv", "tsv"), read_delimited),
    **dict.fromkeys(("json", "jsonl"), read_json),
    "lines": _read_lines,
    "xml": read_xml,
}
_BINARY_PARSERS: dict[str, Callable[[IO[bytes], ParsedFile], None]] = {
    "parquet": read_parquet,
    "orc": read_orc,
    "feather": read_feather,
    "excel": read_workbook,
    "bytes": _read_bytes,
}
PARSERS = (*_TEXT_PARSERS, *_BINARY_PARSERS)
COLUMNAR = ("parquet", "orc", "feather")
RANDOM_ACCESS = (*COLUMNAR, "excel")  # Packed, and read by an index at the file's end.
_BY_EXTENSION = {
    **{name: name for name in ("csv", "tsv", "json", "jsonl", "xml", *COLUMNAR)},
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
}
_BY_EXTENSION |= {"psv": "csv", "tab": "tsv", "ndjson": "jsonl", "txt": "lines", "log": "lines"}
_BY_EXTENSION |= {"pq": "parquet", "parq": "parquet", "arrow": "feather"}
_BY_SIGNATURE = {b"PAR1": "parquet", b"ORC": "orc", b"ARROW1": "feather"}
_GZIP = b"\x1f\x8b\x08"
_DELIMITED = ("csv", "tsv")
_GRIDS = (*_DELIMITED, "excel")
# The parsers that each option applies to. Other options apply to all.
_PARSERS_OF_OPTION = {
    **dict.fromkeys(("delimiter", "no_quotes", "backslash_quotes", "pad_rows"), _DELIMITED),
    **dict.fromkeys(("skip_rows", "unit_rows", "skip_footer", "no_header", "names"), _GRIDS),
    "extra_columns": _GRIDS,
    **dict.fromkeys(("encoding", "force_encoding"), tuple(_TEXT_PARSERS)),
    **dict.fromkeys(
        ("date_format", "first_year", "serial_dates"), (*_GRIDS, "xml", "json", "jsonl")
    ),
    "decimal": (*_GRIDS, "xml"),
    "sheet": ("excel",),
    "records": ("json", "jsonl", "xml"),
}
# These also apply to any column that --dtype converts to one of the types.
_DTYPES_OF_OPTION = {
    "decimal": {"int", "float", "decimal"},
    **{name: {"date", "datetime"} for name in ("date_format", "first_year", "serial_dates")},
}


def format_of(name: str, options: ParseOptions) -> tuple[str | None, str | None]:
    """The parser and the compression, by the options or else by the name."""
    stem, _, extension = without_openpgp_ending(name).lower().rpartition(".")
    compression = {"gzip": "gz", "zstd": "zst"}.get(extension, extension)
    if stem and compression in COMPRESSIONS:
        stem, _, extension = stem.rpartition(".")
    if compression not in COMPRESSIONS or options.parser == "bytes":
        compression = "none"
    compression = options.compression or compression
    parser = options.parser or (_BY_EXTENSION.get(extension) if stem else None)
    if parser == "lines" and options.delimiter and not options.parser:
        parser = "csv"
    before, _, query = name.partition("?")
    if "=" in query and extension not in _BY_EXTENSION and compression == "none":
        return format_of(before, options)  # A web URL, as in a.csv?year=2026.
    return parser, None if compression == "none" else compression


def check_options_apply(options: ParseOptions, used: Collection[str | None]) -> None:
    """Refuses an option that would do nothing for any file of a read."""
    unset, parsers = ParseOptions(), sorted(filter(None, used))
    for name, suited in _PARSERS_OF_OPTION.items():
        if not parsers or getattr(options, name) == getattr(unset, name):
            continue
        dtypes = _DTYPES_OF_OPTION.get(name, set())
        if set(suited).isdisjoint(parsers) and dtypes.isdisjoint(options.dtype.values()):
            cure = "name the columns to convert with --dtype" if dtypes else "give --parser"
            raise error(
                "bad_option",
                f"--{name.replace('_', '-')} applies to {', '.join(suited)}, but these files are "
                f"read as {', '.join(parsers)}. Drop it, or {cure}.",
            )


def check_known(name: str, parsed: ParsedFile) -> None:
    """Without an extension, as Athena and Hive name their files, the first bytes may yet tell."""
    parser, compression = format_of(name, parsed.options)
    has_extension = re.search(r"\.(?!c\d+$|snappy$)\w+$", without_openpgp_ending(name))
    if not parser and compression != "zip" and has_extension:
        raise _unknown_format(parsed)


def parse(file: IO[bytes], name: str, parsed: ParsedFile) -> None:
    """Fills in `parsed`. It blocks."""
    if failure := parse_all([(nullcontext(file), name, parsed)])[0]:
        raise failure


def parse_all(jobs: Sequence[Job]) -> list[FileOpsError | None]:
    """Each file's failure, if any. Small delimited files are split into cells together."""
    failures: list[FileOpsError | None] = [None] * len(jobs)
    waiting: dict[int, Delimited] = {}

    @contextmanager
    def noting_failure(at: int) -> Iterator[None]:
        parsed = jobs[at][2]
        try:
            parsed.spend(0)
            yield
        except MemoryError:
            raise
        except Exception as failure:  # Each library has errors of its own for a damaged file.
            failures[at] = _explained(failure, parsed)

    for at, (opening, name, parsed) in enumerate(jobs):
        with noting_failure(at):
            with opening as file:
                table = _begin(file, name, parsed)
            waiting |= {at: table} if table else {}
    split_together(waiting.values())
    for at, table in waiting.items():
        with noting_failure(at):
            table.read()
    return failures


def _begin(file: IO[bytes], name: str, parsed: ParsedFile) -> Delimited | None:
    """Parses it, unless it returns the text that is left to read."""
    parser, compression = parsed.parser, parsed.compression = format_of(name, parsed.options)
    end_first = parser in RANDOM_ACCESS or compression == "zip"
    start = b"" if end_first and not is_at_hand(file) else _start(file)
    # Stores give the stored bytes of an object whose Content-Encoding is gzip.
    if start.startswith(_GZIP) and parser != "bytes" and not parsed.options.compression:
        compression = parsed.compression = compression or "gz"
    if compression == "zip":
        name = only_member(file, parsed).filename
        if not (parser := parser or format_of(name, parsed.options)[0]):
            raise parsed.failure(f"it holds {quoted(name)}, of no known format. Give --parser.")
    parser = parser or next((p for s, p in _BY_SIGNATURE.items() if start.startswith(s)), None)
    if not parser:
        raise _unknown_format(parsed)
    parsed.parser = parser
    if compression:
        stops_early = parsed.options.rows and parser in _TEXT_PARSERS
        file = (unpacked_stream if stops_early else unpacked_whole)(file, compression, parsed)
        file = io.BytesIO(file.read()) if parser in RANDOM_ACCESS else file
        start = _start(file)
    if parser in _TEXT_PARSERS:
        return _TEXT_PARSERS[parser](as_text(file, start, parsed), parsed)
    if parser != "bytes" and file.seek(0, io.SEEK_END) == file.seek(0):
        raise parsed.failure("it is empty, with 0 bytes. Its writer may not have finished.")
    _BINARY_PARSERS[parser](file, parsed)
    return None


def _explained(failure: Exception, parsed: ParsedFile) -> FileOpsError:
    if isinstance(failure, FileOpsError):
        return failure
    if isinstance(failure, UnicodeDecodeError):
        return parsed.failure(why_undecodable(failure))
    form = " ".join(filter(None, (parsed.compression, parsed.parser)))
    cause = " ".join(str(failure).split())[:160] or type(failure).__name__
    return parsed.failure(
        f"it cannot be read as {form}: {cause!r}. If it is whole, give --parser or --compression."
    )


def _start(file: IO[bytes]) -> bytes:
    if isinstance(file, io.BufferedReader):
        return file.peek(8)[:8]
    start = file.read(8)
    file.seek(0)
    return start


def _unknown_format(parsed: ParsedFile) -> FileOpsError:
    if is_tar_name(parsed.url):
        return parsed.failure("it is a tar file. Add a / to its name to read the files in it.")
    return parsed.failure(
        f"its name does not tell its format. Give --parser ({', '.join(PARSERS)}), "
        "or leave it out with --exclude."
    )
