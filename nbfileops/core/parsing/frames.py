"""Makes a frame of parsed files, or of their fields."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd
import pyarrow as pa

from nbfileops.core.dtypes import STRING, pandas_dtype
from nbfileops.core.listing.partitions import partition_columns
from nbfileops.core.parsing.columns import Notify, joined_column
from nbfileops.core.parsing.joining import by_name
from nbfileops.core.parsing.options import ParseOptions, name_key
from nbfileops.core.parsing.parsed_file import Column, FilesFailedError, ParsedFile
from nbfileops.core.parsing.serials import warn_of_serials
from nbfileops.stores.entries import TEXT

COLUMNS_AT_ONCE = 8
_FIELDS: dict[str, Any] = {
    "name": STRING,
    "type": STRING,
    "example": STRING,
    "files": "Int64",
    "message": STRING,
}


def contents_frame(
    files: Sequence[ParsedFile], options: ParseOptions, notify: Notify
) -> pd.DataFrame:
    pieces = by_name(files, options, notify)

    def build(name: str) -> tuple["pd.Series[Any]", list[str]]:
        files[0].spend(0)
        notices: list[str] = []
        return _series(_column(name, pieces[name], files, options, notices.append)), notices

    columns = {}
    with ThreadPoolExecutor(min(pa.cpu_count(), COLUMNS_AT_ONCE)) as pool:
        for name, (series, notices) in zip(pieces, pool.map(build, pieces), strict=True):
            columns[name] = series
            for notice in notices:
                notify(notice)
    if not columns and not any(parsed.count for parsed in files):
        columns = {options.renamed(name): pd.Series(dtype=STRING) for name in options.columns}
    return pd.DataFrame(columns, pd.RangeIndex(sum(parsed.count for parsed in files)), copy=False)


def fields_frame(
    files: Sequence[ParsedFile], options: ParseOptions, notify: Notify
) -> pd.DataFrame:
    """A column that a read would refuse is shown as text, with the reason."""
    rows = []
    for name, pieces in by_name(files, options, notify).items():
        messages: list[str] = []
        try:
            values = _column(name, pieces, files, options, messages.append)
        except FilesFailedError as refused:
            messages = [refused.failures[min(refused.failures)].message]
            as_text = replace(options, dtype={"": "string"})
            values = joined_column(name, pieces, files, as_text, notify)
        series = _series(values)
        kind = "string" if series.dtype == STRING else str(series.dtype)
        example = next(map(str, series.dropna()), None)
        rows.append((name, kind, example, sum(map(bool, pieces)), " ".join(messages) or None))
    return pd.DataFrame(rows, columns=list(_FIELDS)).astype(_FIELDS)


def add_partitions(files: Sequence[ParsedFile]) -> None:
    taken = {name_key(name) for parsed in files for name in parsed.columns}
    for name, values in partition_columns(pa.array([parsed.url for parsed in files], TEXT)).items():
        while name_key(name) in taken:
            name = f"partition_{name}"
        for parsed, value in zip(files, values, strict=True):
            parsed.names.append(name)
            parsed.add(name, Column("typed", pa.repeat(value, parsed.count)))


def _column(
    name: str,
    pieces: Sequence[Column | None],
    files: Sequence[ParsedFile],
    options: ParseOptions,
    notify: Notify,
) -> pa.ChunkedArray | list[Any]:
    values = joined_column(name, pieces, files, options, notify)
    if not isinstance(values, list) and not options.dtype_of(name):
        warn_of_serials(name, values, next(compress(files, pieces)), notify)
    return values


def _series(values: pa.ChunkedArray | list[Any]) -> "pd.Series[Any]":
    if isinstance(values, list):
        return pd.Series(values, dtype=object)
    if pa.types.is_nested(values.type):
        # Arrow's own conversion makes floats of the integers in a list that has a gap.
        return pd.Series(values.to_pylist(), dtype=object)
    series: pd.Series[Any] = values.to_pandas(types_mapper=pandas_dtype)
    return series
