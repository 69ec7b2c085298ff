"""Numbers, where the text leaves no doubt about them. The patterns suit Python and Arrow."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.core.parsing.text_values import Mask, TextValues

_GAPS = "\u00a0\u202f\u2009'’"


def _number(decimal: str, gaps: str = _GAPS) -> str:
    marks = f"[{gaps}{',' if decimal == '.' else '.'}]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{marks}\d{{2}})*(?:{marks}\d{{3}})+"  # Also 12,34,567.
    digits = rf"(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE][-+]?\d{{1,3}})?|(?i:inf|infinity))"


WITH_POINT, WITH_COMMA = _number("."), _number(",")
NUMBER = f"{WITH_POINT}|{WITH_COMMA}"
_INTEGER = r"-?(?:0|[1-9]\d{0,17})"
_PLAIN = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d{1,2})?"
# Postcodes, telephone numbers and part numbers, which would lose something as numbers.
_PADDED = r"[-+]?0\d.*|\+\d{7,}"
CODE = rf"{_PADDED}|\d+E\d+|\d+e\d{{3}}"


def to_numbers(texts: TextValues, decimal: str | None, *, forced: bool) -> pa.Array | None:
    """int64 or float64. None leaves the column as text, which `forced` rules out."""
    if texts.all_match(_INTEGER):
        return texts.values.cast(pa.int64())
    has_semicolons = any(parsed.semicolons for parsed in texts.files)
    if (decimal == "." or not (decimal or has_semicolons)) and texts.all_match(_PLAIN):
        return texts.values.cast(pa.float64())
    # A plain space groups digits only under --decimal: "555 123 456" is rarely a number.
    stated = _number(decimal, f"{_GAPS} ") if decimal else NUMBER
    if not forced and (not texts.all_match(f"{stated}|{NUMBER}") or _has_codes(texts)):
        return None
    failure = f"which is no number{f' under --decimal {decimal}' if decimal else ''}"
    texts.refuse(~texts.matching(stated), f"{failure}. Correct it, or give {texts.string_option}.")
    with_comma = np.full(len(texts.values), decimal == ",") if decimal else _commas(texts, forced)
    return None if with_comma is None else _converted(texts, with_comma, forced)


def _has_codes(texts: TextValues) -> bool:
    """12E3 is a number once a fraction or a signed exponent stands beside it."""
    is_measured = texts.matching(r".*(?:[.,]\d|[eE][-+]).*").any()
    return bool(texts.matching(_PADDED if is_measured else CODE).any())


def _commas(texts: TextValues, forced: bool) -> Mask | None:
    """Which values have a comma as their decimal mark. Each file must show that by itself."""
    point, comma = texts.matching(WITH_POINT), texts.matching(WITH_COMMA)
    has_comma, semicolons = texts.matching(".*,.*"), texts.in_semicolon_files()
    shows_comma = texts.in_files_with(~point & has_comma)
    shows_point = texts.in_files_with(~comma)
    if not forced and (~point & ~shows_comma).any():
        return None  # Such as 192.168.100.200.
    cure = f"Give --decimal , or --decimal . for numbers, or {texts.string_option}."
    texts.refuse(
        shows_comma & ~comma, f"among decimal commas. Correct it, or give {texts.string_option}."
    )
    either = point & comma & texts.matching(".*[.,].*") & ~shows_comma & ~shows_point
    unsure = (either & (has_comma | semicolons)) | (~point & ~(semicolons & shows_comma))
    texts.refuse(unsure, f"whose decimal mark is unclear. {cure}")
    return shows_comma


def _converted(texts: TextValues, with_comma: Mask, forced: bool) -> pa.Array | None:
    values = pc.replace_substring_regex(texts.values, f"[ {_GAPS}]|^[+]", "")
    values = pc.replace_substring(values, "−", "-")
    values = pc.if_else(
        with_comma,
        pc.replace_substring(pc.replace_substring(values, ".", ""), ",", "."),
        pc.replace_substring(values, ",", ""),
    )
    if pc.match_substring_regex(values, r"^-?\d+$").false_count:
        is_exact = not pc.match_substring_regex(values, r"^-?\d{16,}$").true_count
        return values.cast(pa.float64()) if is_exact or forced else None
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:  # Too long.
        return values.cast(pa.float64()) if forced else None
