"""JSON and JSON Lines: a row for each record."""

import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa

from nbfileops.core.parsing.encodings import as_utf8
from nbfileops.core.parsing.json_lines import SAMPLE_SIZE, read_by_arrow
from nbfileops.core.parsing.numbers import LARGEST_AMOUNT, NUMBER, loses_digits
from nbfileops.core.parsing.options import clean_name
from nbfileops.core.parsing.parsed_file import Column, ParsedFile, quoted
from nbfileops.core.parsing.text_values import may_be_evidence
from nbfileops.stores.entries import TEXT

START = 1 << 18
_SPACE, _SPACE_OR_COMMA = re.compile(r"\s*"), re.compile(r"\s*,?\s*")
_NUMBER = re.compile(NUMBER)
_TYPES = {
    frozenset[type](): pa.null(),
    frozenset({str}): TEXT,
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def read_json(text: io.TextIOWrapper, parsed: ParsedFile) -> None:
    """One document or many in a row, whatever the extension: Spark writes lines to `.json`."""
    options = parsed.options

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        parsed.spend(0)
        if len(record := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise parsed.failure(f"an object has the key {quoted(key)} twice. Remove one.")
        return record

    def number(written: str) -> float | Decimal:
        value = float(written)
        may_lose = len(written) > 15 and (is_exact or abs(value) >= LARGEST_AMOUNT)
        is_lost = may_lose and "e" not in written.lower() and loses_digits(written)
        return Decimal(written) if is_lost or math.isinf(value) else value

    is_exact = "decimal" in options.dtype.values()
    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_float=number)
    if options.rows and not options.records:
        document = text.read(START)
        first = _whole_values(document, decoder) if len(document) == START else []
        if first and (options.fields or len(first) > options.rows):
            return add_records(_rows_from_lists(first)[: options.rows], parsed, "strings")
        document += text.read()
    else:
        start = (file := as_utf8(text)).tell()
        head = file.read(2 * SAMPLE_SIZE)
        if len(head) == 2 * SAMPLE_SIZE and head[:1] == b"{" and not (options.records or is_exact):
            sample = _whole_values(head[:SAMPLE_SIZE].decode(errors="ignore"), decoder)
            file.seek(start)
            if read_by_arrow(file, sample, parsed):
                return None
        file.seek(start)
        document = file.read().decode()
    try:
        values = list(_values(document, _SPACE, decoder))
    except json.JSONDecodeError as failure:
        raise parsed.failure(
            f"line {failure.lineno:,} is not valid JSON at column {failure.colno:,} "
            f"({failure.msg}). Correct it, or give --parser lines."
        ) from None
    del document
    return add_records(_json_records(values, parsed)[: options.rows], parsed, "strings")


def _values(document: str, gap: re.Pattern[str], decoder: json.JSONDecoder) -> Iterator[Any]:
    start = 0
    while (found := gap.match(document, start)) and found.end() < len(document):
        value, start = decoder.raw_decode(document, found.end())
        yield value


def _whole_values(start: str, decoder: json.JSONDecoder) -> list[Any]:
    """The records in the first part of a file, without the last, which may be cut."""
    values: list[Any] = []
    with suppress(json.JSONDecodeError):  # Those before an error are kept.
        values.extend(_values(re.sub(r"\A\s*\[(?=\s*\{)", "", start), _SPACE_OR_COMMA, decoder))
    return values[:-1]


def _json_records(values: list[Any], parsed: ParsedFile) -> list[Any]:
    if path := parsed.options.records:
        for key in path.split("."):
            if not all(isinstance(value, dict) and key in value for value in values):
                raise parsed.failure(f"it has no key {quoted(key)} for --records.")
            inner = (value[key] for value in values)
            values = [
                item for each in inner for item in (each if isinstance(each, list) else [each])
            ]
        return values
    document = values[0] if len(values) == 1 else values
    if isinstance(document, list):
        return _rows_from_lists(document)
    if not isinstance(document, dict):
        return values
    if path := next(_lists_of_records(document), None):
        hint = f"--records {quoted(path)} gives a row for each item of that list"
    elif (rows := _rows_from_columns(document, parsed.parser == "jsonl")) is not None:
        return rows
    elif len(document) > 1 and all(isinstance(each, dict) for each in document.values()):
        hint = "pandas.read_json with nbfileops.open reads its keys as rows or columns"
    else:
        return values
    parsed.warn(f"it is one object, so it is one row. {hint}.")
    return values


def _lists_of_records(document: dict[str, Any]) -> Iterator[str]:
    for key, value in document.items():
        if value and isinstance(value, list) and isinstance(value[0], dict):
            yield key
        elif isinstance(value, dict) and len(document) == 1:
            yield from (f"{key}.{path}" for path in _lists_of_records(value))


def _rows_from_lists(rows: list[Any]) -> list[Any]:
    """Lists of one length are rows. Distinct words above a number are their header."""
    if not rows or not all(isinstance(row, list) and len(row) == len(rows[0]) > 1 for row in rows):
        return rows
    names = [f"column_{at + 1}" for at in range(len(rows[0]))]
    are_words = all(isinstance(cell, str) and not _NUMBER.fullmatch(cell) for cell in rows[0])
    below = (str(cell) for row in rows[1:2] for cell in row)
    if are_words and len(set(rows[0])) == len(names) and any(map(_NUMBER.fullmatch, below)):
        names, *rows = rows
    return [dict(zip(names, row, strict=True)) for row in rows]


def _rows_from_columns(document: dict[str, Any], is_line: bool) -> list[Any] | None:
    """A list for each column, or what pandas writes by default or with orient="split"."""
    names, columns = list(document), list(document.values())
    rows: Any = None
    with suppress(TypeError, ValueError):  # They are not of one length, or not numbered.
        if document.keys() - {"index"} == {"columns", "data"}:
            names, rows = list(map(str, document["columns"])), document["data"]
            if (index := document.get("index")) not in (None, list(range(len(rows)))):
                names, rows = ["index", *names], [[a, *b] for a, b in zip(index, rows, strict=True)]
        elif columns and all(isinstance(c, dict) and [*c] == [*columns[0]] for c in columns):
            index, cells = list(map(int, columns[0])), [c.values() for c in columns]
            if index != list(range(len(index))):  # As a filter or a sort leaves it.
                names, cells = ["index", *names], [index, *cells]
            is_plain = list(map(str, index)) == [*columns[0]]  # A postcode would lose its zeros.
            if index and is_plain and not (is_line and len(cells) > len(columns)):
                rows = list(zip(*cells, strict=True))
        elif len(columns) > 1 and not is_line and all(isinstance(c, list) for c in columns):
            rows = list(zip(*columns, strict=True))
        are_rows = rows is not None and all(isinstance(row, list | tuple) for row in rows)
        if are_rows and len(set(names)) == len(names):
            return [dict(zip(names, row, strict=True)) for row in rows]
    return None


def add_records(values: list[Any], parsed: ParsedFile, text_kind: Any) -> None:
    records = [value if isinstance(value, dict) else {"value": value} for value in values]
    keys = dict.fromkeys(key for record in records for key in record)
    parsed.count, parsed.names = len(records), [clean_name(key) for key in keys]
    wanted = [key for key in keys if parsed.options.wants(key)]
    parsed.spend(8 * max(len(records) * len(wanted) - sum(map(len, records)), 0))  # The gaps.
    for key in keys if len(keys) < 2 * len(records[0] if records else ()) else wanted:
        name = key if clean_name(key) in keys else clean_name(key)
        if parsed.options.wants(key):
            values = [record.get(key) for record in records]
            parsed.add(name, _column(name, values, parsed, text_kind))
        elif may_be_evidence(record.get(key) for record in records[:30]):
            texts = (each if isinstance(each := r.get(key), str) else None for r in records)
            parsed.left_out[name] = Column(text_kind, pa.array(texts, TEXT))


def _column(name: str, values: list[Any], parsed: ParsedFile, text_kind: Any) -> Column:
    if words := parsed.options.na_values:
        values = [None if str(value).strip() in words else value for value in values]
    types = frozenset(map(type, values)) - {type(None)}
    if types in _TYPES:
        with suppress(OverflowError, pa.ArrowInvalid):  # Integers that would lose digits.
            return Column(text_kind if str in types else "typed", pa.array(values, _TYPES[types]))
    elif Decimal in types and types <= {Decimal, int, float}:  # A float would lose digits.
        values = [value if value is None else Decimal(str(value)) for value in values]
    elif not types & {dict, list} and not parsed.options.dtype_of(parsed.options.renamed(name)):
        first = next(value for value in values if value is not None)
        at = next(i for i, v in enumerate(values) if v is not None and type(v) is not type(first))
        parsed.warn(
            f"column {quoted(name)} has {quoted(values[at])} in record {at + 1:,} "
            f"after {quoted(first)}, of another type, so it holds Python objects. "
            "--dtype gives one type."
        )
    return Column("objects", values)
