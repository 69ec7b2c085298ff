"""Which of Arrow's formats a file has, and the columns of one that has no footer."""

import io
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow import fs, json

from nbfileops.api.datasets import delimited, json_lines
from nbfileops.api.datasets.files import DataFile, Handler
from nbfileops.base.errors import FileOpsError, error, suggestion
from nbfileops.core.parsing.formats import format_of
from nbfileops.core.parsing.options import ParseOptions

HEAD = 1 << 20  # Of a text file, from which its layout is taken.
_ALIASES = {"json": "jsonl", "ndjson": "jsonl", "arrow": "feather", "ipc": "feather"}
KINDS = ("parquet", "csv", "tsv", "jsonl", "orc", "feather")
_TEXT = ("csv", "tsv", "jsonl")
# Arrow unpacks a text file by the end of its name, and knows only these spellings.
_ENDINGS = {"gz": "gz", "bz2": "bz2", "zst": "zstd"}
# Microseconds, as Spark's year 9999 would wrap round in nanoseconds.
PARQUET = ds.ParquetFileFormat(coerce_int96_timestamp_unit="us")
# With threads, opening a file waits for Arrow's pool from inside it, and the scan may hang.
JSON = ds.JsonFileFormat(read_options=json.ReadOptions(use_threads=False))


def kind_by_name(name: str) -> str | None:
    """Hive and Athena write Parquet with no extension."""
    parser, _ = format_of(name, ParseOptions())
    kind = parser or ("" if "." in name else "parquet")
    return kind if (kind := _ALIASES.get(kind, kind)) in KINDS else None


def choose_formats(files: list[DataFile], given: Any) -> None:
    named = _named_kind(given)
    for file in files:
        name = file.location.name
        file.kind = named or kind_by_name(name) or ""
        packing = file.packing = format_of(name, ParseOptions())[1]
        if not file.kind:
            raise error(
                "bad_input",
                f"The name of {file.location} tells no format that a dataset reads. Drop its "
                f"row, or give format: {', '.join(KINDS)}.",
            )
        if packing and not (packing in _ENDINGS and file.kind in _TEXT):
            raise error("unsupported", f"A dataset cannot unpack {file.location}. Use %fread.")
        if isinstance(given, ds.FileFormat):
            file.format = given
        elif file.kind == "parquet":
            file.format = PARQUET


def _named_kind(given: Any) -> str | None:
    if given is None:
        return None
    name = given.default_extname if isinstance(given, ds.FileFormat) else str(given).lower()
    if (kind := _ALIASES.get(name, name)) not in KINDS:
        raise error(
            "bad_option",
            f"format is {', '.join(KINDS)} or a pyarrow FileFormat, not {given!r}."
            f"{suggestion(name, KINDS)}",
        )
    return kind


def arrow_path(file: DataFile) -> str:
    """Its URL, with the ending by which Arrow knows its compression."""
    url = file.location.url
    if file.columns and file.packing:  # It comes unpacked.
        return f"{url}.jsonl"
    ending = f".{_ENDINGS[file.packing]}" if file.packing else ""
    return url if url.endswith(ending) else url + ending


def inspect(file: DataFile) -> None:
    """Fills in its format and schema, those of a text file from its head. It blocks."""
    if file.kind not in _TEXT:
        file.format = (
            file.format or (ds.OrcFileFormat if file.kind == "orc" else ds.IpcFileFormat)()
        )
        path = arrow_path(file)
        file.schema = file.format.inspect(path, fs.PyFileSystem(Handler({path: file})))
        return
    head, is_whole = _head(file)
    if head.isspace():
        return
    if file.format is not None:
        file.schema = file.format.inspect(pa.py_buffer(head))
        return
    file.has_unseen_rows = not is_whole
    if file.kind == "jsonl":
        json_lines.first_object(io.BytesIO(head))
        file.format = JSON
        file.schema, file.long_numbers = json_lines.types_of(head)
    else:
        file.format = delimited.format_of(head, file.kind)
        file.schema, file.long_numbers = delimited.types_of(head, file.format, file)


def _head(file: DataFile) -> tuple[bytes, bool]:
    """Its first whole lines, unpacked, and whether they are all."""
    with file.unpacked() as stream:
        head = stream.read(HEAD)
    if len(head) < HEAD:
        return head.removesuffix(b"\n") + b"\n", True
    head = head[: head.rfind(b"\n") + 1]
    if file.kind != "jsonl" and head.count(b'"') % 2:  # Cut inside a quoted value.
        head = head[: head.rfind(b"\n", 0, head.rfind(b'"')) + 1]
    return head, False


def unreadable(file: DataFile, failure: Exception) -> FileOpsError:
    cause = " ".join(str(failure).split())[:160]
    return error(
        "parse_failed",
        f"{file.location} cannot be read as {file.kind}: {cause!r}. Drop its row, give format, "
        "or use %fread, which takes untidy files.",
    )
