"""Makes a frame of parsed files, or of their fields."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from typing import Any

import pandas as pd
import pyarrow as pa

from nbfileops.api.frames import STRING
from nbfileops.core.parsing.choices import Choices, folded
from nbfileops.core.parsing.columns import Notify, joined_column
from nbfileops.core.parsing.joining import by_name
from nbfileops.core.parsing.parts import Column, Part, RefusedError
from nbfileops.core.parsing.serials import name_serials
from nbfileops.core.partitions import partition_columns
from nbfileops.stores.entries import TEXT

COLUMNS_AT_ONCE = 8
# Integers and truth values keep their type whether or not a value is missing.
_DTYPES = {TEXT: STRING, pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
}
_FIELDS: dict[str, Any] = {
    "name": STRING,
    "type": STRING,
    "example": STRING,
    "files": "Int64",
    "message": STRING,
}


def joined(parts: Sequence[Part], choices: Choices, say: Notify) -> pd.DataFrame:
    pieces = by_name(parts, choices, say)

    def build(name: str) -> tuple["pd.Series[Any]", list[str]]:
        parts[0].spend(0)
        notices: list[str] = []
        return _series(_column(name, pieces[name], parts, choices, notices.append)), notices

    columns = {}
    with ThreadPoolExecutor(min(pa.cpu_count(), COLUMNS_AT_ONCE)) as pool:
        for name, (series, notices) in zip(pieces, pool.map(build, pieces), strict=True):
            columns[name] = series
            for notice in notices:
                say(notice)
    if not columns and not any(part.count for part in parts):
        columns = {choices.renamed(name): pd.Series(dtype=STRING) for name in choices.columns}
    return pd.DataFrame(columns, pd.RangeIndex(sum(part.count for part in parts)), copy=False)


def fields(parts: Sequence[Part], choices: Choices, say: Notify) -> pd.DataFrame:
    """A column that a read would refuse is shown as text, with the reason."""
    rows = []
    for name, pieces in by_name(parts, choices, say).items():
        messages: list[str] = []
        try:
            values = _column(name, pieces, parts, choices, messages.append)
        except RefusedError as refused:
            messages = [refused.faults[min(refused.faults)].message]
            values = joined_column(name, pieces, parts, replace(choices, dtype={"": "string"}), say)
        series = _series(values)
        kind = "string" if series.dtype == STRING else str(series.dtype)
        example = next(map(str, series.dropna()), None)
        rows.append((name, kind, example, sum(map(bool, pieces)), " ".join(messages) or None))
    return pd.DataFrame(rows, columns=list(_FIELDS)).astype(_FIELDS)


def with_text_fields(frame: pd.DataFrame, examples: dict[str, str], files: int) -> pd.DataFrame:
    rows = [(name, "string", example, files, None) for name, example in examples.items()]
    more = pd.DataFrame(rows, columns=list(_FIELDS)).astype(_FIELDS)
    return pd.concat([frame, more], ignore_index=True) if rows else frame


def add_partitions(parts: Sequence[Part]) -> None:
    taken = {folded(name) for part in parts for name in part.columns}
    for name, values in partition_columns(pa.array([part.url for part in parts], TEXT)).items():
        while folded(name) in taken:
            name = f"partition_{name}"
        for part, value in zip(parts, values, strict=True):
            part.names.append(name)
            part.add(name, Column("typed", pa.repeat(value, part.count)))


def _column(
    name: str, pieces: Sequence[Column | None], parts: Sequence[Part], choices: Choices, say: Notify
) -> pa.ChunkedArray | list[Any]:
    values = joined_column(name, pieces, parts, choices, say)
    if not isinstance(values, list) and not choices.dtype_of(name):
        name_serials(name, values, next(compress(parts, pieces)), say)
    return values


def _series(values: pa.ChunkedArray | list[Any]) -> "pd.Series[Any]":
    if isinstance(values, list):
        return pd.Series(values, dtype=object)
    if pa.types.is_nested(values.type):
        # Arrow's own conversion makes floats of the integers in a list that has a gap.
        return pd.Series(values.to_pylist(), dtype=object)
    series: pd.Series[Any] = values.to_pandas(types_mapper=_DTYPES.get)
    return series
