"""Gives a column one type, from the values of all files."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.base.unicode_forms import composed
from nbfileops.core.parsing import text_buffers
from nbfileops.core.parsing.dates import DATE, iso_dates, to_dates
from nbfileops.core.parsing.numbers import CODE, NUMBER, to_numbers
from nbfileops.core.parsing.options import ParseOptions
from nbfileops.core.parsing.parsed_file import Column, FilesFailedError, ParsedFile, quoted
from nbfileops.core.parsing.serials import cure_for_serials, may_be_serials, with_serials
from nbfileops.core.parsing.text_values import TextValues
from nbfileops.stores.entries import TEXT, text

DTYPES = {
    "string": TEXT,
    "int": pa.int64(),
    "float": pa.float64(),
    "bool": pa.bool_(),
    "datetime": pa.timestamp("us"),
}
# With a space less or an accent composed, these would name another file.
FILE_NAMES = ("path", "relative_path", "target")
_TRUE, _FALSE = "(?i:true|t|yes|y|1)", "(?i:false|f|no|n|0)"
_AMOUNT = rf"\(?[-+]?[$€£¥]? ?(?:{NUMBER})(?: ?[%$€£]| [\pL°/]{{1,5}}|-|\))?"
# Not ArrowException, which includes running out of memory.
_CAST_ERRORS = (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError)

Notify = Callable[[str], None]


def joined_column(
    name: str,
    pieces: Sequence[Column | None],
    files: Sequence[ParsedFile],
    options: ParseOptions,
    notify: Notify,
) -> pa.ChunkedArray | list[Any]:
    """`pieces` holds each file's column, if it has one. Raises `FilesFailedError`."""
    dtype = options.dtype_of(name)
    if dtype:
        pieces = [piece and _for_dtype(piece, dtype) for piece in pieces]
    present = [piece for piece in pieces if piece]
    written = [
        piece.values
        if piece and piece.kind in ("cells", "strings")
        else pa.nulls(parsed.count, TEXT)
        for piece, parsed in zip(pieces, files, strict=True)
    ]
    # A slice is copied too, since if_else garbles sliced text in Arrow 17.
    is_whole = len(written) == 1 and not written[0].offset
    column = written[0] if is_whole else pa.concat_arrays(written)
    kinds = {piece.kind for piece in present}
    is_text = any(piece.kind == "typed" and piece.values.type == TEXT for piece in present)
    converted = None
    if dtype != "string" and not is_text and column.null_count < len(column):
        texts = TextValues(name, column, files)
        converted = _converted(texts, dtype, options, "strings" not in kinds, notify)
    if converted is None:
        tidy = not options.keep_text and name not in FILE_NAMES
        converted = column
        if "strings" not in kinds:
            converted = _without_empty(_normalized(name, column, notify) if tidy else column)
    if not kinds & {"typed", "objects"} and (converted.null_count < len(converted) or not dtype):
        return pa.chunked_array([converted])
    slices, start = [], 0
    for piece, parsed in zip(pieces, files, strict=True):
        is_own = piece is not None and piece.kind in ("typed", "objects")
        slices.append(piece.values if piece and is_own else converted.slice(start, parsed.count))
        start += parsed.count
    if "objects" in kinds:
        return [
            v for each in slices for v in (each if isinstance(each, list) else each.to_pylist())
        ]
    return _of_one_type(name, slices, files, dtype)


def _for_dtype(piece: Column, dtype: str) -> Column:
    """Values that cannot be cast to the type are turned into text, to be parsed."""
    if piece.kind == "objects" or (piece.kind == "typed" and pa.types.is_nested(piece.values.type)):
        values = piece.values if piece.kind == "objects" else piece.values.to_pylist()
        return Column("strings", pa.array(map(_as_text, values), TEXT))
    if piece.kind != "typed" or pa.types.is_large_binary(piece.values.type):
        return piece
    if piece.values.type == TEXT or dtype in ("string", "bool") or _is_day_number(piece, dtype):
        with suppress(*_CAST_ERRORS):  # What has no text is refused later.
            return Column("strings", piece.values.cast(TEXT))
    return piece


def _is_day_number(piece: Column, dtype: str) -> bool:
    """A cast would take 20260131 for microseconds."""
    return dtype == "datetime" and not pa.types.is_temporal(piece.values.type)


