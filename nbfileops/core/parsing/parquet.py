"""Parquet, of which only the wanted columns and row groups are read."""

from collections.abc import Iterator
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nbfileops.core.parsing.parsed_file import Column, ParsedFile
from nbfileops.stores.entries import TEXT

BATCH = 8192
PAGES = 64 << 10  # Without a buffer, a column's whole chunk is fetched for its first row.
WORTH_SAMPLING = 128 << 10
_WIDTHS = {"INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8, "INT96": 8, "BYTE_ARRAY": 4}


def read_parquet(file: IO[bytes], parsed: ParsedFile) -> None:
    parquet = _open(file, parsed)
    schema = parquet.schema_arrow
    saved = schema.pandas_metadata or {}
    # pandas stores an index of evenly spaced integers, such as ids or years, in the footer alone.
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in saved.get("index_columns", ())
        if isinstance(index, dict) and index["name"] not in (None, *schema.names)
    }
    parsed.names = [*schema.names, *ranges]
    _read_columns(file, parquet, parsed)
    for name, numbers in ranges.items():
        if len(numbers) == parquet.metadata.num_rows and parsed.options.wants(name):
            parsed.add(name, Column("typed", pa.array(numbers[: parsed.count], pa.int64())))
    for column in saved.get("columns", ()):
        name, kind = parsed.options.renamed(str(column.get("field_name"))), column.get("numpy_type")
        if str(kind).startswith("period[") and name in parsed.columns:
            parsed.columns[name] = Column("typed", _periods(parsed.columns[name].values, kind))


def _open(file: IO[bytes], parsed: ParsedFile, **more: Any) -> pq.ParquetFile:
    buffer = PAGES if parsed.options.rows else 0
    # Microseconds, as Spark's year 9999 would wrap round in nanoseconds.
    return pq.ParquetFile(
        file, pre_buffer=False, buffer_size=buffer, coerce_int96_timestamp_unit="us", **more
    )


def _periods(ordinals: pa.Array, kind: str) -> pa.Array:
    """As text, such as 2026-01. They are stored as counts from 1970."""
    counts = getattr(ordinals, "storage", ordinals)
    periods = pd.PeriodIndex.from_ordinals(counts.fill_null(0).to_numpy(), freq=kind[7:-1])
    return pa.array(periods.astype(str).to_numpy(), TEXT, mask=counts.is_null().to_numpy(False))


def _read_columns(file: IO[bytes], parquet: pq.ParquetFile, parsed: ParsedFile) -> None:
    rows, metadata = parsed.options.rows, parquet.metadata
    types = {
        f.name: _common_type(f.type) for f in parquet.schema_arrow if parsed.options.wants(f.name)
    }
    chunks = list(_column_chunks(metadata, set(types)))
    if parsed.options.fields and sum(c.total_uncompressed_size for c in chunks) > WORTH_SAMPLING:
        parsed.count = 1  # The footer has names and types.
        for name, kind in types.items():
            parsed.add(name, Column("typed", pa.nulls(1, kind)))
        return
    parsed.count = min(metadata.num_rows, rows or metadata.num_rows)
    least = sum(map(_least_size, chunks)) * parsed.count // max(metadata.num_rows, 1)
    parsed.budget.check(least, parsed.url)
    # One long value may stand in every row, so these are counted before they are spelled out.
    texts = {name for name, kind in types.items() if kind in (TEXT, pa.large_binary())}
    if repeating := texts & {chunk.path_in_schema for chunk in chunks if _is_indexed(chunk)}:
        parquet = _open(file, parsed, metadata=metadata, read_dictionary=sorted(repeating))
    pieces: dict[str, list[pa.Array]] = {name: [pa.nulls(0, kind)] for name, kind in types.items()}
    count = 0
    for batch in parquet.iter_batches(
        min(BATCH, rows or BATCH), columns=[*types], use_threads=False
    ):
        for name, kind in types.items():
            pieces[name].append(_counted(batch[name], kind, parsed))
        count += batch.num_rows
        if rows and count >= rows:
            break
    for name, kind in types.items():
        values = pa.concat_arrays([piece.cast(kind) for piece in pieces.pop(name)])
        parsed.add(name, Column("typed", values[: parsed.count]))


def _counted(values: pa.Array, kind: pa.DataType, parsed: ParsedFile) -> pa.Array:
    """Spends its size as `kind`, and gives it in the smaller of the two forms."""
    if pa.types.is_dictionary(values.type) and kind in (TEXT, pa.large_binary()):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        size = pc.sum(lengths, min_count=0).as_py() + 8 * len(values)
        parsed.spend(size)
        return values if values.nbytes < size else values.cast(kind)
    values = values.cast(kind)
    parsed.spend(values.nbytes)
    return values


def _column_chunks(metadata: pq.FileMetaData, names: set[str]) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if (path := chunk.path_in_schema) in names or path.partition(".")[0] in names:
                yield chunk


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
        return _common_type(kind.value_type)
    if pa.types.is_string(kind) or pa.types.is_string_view(kind):
        return TEXT
    if pa.types.is_binary(kind):
        return pa.large_binary()
    if pa.types.is_date(kind):
        return pa.timestamp("us")
    return kind
