"""Parquet, ORC and Feather, with the types that they were saved with."""

import io
from collections.abc import Iterable
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nbfileops.base.errors import require
from nbfileops.core.parsing.encodings import is_at_hand
from nbfileops.core.parsing.parsed_file import Column, ParsedFile
from nbfileops.stores.entries import TEXT

BATCH = 1 << 16
PAGES = 64 << 10  # Without a buffer, a column's whole chunk is fetched for its first row.
WORTH_SAMPLING = 128 << 10
# An unnamed index of integers may be ids or what a filter left of the row numbers. As the frame's
# index, it is neither lost nor an extra column.
LABELS = "\0labels"
_WIDTHS = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8, "BYTE_ARRAY": 4}
_COMMON = {pa.string(): TEXT, pa.string_view(): TEXT, pa.binary(): pa.large_binary()}

# This has pandas teach Arrow its periods and intervals, which would else be read as numbers.
pa.array(pd.PeriodIndex([], freq="D").array)


def read_parquet(file: Any, parsed: ParsedFile) -> None:
    def opened(**more: Any) -> pq.ParquetFile:
        # Microseconds, as Spark's year 9999 would wrap round in nanoseconds.
        return pq.ParquetFile(
            file, pre_buffer=False, buffer_size=buffer, coerce_int96_timestamp_unit="us", **more
        )

    rows, buffer = parsed.options.rows, PAGES * bool(parsed.options.rows)
    file = _source(file, parsed)
    metadata = (parquet := opened()).metadata
    schema = parquet.schema_arrow
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    total = sum(group.num_rows for group in groups)  # Some writers leave the footer's own at 0.
    wanted = _wanted(schema, parsed)
    chunks = [
        chunk
        for group in groups
        for chunk in map(group.column, range(group.num_columns))
        if (path := chunk.path_in_schema) in wanted or path.partition(".")[0] in wanted
    ]
    if parsed.options.fields and sum(c.total_uncompressed_size for c in chunks) > WORTH_SAMPLING:
        return _add_columns([], schema, wanted, total, parsed)  # The footer has names and types.
    count = min(total, rows or total)
    parsed.budget.check(sum(map(_least_size, chunks)) * count // max(total, 1), parsed.url)
    # One long value may stand in every row, so these are counted before they are spelled out.
    texts = {name for name in wanted if _common_type(schema.field(name).type) in _COMMON.values()}
    indexed = [c for c in chunks if c.path_in_schema in texts and _is_indexed(c)]
    if 2 * sum(c.total_uncompressed_size * c.num_values for c in indexed) > parsed.budget.limit:
        parquet = opened(metadata=metadata, read_dictionary={c.path_in_schema for c in indexed})
    if count == total:
        batches = (parquet.read_row_group(at, [*wanted], False) for at in range(len(groups)))
    else:
        batches = parquet.iter_batches(min(BATCH, count), columns=[*wanted], use_threads=False)
    return _add_columns(batches, schema, wanted, total, parsed)


def read_orc(file: IO[bytes], parsed: ParsedFile) -> None:
    orc = require("pyarrow.orc", "Reading ORC", "read").ORCFile(_source(file, parsed))
    wanted = _wanted(orc.schema, parsed)
    stripes = (orc.read_stripe(at, [*wanted] or None) for at in range(orc.nstripes))
    _add_columns(stripes, orc.schema, wanted, orc.nrows, parsed)


def read_feather(file: IO[bytes], parsed: ParsedFile) -> None:
    is_stream = file.read(4) == b"\xff" * 4  # Arrow's other layout, which has no footer.
    file.seek(0)
    feather = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(_source(file, parsed))
    batches = feather if is_stream else map(feather.get_batch, range(feather.num_record_batches))
    _add_columns(batches, feather.schema, _wanted(feather.schema, parsed), None, parsed)


def _source(file: Any, parsed: ParsedFile) -> Any:
    """Arrow reads its own buffers without a copy or the GIL."""
    if isinstance(file, io.BytesIO):
        return pa.BufferReader(file.getvalue())
    is_whole = is_at_hand(file) and not parsed.options.columns
    return pa.BufferReader(file.read()) if is_whole else file


def _wanted(schema: pa.Schema, parsed: ParsedFile) -> dict[str, str]:
    """By stored name, the names of the columns to read."""
    names = {name: name for name in schema.names}
    if len(names) < len(schema):
        raise parsed.failure("two of its columns have the same name. Read it with pyarrow.")
    unnamed = [name for name in schema.names if name.startswith("__index_level_")]
    if unnamed:
        names[unnamed[0]] = _index_name(schema, unnamed[0])
    levels = (schema.pandas_metadata or {}).get("index_columns", unnamed)
    is_lone = len(levels) == len(unnamed) == 1
    is_numbered = is_lone and pa.types.is_integer(schema.field(unnamed[0]).type)
    if is_numbered and not _is_asked_for(names[unnamed[0]], parsed):
        names[unnamed[0]] = LABELS
    parsed.names = [name for name in names.values() if name != LABELS]
    return {stored: name for stored, name in names.items() if parsed.options.wants(name)}


def _index_name(schema: pa.Schema, stored: str = "__index_level_0__") -> str:
    return stored if "index" in schema.names else "index"


def _is_asked_for(name: str, parsed: ParsedFile) -> bool:
    options = parsed.options
    return options.wants(name) if options.columns else options.renamed(name) != name


def _add_columns(
    batches: Iterable[Any],
    schema: pa.Schema,
    wanted: dict[str, str],
    total: int | None,
    parsed: ParsedFile,
) -> None:
    rows, count = parsed.options.rows, 0
    types = {stored: _common_type(schema.field(stored).type) for stored in wanted}
    pieces: dict[str, list[pa.Array]] = {stored: [] for stored in wanted}
    for batch in batches:
        for stored, kind in types.items():
            chunks = getattr(column := batch[stored], "chunks", [column])
            pieces[stored] += [_counted(chunk, kind, parsed) for chunk in chunks]
        count += batch.num_rows
        if rows and count >= rows and total is not None:
            break
    total = count if total is None else total
    parsed.count = min(count if wanted else total, rows or total)
    parsed.stated_count = total if parsed.options.fields else None
    for stored, kind in types.items():
        chunks = [each if each.type == kind else each.cast(kind) for each in pieces.pop(stored)]
        values = pa.chunked_array(chunks, kind)[: parsed.count]
        if wanted[stored] == LABELS:
            labels = pd.Index(values.to_pandas(integer_object_nulls=True))
            if not labels.equals(pd.RangeIndex(len(labels))):
                parsed.labels = labels.rename(_index_name(schema, stored))
        else:
            parsed.add(wanted[stored], Column("typed", values))
    # pandas stores an index of evenly spaced integers, such as ids or years, in the footer alone.
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(index, dict) and index["name"] not in schema.names:
            name = _index_name(schema) if index["name"] is None else str(index["name"])
            numbers = range(index["start"], index["stop"], index["step"])
            is_wanted = len(numbers) == total and parsed.options.wants(name)
            if index["name"] is not None or _is_asked_for(name, parsed):
                parsed.names.append(name)
                if is_wanted:
                    parsed.add(name, Column("typed", pa.array(numbers[: parsed.count], pa.int64())))
            elif is_wanted and numbers != range(total):
                parsed.labels = pd.Index(numbers[: parsed.count], name=name)


def _counted(values: pa.Array, kind: pa.DataType, parsed: ParsedFile) -> pa.Array:
    """Spends its size as `kind`, and gives it in the smaller of the two forms."""
    if pa.types.is_dictionary(values.type) and not pa.types.is_dictionary(kind):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        size = pc.sum(lengths, min_count=0).as_py() + 8 * len(values)
        parsed.spend(size)
        return values if values.nbytes < size else values.cast(kind)
    parsed.spend(values.nbytes)
    return values


def _least_size(chunk: pq.ColumnChunkMetaData) -> int:
    """In memory. A run of equal values takes next to nothing in the file."""
    plain = chunk.num_values * _WIDTHS.get(chunk.physical_type, 0)
    return int(max(chunk.total_uncompressed_size, plain))


def _is_indexed(chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether its data pages are so small that they hold only positions in its dictionary."""
    if not chunk.has_dictionary_page:
        return False
    dictionary = chunk.data_page_offset - chunk.dictionary_page_offset
    headers = 8 << 10  # They may hold the least and the greatest value.
    return bool(chunk.total_compressed_size - dictionary < 3 * chunk.num_values + headers)


def _common_type(kind: pa.DataType) -> pa.DataType:
    """The type that the same values get from any other format."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _common_type(kind.value_type), kind.ordered)
    return kind if isinstance(kind, pa.BaseExtensionType) else _COMMON.get(kind, kind)