def _as_text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def _converted(
    texts: TextValues,
    dtype: str | None,
    options: ParseOptions,
    may_be_numbers: bool,
    notify: Notify,
) -> pa.Array | None:
    if not len(texts.values):
        is_cells = may_be_numbers and any(
            piece.kind == "typed"
            for parsed in texts.files
            if (piece := parsed.columns.get(texts.name))
        )
        return texts.spread(pa.nulls(0, DTYPES[dtype or "float"])) if dtype or is_cells else None
    values = None
    if not dtype and may_be_numbers and texts.all_match("(?i:true|false)"):
        values = pa.array(text_buffers.lengths(texts.values) == len("true"))
    elif dtype == "bool":
        unfit = ~texts.matching(f"{_TRUE}|{_FALSE}")
        texts.refuse(unfit, f"which is neither true nor false. Give {texts.string_option}.")
        values = pa.array(texts.matching(_TRUE))
    elif dtype in ("int", "float") or (not dtype and may_be_numbers):
        values = to_numbers(texts, options.decimal, forced=bool(dtype))
        if dtype == "int" and values is not None and values.type != pa.int64():
            numbers = values.to_numpy()
            unfit = (numbers != np.floor(numbers)) | (np.abs(numbers) >= 2**53)
            texts.refuse(
                unfit, "which is no exact whole number. Give --dtype with float or string."
            )
        if dtype and values is not None:
            values = values.cast(DTYPES[dtype], safe=False)
    if values is None:
        values = iso_dates(texts, options.date_format)
    if values is None and (dates := with_serials(texts, options, forced=bool(dtype))) is not None:
        return dates
    if values is None:
        values = to_dates(texts, options.date_format, forced=bool(dtype))
    if values is None:
        _explain_text(texts, may_be_numbers, notify)
    return None if values is None else texts.spread(values)


def _explain_text(texts: TextValues, may_be_numbers: bool, notify: Notify) -> None:
    """Says why a column that looks like numbers or dates stays text."""
    if not may_be_numbers and texts.all_match(NUMBER) and not texts.matching(CODE).any():
        where = texts.first(texts.matching(NUMBER))
        notify(
            f"{where} in quotes, so it is text. --dtype converts it, "
            f"or {texts.string_option} confirms."
        )
    for loose, exact, noun in ((DATE, DATE, "date"), (_AMOUNT, NUMBER, "plain number")):
        if (may_be_numbers or noun == "date") and texts.share(loose) >= 0.5:
            if (odd := ~texts.matching(exact)).any():
                cause = f"{texts.first(odd)}, which is no {noun}"
            elif noun == "date":
                cause = f"Column {quoted(texts.name)} has dates that do not exist, or mixed zones"
            else:
                return  # Codes.
            notify(f"{cause}, so the column is text. {texts.string_option} confirms that.")
            return


def _normalized(name: str, stored: pa.Array, notify: Notify) -> pa.Array:
    """So that values which look equal are equal when grouped or joined."""
    column = text_buffers.trimmed(stored)
    if (apart := text_buffers.with_marks(column)) is not None:
        # Arrow's own utf8_normalize does not compose in every release.
        joined = [composed(v) for v in column.filter(apart).to_pylist()]
        column = pc.replace_with_mask(column, apart, pa.array(joined, TEXT))
    if column is not stored and (changed := stored.filter(pc.not_equal(column, stored))):
        notify(
            f"Column {quoted(name)}: trimmed spaces or composed accents in {len(changed):,} of its "
            f"values, such as {quoted(changed[0])}. --keep-text keeps them as stored."
        )
    return column


def _without_empty(column: pa.Array) -> pa.Array:
    is_empty = pc.equal(pc.binary_length(column), 0)
    return pc.if_else(is_empty, text(None), column) if is_empty.true_count else column


def _of_one_type(
    name: str, slices: list[pa.Array], files: Sequence[ParsedFile], dtype: str | None
) -> pa.ChunkedArray:
    filled = [at for at, each in enumerate(slices) if each.null_count < len(each)]
    declared = (each.type for each in slices if each.type not in (pa.null(), TEXT))
    common = slices[filled[0]].type if filled else next(declared, TEXT)
    if dtype and not (dtype == "datetime" and pa.types.is_timestamp(common)):
        common = DTYPES[dtype]
    failures = {}

    def refuse(at: int) -> None:
        origin = "--dtype asks for" if dtype else f"{files[filled[0]].url} has"
        cure = f"Read it as text with --dtype {quoted(name)}=string."
        for numbers, other in ((at, common), (filled[0], slices[at].type)):
            if pa.types.is_timestamp(other) and may_be_serials(slices[numbers]):
                cure = f"{cure_for_serials(name, files[numbers])}, or else string as the type."
        failures[at] = files[at].failure(
            f"column {quoted(name)} holds {_type_name(slices[at].type)}, where {origin} "
            f"{_type_name(common)}. {cure}"
        )

    for at in filled:
        if slices[at].type != common and (not dtype or dtype == "datetime"):
            try:
                kinds = [common, slices[at].type]
                if len(zones := {getattr(kind, "tz", None) for kind in kinds}) > 1 and all(zones):
                    kinds = [pa.timestamp(kind.unit, "UTC") for kind in kinds]
                schemas = [pa.schema([("", kind)]) for kind in kinds]
                common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            except _CAST_ERRORS:
                refuse(at)
    chunks = [pa.nulls(len(each), common) for each in slices]
    for at in filled:
        try:
            chunks[at] = slices[at].cast(common)
        except _CAST_ERRORS:
            refuse(at)
    if failures:
        raise FilesFailedError(failures)
    return pa.chunked_array(chunks, common)


def _type_name(kind: pa.DataType) -> str:
    return "text" if kind == TEXT else str(kind)[:60]
