"""A frame's rows, handed to the writers a slice at a time so that the frame is never copied."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nbfileops.base.errors import error

OBJECTS_AT_ONCE = 100_000
SMALL_COLUMN = 8 << 20
SAMPLE = 100
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
_ARROW_REFUSALS = (pa.ArrowException, TypeError, ValueError, OverflowError)
# Arrow would turn some mixtures into one type in silence, such as dates and times into dates.
_FAMILIES = (
    (bool, np.bool_),
    (int, float, np.integer, np.floating),
    *(str, bytes, Decimal, dt.datetime, dt.date, dt.time, dt.timedelta, dict),
    (list, tuple, set, np.ndarray),
)


class Column:
    """Arrow's chunks, which mostly share the frame's memory."""

    def __init__(self, values: pa.Array | pa.ChunkedArray) -> None:
        chunks = values.chunks if isinstance(values, pa.ChunkedArray) else [values]
        if len(chunks) != 1 and values.nbytes < SMALL_COLUMN:
            chunks = [values.combine_chunks()]
        self.type, self.nbytes = values.type, values.nbytes
        self._chunks, self._whole = chunks, pa.chunked_array(chunks, values.type)
        self._starts = np.cumsum([0, *map(len, chunks)])

    def take(self, rows: range | np.ndarray) -> pa.ChunkedArray:
        """`rows` ascend. Arrow's own `take` would first join all the chunks."""
        if isinstance(rows, range):
            return self._whole.slice(rows.start, len(rows))
        cuts = pairwise(np.searchsorted(rows, self._starts))
        taken = [
            chunk.take(rows[low:high] - start)
            for chunk, start, (low, high) in zip(self._chunks, self._starts, cuts, strict=False)
            if low < high
        ]
        return pa.chunked_array(taken, self.type)


