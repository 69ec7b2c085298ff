"""Makes a frame of parsed files, or of their fields."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfileops.core.dtypes import STRING, pandas_dtype
from nbfileops.core.listing.partitions import partition_columns
from nbfileops.core.parsing.columns import DTYPES, joined_column
from nbfileops.core.parsing.joining import by_name
from nbfileops.core.parsing.options import ParseOptions, name_key
from nbfileops.core.parsing.parallel import mapped
from nbfileops.core.parsing.parsed_file import (
    STRICT,
    Column,
    FilesFailedError,
    Notify,
    ParsedFile,
    Remarks,
    quoted,
)
from nbfileops.core.parsing.serials import cure_for_serials, is_date_name, may_be_serials
from nbfileops.core.parsing.text_values import Evidence, dtype_option
from nbfileops.stores.entries import TEXT

COLUMNS_AT_ONCE = 8
WORTH_THREADS = 10_000  # Rows. A shorter column's time goes to Python, under the GIL.
_FIELDS: dict[str, Any] = dict.fromkeys(("name", "type", "example"), STRING)
_FIELDS |= {"files": "Int64", "message": STRING}


def build_frame(
    files: Sequence[ParsedFile], options: ParseOptions
) -> tuple[pd.DataFrame, list[Remarks]]:
    """With its notices. Raises `FilesFailedError`."""
    notices: list[Remarks] = []
    pieces, evidence = by_name(files, options, notices.append), Evidence(files)

    def contents(name: str) -> tuple[Any, list[Remarks]]:
        values, remarks = _column(name, pieces[name], files, options.dtype_of(name), evidence)
        return _series(values), remarks

    def field(name: str) -> tuple[Any, list[Remarks]]:
        """A column that a read would refuse is shown as text, with the reason."""
        try:
            values, remarks = _column(name, pieces[name], files, options.dtype_of(name), evidence)
        except FilesFailedError as failure:
            values = _column(name, pieces[name], files, "string", evidence)[0]
            remarks = [failure.causes]
        series, message = _series(values), " ".join(summary(each, files) for each in remarks)
        kind = getattr(values, "type", "object") if series.dtype == object else series.dtype
        kind = "string" if series.dtype == STRING else kind
        example = next(map(str, series.dropna()), None)
        return (name, str(kind), example, sum(map(bool, pieces[name])), message or None), []

    def build(name: str) -> tuple[Any, list[Remarks]]:
        try:
            return field(name) if options.fields else contents(name)
        except (OverflowError, ValueError):
            if causes := _beyond_python(name, pieces[name]):
                raise FilesFailedError(causes) from None
            raise

    built, index = {}, pd.RangeIndex(sum(parsed.count for parsed in files))
    results = mapped(build, pieces, COLUMNS_AT_ONCE if len(index) >= WORTH_THREADS else 1)
    for name, (result, remarks) in zip(pieces, results, strict=True):
        built[name] = result
        notices += remarks
    labels = None if options.fields else _labels(files, notices.append)
    if options.strict and notices:
        raise FilesFailedError({at: f"{doubt} {STRICT}" for at, doubt in notices[0].items()})
    if options.fields:
        return pd.DataFrame(built.values(), columns=list(_FIELDS)).astype(_FIELDS), notices
    frame = pd.DataFrame(built, index, copy=False)
    if labels is not None:
        frame.index = labels
    return frame, notices


def _labels(files: Sequence[ParsedFile], notify: Notify) -> "pd.Index[Any] | None":
    """The saved indexes, unless `loc` or `drop` would then reach the rows of another file."""
    saved = {at: each.labels.name for at, each in enumerate(files) if each.labels is not None}
    if not saved:
        return None
    first, *others = (pd.RangeIndex(p.count) if p.labels is None else p.labels for p in files)
    labels: pd.Index[Any] = first.append(others).rename(None)
    if not others or labels.is_unique:
        return labels
    notify(
        {
            at: "its unnamed index was left out, as labels repeat in this read. "
            f"--rename {name}=label keeps it as a column, and --columns confirms leaving it out."
            for at, name in saved.items()
        }
    )
    return None


def summary(remarks: Remarks, files: Sequence[ParsedFile]) -> str:
    others = f" The same goes for {len(remarks) - 1:,} more." if len(remarks) > 1 else ""
    return f"{files[min(remarks)].url}: {remarks[min(remarks)]}{others}"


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
    dtype: str | None,
    evidence: Evidence,
) -> tuple[pa.ChunkedArray | list[Any], list[Remarks]]:
    notices: list[Remarks] = []
    if not files:
        return pa.chunked_array([], DTYPES[dtype or "string"]), notices
    files[0].spend(0)
    values = joined_column(name, pieces, files, dtype, evidence, notices.append)
    if not (dtype or isinstance(values, list)) and is_date_name(name) and may_be_serials(values):
        what = f"column {quoted(name)} holds numbers."
        confirm = dtype_option(name, "float" if values.type == pa.float64() else "int")
        owners = (at for at, piece in enumerate(pieces) if piece)
        notices.append(
            {at: f"{what} {cure_for_serials(name, files[at])}, or else {confirm}." for at in owners}
        )
    return values, notices


def _beyond_python(name: str, pieces: Sequence[Column | None]) -> Remarks:
    causes = {}
    for at, piece in enumerate(pieces):
        try:
            if piece and piece.kind == "typed":
                piece.values.to_pylist()
        except (OverflowError, ValueError):
            causes[at] = (
                f"column {quoted(name)} has a date or time outside the years 1 to 9999, which "
                "Python cannot hold. Leave it out with --columns, or read it with pyarrow."
            )
    return causes


def _series(values: pa.ChunkedArray | list[Any]) -> "pd.Series[Any]":
    if isinstance(values, list):
        return pd.Series(values, dtype=object)
    if pa.types.is_nested(values.type):
        # Arrow's own conversion makes floats of the integers in a list that has a gap.
        return pd.Series(values.to_pylist(), dtype=object)
    if pa.types.is_integer(values.type) and not values.null_count:  # Several times quicker.
        numbers = np.require(values.to_numpy(), requirements="W")
        return pd.Series(pd.arrays.IntegerArray(numbers, np.zeros(len(numbers), bool)), copy=False)
    if values.type == pa.float64():
        return pd.Series(np.require(values.to_numpy(), requirements="W"), copy=False)
    is_own = isinstance(values.type, pa.BaseExtensionType)  # Such as periods.
    series: pd.Series[Any] = values.to_pandas(types_mapper=None if is_own else pandas_dtype)
    if getattr(values.type, "ordered", False) and any(
        chunk.dictionary.to_pylist() != series.cat.categories.tolist()
        for chunk in values.chunks
        if len(chunk.dictionary)
    ):
        return series.cat.as_unordered()  # The files disagree on the order.
    return series
