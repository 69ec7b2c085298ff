"""JSON, JSON Lines and XML: a row for each record."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any

import pyarrow as pa

from nbfileops.base.errors import require
from nbfileops.core.parsing.options import clean_name
from nbfileops.core.parsing.parsed_file import Column, ParsedFile, quoted
from nbfileops.stores.entries import TEXT

START = 1 << 18
_SPACE, _SPACE_OR_COMMA = re.compile(r"\s*"), re.compile(r"\s*,?\s*")
_TYPES = {
    frozenset[type](): pa.null(),
    frozenset({str}): TEXT,
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
}


def read_json(text: IO[str], parsed: ParsedFile) -> None:
    """One document or many in a row, whatever the extension: Spark writes lines to `.json`."""
    options = parsed.options

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(record := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise parsed.failure(f"an object has the key {quoted(key)} twice. Remove one.")
        return record

    decoder = json.JSONDecoder(object_pairs_hook=unique)
    document = text.read(START)
    if options.rows and not options.records and len(document) == START:
        first = _whole_values(document, decoder)
        if first:
            _fill(first[: options.rows], parsed, "strings")
            return
    document += text.read()
    try:
        values = list(_values(document, 0, _SPACE, decoder, parsed))
    except json.JSONDecodeError as failure:
        raise parsed.failure(
            f"line {failure.lineno:,} is not valid JSON at column {failure.colno:,} "
            f"({failure.msg}). Correct it, or give --parser lines."
        ) from None
    del document
    _fill(_json_records(values, parsed)[: options.rows], parsed, "strings")


def _values(
    document: str,
    start: int,
    gap: re.Pattern[str],
    decoder: json.JSONDecoder,
    parsed: ParsedFile | None,
) -> Iterator[Any]:
    while (found := gap.match(document, start)) and found.end() < len(document):
        value, start = decoder.raw_decode(document, found.end())
        if parsed:
            parsed.spend(0)
        yield value


def _whole_values(start: str, decoder: json.JSONDecoder) -> list[Any]:
    """The records in the first part of a file, without the last, which may be cut."""
    values = []
    opening = re.match(r"\s*\[(?=\s*\{)", start)
    with suppress(json.JSONDecodeError):
        for value in _values(
            start, opening.end() if opening else 0, _SPACE_OR_COMMA, decoder, None
        ):
            values.append(value)  # Those before an error are kept.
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
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    if len(values) == 1 and isinstance(values[0], dict):
        if (rows := _rows_from_pandas(values[0])) is not None:
            return rows
        if len(values[0]) > 1 and all(isinstance(each, dict) for each in values[0].values()):
            hint = "pandas.read_json with nbfileops.open reads its keys as rows or columns"
            parsed.notices.append(f"{parsed.url} is one object, so it is one row. {hint}.")
        for key, value in values[0].items():
            if value and isinstance(value, list) and isinstance(value[0], dict):
                hint = f"--records {quoted(key)} gives a row for each item of that list"
                parsed.notices.append(f"{parsed.url} is one object, so it is one row. {hint}.")
                break
    return values


def _rows_from_pandas(document: dict[str, Any]) -> list[Any] | None:
    """What `to_json` writes by default, with rows numbered from 0, or with orient="split"."""
    columns = list(document.values())
    if columns and all(isinstance(each, dict) and each for each in columns):
        numbers = list(map(str, range(len(columns[0]))))
        if all(list(each) == numbers for each in columns):
            return [{name: each[at] for name, each in document.items()} for at in numbers]
    if document.keys() - {"index"} == {"columns", "data"}:
        with suppress(TypeError, ValueError):
            names, rows = document["columns"], document["data"]
            index = document.get("index", list(range(len(rows))))
            if index != list(range(len(rows))):
                names, rows = ["index", *names], [[a, *b] for a, b in zip(index, rows, strict=True)]
            if len(set(names)) == len(names) and all(isinstance(row, list) for row in rows):
                return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    return None


def read_xml(file: IO[bytes], parsed: ParsedFile) -> None:
    """The records are the root's children, or every element that --records names."""
    etree = require("lxml.etree", "Reading XML", "read")
    options = parsed.options
    elements = etree.iterparse(
        file,
        resolve_entities="internal",
        no_network=True,
        remove_comments=True,
        remove_pis=True,
        encoding=None if options.encoding == "utf-8-sig" else options.encoding,
    )
    records = list(islice(_xml_records(elements, parsed), options.rows))
    if options.records and not records:
        parsed.notices.append(
            f"{parsed.url} has no element {quoted(options.records)} for --records."
        )
    _fill(records, parsed, "cells")


def _xml_records(
    elements: Iterable[tuple[str, Any]], parsed: ParsedFile
) -> Iterator[dict[str, str]]:
    wanted = parsed.options.records
    first = None
    for _, element in elements:
        name, parent = _local(element.tag), element.getparent()
        if wanted:
            if name != wanted or any(_local(each.tag) == name for each in element.iterancestors()):
                continue
        elif parent is None or parent.getparent() is not None:
            continue
        if name != (first := first or name):
            raise parsed.failure(
                f"its root holds both {quoted(first)} and {quoted(name)}. "
                "Name the element that is a row with --records."
            )
        record: dict[str, str] = {}
        _flatten(element, "", record, parsed)
        element.clear()
        parsed.spend(0)
        yield record


def _flatten(element: Any, prefix: str, record: dict[str, str], parsed: ParsedFile) -> None:
    name = _local(element.tag)
    fields = {prefix + _local(key): value for key, value in element.attrib.items()}
    is_prose = any((each or "").strip() for each in (element.text, *(c.tail for c in element)))
    if is_prose or not (len(element) or fields):
        own = prefix.removesuffix(".") or name
        fields[f"{own}.text" if own in fields else own] = "".join(element.itertext())
    if repeated := fields.keys() & record.keys():
        raise parsed.failure(
            f"the record at line {element.sourceline} has {quoted(min(repeated))} twice. "
            "Name the element that is a row with --records."
        )
    record |= fields
    for child in () if is_prose else element:
        _flatten(child, f"{prefix}{_local(child.tag)}.", record, parsed)


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]


def _fill(values: list[Any], parsed: ParsedFile, text_kind: Any) -> None:
    records = [value if isinstance(value, dict) else {"value": value} for value in values]
    keys = dict.fromkeys(key for record in records for key in record)
    parsed.count, parsed.names = len(records), [clean_name(key) for key in keys]
    wanted = [key for key in keys if parsed.options.wants(key)]
    parsed.spend(8 * max(len(records) * len(wanted) - sum(map(len, records)), 0))  # The gaps.
    for key in wanted:
        name = key if clean_name(key) in keys else clean_name(key)
        parsed.add(name, _column(name, [record.get(key) for record in records], parsed, text_kind))


def _column(name: str, values: list[Any], parsed: ParsedFile, text_kind: Any) -> Column:
    types = frozenset(map(type, values)) - {type(None)}
    if types in _TYPES:
        with suppress(OverflowError, pa.ArrowInvalid):  # Integers that would lose digits.
            return Column(text_kind if str in types else "typed", pa.array(values, _TYPES[types]))
    elif not types & {dict, list} and not parsed.options.dtype_of(parsed.options.renamed(name)):
        first = next(value for value in values if value is not None)
        at = next(i for i, v in enumerate(values) if v is not None and type(v) is not type(first))
        parsed.warn(
            f"column {quoted(name)} has {quoted(values[at])} in record {at + 1:,} "
            f"after {quoted(first)}, of another type, so it holds Python objects. "
            "--dtype gives one type."
        )
    return Column("objects", values)
