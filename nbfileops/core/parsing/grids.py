"""Turns the rows of a delimited file or a sheet into columns. No cell is dropped in silence."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.core.parsing import text_buffers
from nbfileops.core.parsing.headers import (
    HEAD_ROWS,
    Row,
    check_not_repeated,
    filled,
    header_hint,
    is_above_numbers,
    split_header,
)
from nbfileops.core.parsing.parsed_file import Column, ParsedFile, quoted
from nbfileops.stores.entries import TEXT, text

FIRST_BATCH, BATCH = 128, 4000  # For fewer rows, reading in bulk is not worth its start.
_TOTAL = re.compile(r"(?i)((grand|sub) ?)?(totals?|totale|totaal|sum|summe|gesamt|合計|合计)\s*:?")


def read_grid(
    rows: Iterable[Row],
    parsed: ParsedFile,
    *,
    even: bool,
    in_bulk: Callable[["Grid"], None] | None = None,
) -> None:
    """With `even`, rows must agree in length: in a delimited file any other is cut or shifted.

    Between batches, `in_bulk` may add the rows that come next, in place of `rows`.
    """
    options = parsed.options
    empty: list[Row] = []
    body = _with_values(islice(rows, options.skip_rows, None), empty, even)
    footer: deque[Row] = deque()
    if options.skip_footer:
        body = _without_last(body, options.skip_footer, footer)
    head = list(islice(body, HEAD_ROWS + (options.unit_rows or 0)))
    if not head:
        return
    names, below = split_header(head, parsed)
    grid = Grid(names, head, below, footer, parsed, even)
    remaining = islice(chain(below, body), options.rows)
    if options.rows:
        in_bulk = None
    size = max(len(below), FIRST_BATCH) if in_bulk else BATCH
    while batch := list(islice(remaining, size)):
        grid.add(batch)
        if in_bulk and len(batch) == size:
            in_bulk(grid)
        size = BATCH
    if len(grid.last) == 2 and options.skip_footer is None and grid.count != options.rows:
        _check_no_footer(grid.last, names, parsed)
    grid.finish()
    if parsed.header_may_be_data:
        check_not_repeated(head[len(head) - len(below) - 1][0], parsed)
    _warn_of_empty_rows(empty, parsed)


def _with_values(rows: Iterable[Row], empty: list[Row], delimited: bool) -> Iterator[Row]:
    """`empty` gathers the others. Below one column, "" is how pandas writes a missing value."""
    widest = 0
    for row in rows:
        if "".join(row[1]).strip():
            widest = max(widest, len(row[1]))
            yield row
        elif delimited and widest == 1 and row[1] == [""]:
            yield row
        elif len(empty) < BATCH and (row[1] or widest == 1):
            empty.append(row)


def _warn_of_empty_rows(empty: list[Row], parsed: ParsedFile) -> None:
    """Amid the data, such a row may be a record whose values are all missing."""
    if (numbers := parsed.row_numbers) is not None and len(numbers):
        amid = [number for number, _ in empty if numbers[0] < number < numbers[-1]]
        if amid:
            parsed.warn(f"passed over rows without values, first row {amid[0]:,}.")


def _without_last(rows: Iterator[Row], count: int, held: deque[Row]) -> Iterator[Row]:
    held.extend(islice(rows, count))
    for row in rows:
        held.append(row)
        yield held.popleft()


def _check_no_footer(last: list[Row], names: list[str], parsed: ParsedFile) -> None:
    (number_before, cells_before), (number, cells) = last
    values, before = filled(cells), filled(cells_before)
    is_total = len(values) > 1 and _TOTAL.fullmatch(values[0]) and values[:1] != before[:1]
    is_note = len(values) == 1 < len(before) and number > number_before + 1 and len(names) > 2
    if is_total or is_note:
        raise parsed.failure(
            f"the last row, {number:,}, starts with {quoted(values[0])}, like a total or a note. "
            "Give --skip-footer 1 to drop it, or --skip-footer 0 if it is data."
        )


def _is_filled(cells: pa.Array) -> np.ndarray:
    return text_buffers.lengths(text_buffers.trimmed(cells)) > 0


def _some_row(tests: Iterable[np.ndarray]) -> bool:
    """Whether one passes the tests of all columns. The first column mostly settles that."""
    return all(passed.any() for passed in accumulate(tests, np.logical_and))


def _concatenated(chunks: list[pa.Array]) -> pa.Array:
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays([pa.nulls(0, TEXT), *chunks])


class Grid:
    def __init__(
        self,
        names: list[str],
        head: list[Row],
        below: list[Row],
        footer: deque[Row],
        parsed: ParsedFile,
        even: bool,
    ) -> None:
        length = len(below[0][1]) if even and below else None
        self.count = 0
        self.last: list[Row] = []  # Up to two.
        self.width = length or len(names)
        self._names, self._head, self._parsed = names, head, parsed
        self._footer = footer  # The latest rows, held back until others follow.
        self._length = None if parsed.options.pad_rows else length
        self._labels = [name or f"column_{at + 1}" for at, name in enumerate(names)]
        self._chunks: dict[int, list[pa.Array]] = {
            at: [] for at, label in enumerate(self._labels) if parsed.options.wants(label)
        }
        self._used = np.zeros(len(names), bool)
        self._numbers = [np.zeros(0, np.int64)]
        self._header = next((cells for _, cells in head if filled(cells) == filled(names)), None)
        self._is_above_numbers = is_above_numbers(names, below)

    def add(self, batch: list[Row]) -> None:
        self._parsed.spend(0)
        self.count += len(batch)
        self.last = [*self.last, *batch[-2:]][-2:]
        if len(self._names) > 1:
            batch = self._without_headers(batch)
        rows = pa.array([cells for _, cells in batch], pa.large_list(TEXT))
        cells, offsets = rows.values, rows.offsets.to_numpy()
        starts, lengths = offsets[:-1], np.diff(offsets)
        width = len(self._names)
        if "" in self._names or (lengths > width).any():
            self._check_named(batch, cells, np.repeat(np.arange(len(batch)), lengths), starts)
        if self._length is not None:
            self._check_even(batch, (lengths != self._length) | (lengths < width))
        self._parsed.spend(8 * int(np.maximum(width - lengths, 0).sum()))
        wanted = np.array(list(self._chunks), np.int64)[:, None]
        by_column = cells.take(
            pa.array((starts + wanted).ravel(), mask=(lengths <= wanted).ravel())
        )
        for at, chunks in enumerate(self._chunks.values()):
            chunks.append(by_column.slice(at * len(batch), len(batch)))
        self._numbers.append(np.array([number for number, _ in batch], np.int64))

    def add_table(self, table: pa.Table, first_number: int) -> bool:
        """Adds nothing where `add` would drop or refuse a row."""
        columns, names = [_concatenated(column.chunks) for column in table.columns], self._names
        if len(columns) < len(names) or len(table) <= len(self._footer):
            return False
        unnamed = (at for at in range(len(columns)) if at >= len(names) or not names[at])
        used = [at for at in unnamed if _is_filled(columns[at]).any()]
        allowed = self._may_hold_values()
        if any(at >= len(names) or not allowed[at] for at in used):
            return False
        if _some_row(~_is_filled(column) for column in columns):
            return False
        if self._header and len(names) > 1:
            pairs = zip(columns, self._header, strict=False)
            if _some_row(np.asarray(pc.equal(column, text(name))) for column, name in pairs):
                return False
        count = len(table) - len(self._footer)
        end = [
            (first_number + at, [column[at].as_py() for column in columns])
            for at in range(max(count - 2, 0), len(table))
        ]
        if held := len(self._footer):
            self.add(list(self._footer))
            self._footer.clear()
            self._footer.extend(end[-held:])
        self._parsed.spend(0)
        self.count += count
        self.last = [*self.last, *end[: len(end) - held]][-2:]
        for at in used:
            self._used[at] |= _is_filled(columns[at][:count]).any()
        for at, chunks in self._chunks.items():
            chunks.append(columns[at][:count])
        self._numbers.append(np.arange(count) + first_number)
        return True

    def finish(self) -> None:
        parsed = self._parsed
        parsed.row_numbers = np.concatenate(self._numbers)
        parsed.count = len(parsed.row_numbers)
        if repeats := self.count - parsed.count:
            parsed.warn(f"dropped {repeats:,} repeats of the header.")
        for at, label in enumerate(self._labels):
            if self._names[at] or self._used[at]:
                parsed.names.append(label)
                if at in self._chunks:
                    parsed.add(label, Column("cells", _concatenated(self._chunks.pop(at))))

    def _without_headers(self, batch: list[Row]) -> list[Row]:
        """Files that were put end to end repeat theirs, with any byte-order mark."""
        if not self._header:
            return batch
        forms = (self._header, [f"\ufeff{self._header[0]}", *self._header[1:]])
        return [row for row in batch if row[1] not in forms]

    def _may_hold_values(self) -> list[bool]:
        """A saved index has no name, and neither need other columns once the header is sure."""
        is_sure = self._parsed.options.skip_rows is not None or self._is_above_numbers
        allowed = [bool(name) or is_sure for name in self._names]
        allowed[0] = allowed[0] or all(self._names[1:])
        return allowed

    def _check_named(
        self, batch: list[Row], cells: pa.Array, owners: np.ndarray, starts: np.ndarray
    ) -> None:
        options, width = self._parsed.options, len(self._names)
        is_filled = _is_filled(cells)
        positions = np.arange(len(cells)) - starts[owners]
        self._used[positions[is_filled & (positions < width)]] = True
        beside_sheet = self._length is None and bool(options.columns) and not options.pad_rows
        stray = (
            is_filled
            & ~np.array([*self._may_hold_values(), beside_sheet])[np.minimum(positions, width)]
        )
        if stray.any():
            at = int(np.argmax(stray))
            other = "--columns" if self._length is None else "--delimiter, or quote the value"
            raise self._parsed.failure(
                f"row {batch[owners[at]][0]:,} has {quoted(cells[at])} in column "
                f"{positions[at] + 1}, which has no name. {header_hint(self._head)} "
                f"Else give --names or {other}."
            )

    def _check_even(self, batch: list[Row], uneven: np.ndarray) -> None:
        if uneven.any():
            number, cells = batch[int(np.argmax(uneven))]
            raise self._parsed.failure(
                f"row {number:,} ({quoted(filled(cells)[0])}) has {len(cells)} of "
                f"{max(self._length or 0, len(self._names))} fields, so it may be cut or shifted. "
                "Give --pad-rows to accept that, --skip-footer N for closing lines, or --delimiter."
            )