class ObjectColumn:
    """Python objects, converted as they are taken. `type` is None where no one type holds them."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values
        present = values[~pd.isna(values)]
        self.kinds = _kinds(present)
        fits = len(self.kinds) < 2 and "zoned time" not in self.kinds
        self.type = _with_nanoseconds(self._common_type(), present) if fits else None
        sample = values[:: max(1, len(values) // SAMPLE)]
        self.nbytes = (
            sum(len(str(value)) + 8 for value in sample) * len(values) // (len(sample) or 1)
        )

    def objects(self, rows: range | np.ndarray) -> list[Any]:
        values = self._values[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]
        return list(np.where(pd.isna(values), np.array(None), values))

    def take(self, rows: range | np.ndarray) -> pa.ChunkedArray:
        return pa.chunked_array(pa.array(self.objects(rows), self.type))

    def _common_type(self) -> pa.DataType | None:
        count = len(self._values)
        try:
            schemas = [
                pa.schema({"": pa.array(self.objects(range(at, at + OBJECTS_AT_ONCE))).type})
                for at in range(0, count or 1, OBJECTS_AT_ONCE)
            ]
            return pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except _ARROW_REFUSALS:
            return None


AnyColumn = Column | ObjectColumn


class Rows:
    def __init__(self, frame: pd.DataFrame | pa.Table) -> None:
        self.count, self._frame = len(frame), frame
        columns: list[AnyColumn]
        if isinstance(frame, pa.Table):
            schema = pa.schema([_without_views(field) for field in frame.schema])
            self._frame = frame = frame.cast(schema)
            names, columns = frame.column_names, [Column(each) for each in frame.columns]
        else:
            self._frame = frame = _with_plain_header(frame)
            names, columns = list(frame.columns), [_column(each) for _, each in frame.items()]
        if not names:
            raise error("bad_input", "The frame has no columns, so there is nothing to write.")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise error("bad_input", f"The frame has several columns {repeated[0]!r}. Rename them.")
        self.columns: dict[str, AnyColumn] = dict(zip(names, columns, strict=True))

    def without(self, names: Sequence[str]) -> None:
        """Drops the columns that go into folder names."""
        for name in names:
            del self.columns[name]

    def arrow_schema(self) -> pa.Schema:
        """With the notes from which pandas restores its own types."""
        types = {name: column.type for name, column in self.columns.items()}
        if isinstance(self._frame, pa.Table):
            return pa.schema([self._frame.field(name) for name in types])
        empty = pd.DataFrame({name: _as_stored(self._frame[name].iloc[:0]) for name in types})
        return pa.Table.from_pandas(empty, pa.schema(types), preserve_index=False).schema

    def size_of(self, count: int) -> int:
        """About how many bytes so many rows take."""
        return sum(column.nbytes for column in self.columns.values()) * count // (self.count or 1)

    def slices(self, rows: range | np.ndarray, size: int) -> Iterator[range | np.ndarray]:
        step = max(1, size * self.count // (self.size_of(self.count) or 1))
        return (rows[start : start + step] for start in range(0, len(rows), step))


def _kinds(values: Any) -> set[str]:
    """Of lists and dicts, those of their first place that mixes several, if one does."""
    kinds = set(map(_family, set(map(type, values)) - {type(None)}))
    if kinds in ({"datetime"}, {"time"}):
        (kind,) = kinds
        zones = {value.tzinfo is not None for value in values if value is not None}
        return {f"zoned {kind}" if is_zoned else kind for is_zoned in zones}
    places: dict[object, list[object]] = defaultdict(list)
    if kinds == {"list"}:
        untyped = (each for each in values if getattr(each, "dtype", object) == object)  # noqa: E721
        places[0] += chain.from_iterable(each for each in untyped if each is not None)
    elif kinds == {"dict"}:
        for key, value in chain.from_iterable(map(dict.items, filter(None, values))):
            places[key].append(value)
    return next((inner for inner in map(_kinds, places.values()) if len(inner) > 1), kinds)


def _with_nanoseconds(kind: pa.DataType | None, values: np.ndarray) -> pa.DataType | None:
    """Arrow takes pandas' times for Python's, which end at microseconds."""
    if isinstance(kind, pa.TimestampType) and any(getattr(v, "nanosecond", 0) for v in values):
        return pa.timestamp("ns", kind.tz)
    if isinstance(kind, pa.DurationType) and any(getattr(v, "nanoseconds", 0) for v in values):
        return pa.duration("ns")
    return kind


def _family(kind: type) -> str:
    family = next((each for each in _FAMILIES if issubclass(kind, each)), kind)
    return str((family[0] if isinstance(family, tuple) else family).__name__)


def _column(values: "pd.Series[Any]") -> AnyColumn:
    values = _as_stored(values)
    if values.dtype == object:
        return ObjectColumn(values.to_numpy())
    return Column(pa.array(values, from_pandas=True))


def _as_stored(values: "pd.Series[Any]") -> "pd.Series[Any]":
    if isinstance(getattr(values.dtype, "categories", None), pd.IntervalIndex | pd.PeriodIndex):
        return values.cat.rename_categories(str)  # As `pd.cut` gives; no format holds them.
    try:
        pa.array(values.iloc[:0], from_pandas=True)
    except _ARROW_REFUSALS:  # Sparse or complex numbers, or categories of several types.
        return values.astype(object)
    return values


def _without_views(field: pa.Field) -> pa.Field:
    """polars gives text as views, from which Arrow cannot take rows."""
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(list(map(_without_views, kind)))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = (pa.list_ if pa.types.is_list(kind) else pa.large_list)(
            _without_views(kind.field(0))
        )
    elif pa.types.is_dictionary(kind):
        values = _VIEWS.get(kind.value_type, kind.value_type)
        kind = pa.dictionary(kind.index_type, values, kind.ordered)
    return field.with_type(_VIEWS.get(kind, kind))


def _with_plain_header(frame: pd.DataFrame) -> pd.DataFrame:
    """Index levels become columns, and each name becomes one text."""
    frame = frame.copy(deep=False)
    frame.attrs = {}
    frame.columns = pd.Index([_name(name) for name in frame.columns], dtype=object)
    index, frame.index = frame.index, pd.RangeIndex(len(frame))
    if _is_row_numbers(index):
        return frame
    taken = {*frame.columns, *map(_name, index.names)}
    for level, label in reversed(list(enumerate(index.names))):
        name = _name(label)
        if label is None:
            name = "index" if index.nlevels == 1 else f"level_{level}"
            while name in taken:
                name += "_"
        # By position, which `get_level_values` gives up for a level that has this number as name.
        values = pd.Series(index.set_names([None] * index.nlevels).get_level_values(level))
        if label is None and values.dtype == object and len(_kinds(values.dropna())) > 1:
            values = values.map(str, na_action="ignore")  # Such as row numbers, and then "Total".
        if not (name in frame and values.equals(frame[name])):
            frame.insert(0, name, values, allow_duplicates=True)
    return frame


def _is_row_numbers(index: pd.Index) -> bool:
    """Filtering, sorting and joining frames leave them with gaps, out of order and repeated."""
    if index.nlevels > 1 or index.name is not None:
        return False
    if index.dtype == object and index.empty:
        return True
    index = index.infer_objects()
    return bool(index.dtype == np.int64 and (index.empty or index.min() >= 0))


def _name(label: object) -> str:
    """The levels of a header such as `groupby().agg()` gives are joined with _."""
    return "_".join(filter(None, map(str, label))) if isinstance(label, tuple) else str(label)
