"""The layout and the types of CSV and TSV, such that Arrow changes no value."""

import re
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import csv

from nbfileops.api.datasets.files import DataFile
from nbfileops.api.datasets.guards import Guards
from nbfileops.api.datasets.scans import ScannedFile

_TOO_LONG_FOR_A_FLOAT = r"^\s*-?\d{16,}\s*$"


def format_of(head: bytes, kind: str) -> ds.CsvFileFormat:
    header = re.sub(rb'"[^"]*"', b"", head.lstrip(b"\r\n").partition(b"\n")[0])
    delimiter = "\t" if kind == "tsv" else max(",;\t|", key=lambda x: header.count(ord(x)))
    point = "," if delimiter == ";" and re.search(rb"\d,\d", head) else "."
    values = csv.ConvertOptions(null_values=[""], strings_can_be_null=True, decimal_point=point)
    parsing = csv.ParseOptions(delimiter=delimiter, newlines_in_values=True)
    return ds.CsvFileFormat(parsing, convert_options=values)


def types_of(
    lines: bytes, format: ds.CsvFileFormat, head_of: DataFile | None = None
) -> tuple[pa.Schema, frozenset[str]]:
    """With the columns whose whole numbers a float would round.

    `head_of` is the file if these are its first lines, whose header is then checked.
    """

    def table(converting: csv.ConvertOptions) -> pa.Table:
        reading = csv.ReadOptions(use_threads=False, block_size=len(lines) + 1)
        return csv.read_csv(pa.BufferReader(lines), reading, format.parse_options, converting)

    guessed = table(format.default_fragment_scan_options.convert_options)
    if pa.binary() in guessed.schema.types:
        raise UnicodeError("it is not UTF-8 text")
    texts = table(_as_texts(guessed.schema))
    guards = Guards(texts, format.parse_options.delimiter)
    if head_of:
        guards.check_header(head_of)
    fields, long = [], set()
    for at, field in enumerate(guessed.schema):
        is_number = pa.types.is_floating(field.type) or pa.types.is_integer(field.type)
        if is_number and _matches(texts[at], _TOO_LONG_FOR_A_FLOAT):
            long.add(field.name)
        fields.append(field if guards.allow(at, guessed[at]) else field.with_type(pa.string()))
    if head_of:
        head_of.kept_texts = frozenset(f.name for f in set(fields) - set(guessed.schema))
    return pa.schema(fields), frozenset(long)


def blocks(file: IO[bytes], format: ds.CsvFileFormat, schema: pa.Schema) -> Iterator[bytes]:
    """Each is a file of its own, without the columns that are text already.

    Arrow's reader alone knows where a row ends, and types only its first block. So each block is
    read as text, and written again.
    """
    names = [field.name for field in schema if field.type != pa.string()]
    converting = _as_texts(schema)
    converting.include_columns = names
    reading, parsing = csv.ReadOptions(use_threads=False), format.parse_options
    source = pa.PythonFile(ScannedFile(file), "r")
    for batch in csv.open_csv(source, reading, parsing, converting) if names else ():
        writing = csv.WriteOptions(delimiter=parsing.delimiter)
        csv.write_csv(batch, lines := pa.BufferOutputStream(), writing)
        yield lines.getvalue().to_pybytes()


def _as_texts(schema: pa.Schema) -> csv.ConvertOptions:
    return csv.ConvertOptions(column_types=dict.fromkeys(schema.names, pa.string()))


def _matches(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
