"""Numbers, where the text leaves no doubt about them. The patterns suit Python and Arrow."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nbfileops.core.parsing import text_buffers
from nbfileops.core.parsing.text_values import SAMPLE, Evidence, Mask, Shown, TextValues

_GAPS = " \u00a0\u202f\u2009'’"
_EXPONENT = r"[-+]?(?:[0-2]?\d\d?|30[0-8])|-3[0-2]\d"  # Beyond these, a float is infinite or 0.


def _number(decimal: str) -> str:
    marks = f"[{_GAPS}{',' if decimal == '.' else '.'}]"
    lakhs = r"(?:,\d{2})*" if decimal == "." else ""  # 12,34,567
    whole = rf"\d+|[1-9]\d{{0,2}}{lakhs}(?:{marks}\d{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}]\d+)?|[{decimal}]\d+|\d+[{decimal}]0*[eE][-+]\d+"
    return rf"[-+−]?(?:(?:{digits})(?:[eE](?:{_EXPONENT}))?|(?i:inf|infinity))"


WITH_POINT, WITH_COMMA = _number("."), _number(",")
NUMBER = f"{WITH_POINT}|{WITH_COMMA}"
CURRENCY = r"[A-Z]{0,2}\p{Sc}"
LARGEST_AMOUNT = 1e13  # A float holds the cents of any smaller one.
_INTEGER = r"-?(?:0|[1-9]\d{0,17})"
_PLAIN = r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]\d{1,2})?"
# Postcodes, telephone numbers and part numbers, which would lose something as numbers.
_PADDED = r"[-+]?0\d.*|\+\d{7,}"
CODE = rf"{_PADDED}|\d+E\d+|\d+e\d{{3}}"
_TRIPLES = r"\d{3}(?:[, ]\d{3})*"  # Grouped digits, or a list of ids.
_MARK_OPTION = "--decimal , or --decimal . for numbers"


def to_numbers(texts: TextValues, evidence: Evidence) -> pa.Array | None:
    """int64, float64 or, on request, decimals. None leaves the column as text."""
    decimal = texts.options.decimal
    if texts.dtype != "decimal" and texts.all_match(_INTEGER):
        return texts.chunks.cast(pa.int64())
    # Such as 1.500, whose point may group digits.
    may_group = not decimal and (texts.semicolons.any() or texts.share(WITH_COMMA) == 1)
    if decimal != "," and not may_group and texts.all_match(_PLAIN):
        return _converted(texts, texts.chunks)
    if texts.dtype in ("float", "decimal"):
        texts = _bare_amounts(texts)
    if not texts.dtype and (not texts.all_match(NUMBER) or _has_codes(texts)):
        return None
    stated = _number(decimal) if decimal else NUMBER
    cause = f"which is no number{f' under --decimal {decimal}' if decimal else ''}"
    texts.refuse(~texts.matching(stated), cause)
    commas = np.full(len(texts.values), decimal == ",") if decimal else _commas(texts, evidence)
    values = pc.replace_substring_regex(texts.values, f"[{_GAPS}]|^[+]", "")
    values = pc.replace_substring(values, "−", "-")
    values = pc.if_else(
        commas,
        pc.replace_substring(pc.replace_substring(values, ".", ""), ",", "."),
        pc.replace_substring(values, ",", ""),
    )
    return _converted(texts, values)


def loses_digits(number: str) -> bool:
    """Whether the nearest float differs from it in a digit that is written."""
    exact = Decimal(number)
    return abs(Decimal(float(number)) - exact) >= Decimal(1).scaleb(int(exact.as_tuple().exponent))


def _bare_amounts(texts: TextValues) -> TextValues:
    """Without their currency sign, and with a minus in front for (2.25) and 2.25-."""
    signs = pc.extract_regex(texts.values, f"(?P<sign>{CURRENCY})").flatten()[0]
    if signs.null_count < len(signs):
        others = pc.not_equal(signs, signs.drop_null()[0]).fill_null(False)
        texts.refuse(np.asarray(others), "in another currency than the values before it")
    around = rf"^([-+−]?){CURRENCY}\pZ?(.+)|^([^\p{{Sc}}]+?)\pZ?{CURRENCY}$"
    bare = pc.replace_substring_regex(texts.trimmed, r"^\((.*\d.*)\)$|^(.*\d)-$", r"-\1\2")
    bare = pc.replace_substring_regex(bare, around, r"\1\2\3")
    return TextValues(texts.name, bare, texts.files, texts.dtype)


def _has_codes(texts: TextValues) -> bool:
    if texts.matching(r".*(?:[.,]\d|[eE][-+]).*").any():  # Beside these, 12E3 is a number.
        is_address = texts.all_match(r"\d+(?:\.\d+){3}") and not texts.options.decimal
        return is_address or bool(texts.matching(_PADDED).any())
    is_phone = not texts.options.decimal and texts.all_match(r"\d{3}(?: \d{3}){2,}")
    return is_phone or bool(texts.matching(CODE).any())


def marks_shown(texts: TextValues) -> Shown:
    """The files in which this column has a sure decimal point, and a sure decimal comma."""
    if not texts.all_match(NUMBER):
        return (np.zeros(len(texts.files), bool),) * 2
    commas = ~texts.matching(WITH_POINT) & texts.matching(".*,.*")
    # "1,2" and "3,12" may be two choices from a list.
    pairs = ~texts.by_file(commas & ~texts.matching(r"[1-9]\d?,[1-9]\d?"))
    lists = pairs & texts.by_file(texts.matching(r"\d+,\d")) & ~texts.semicolons
    return texts.by_file(~texts.matching(WITH_COMMA)), texts.by_file(commas) & ~lists


def _marks_for_others(texts: TextValues) -> Shown:
    """What may be a list settles no other column."""
    points, commas = marks_shown(texts)
    return points & (not texts.all_match(_TRIPLES)), commas


def _commas(texts: TextValues, evidence: Evidence) -> Mask:
    """Which values have a comma as their decimal mark. Each file must show that by itself."""
    point, comma = texts.matching(WITH_POINT), texts.matching(WITH_COMMA)
    has_comma, has_mark = texts.matching(".*,.*"), texts.matching(".*[.,].*")
    owners, semicolons = texts.owners, texts.semicolons[texts.owners]
    if not texts.dtype and texts.all_match(_TRIPLES):
        longer = text_buffers.lengths(texts.values) > text_buffers.lengths(texts.values).min()
        spaced = texts.matching(".* .*") & ~semicolons
        if spaced.any():  # Where the comma is the decimal mark, spaces group digits.
            spaced &= ~evidence.of_all_columns(_marks_for_others)[1][owners]
        lists = spaced | (has_comma & (longer.any() and not semicolons.any()))
        texts.doubt(lists, "which may be a list", "--decimal . for numbers")
    (by_point, by_comma), may_group = marks_shown(texts), has_comma | semicolons
    texts.doubt(by_comma[owners] & ~comma, "among decimal commas")
    if (silent := ~by_point & ~by_comma & texts.by_file(has_mark)).any():
        points, commas = evidence.of_all_columns(_marks_for_others)
        may_group |= commas[owners]
        # A sheet's real numbers say nothing of how its text was typed.
        silent &= np.array([parsed.parser != "excel" for parsed in texts.files])
        by_point = by_point | (silent & points & ~commas)
        by_comma = by_comma | (silent & commas & ~points)
    commas = by_comma[owners] | (semicolons & ~point & ~by_point[owners])
    either = has_mark & ~commas & ~by_point[owners] & may_group
    texts.doubt(either | (~point & ~commas), "whose decimal mark is unclear", _MARK_OPTION)
    return commas


def _converted(texts: TextValues, values: pa.Array) -> pa.Array | None:
    """`values` are as Python spells them."""
    if texts.dtype == "decimal":
        texts.refuse(texts.matching("(?i).*inf.*|.*e[-+]?[3-9][0-9]+"), "which no decimal holds")
        return pa.array([Decimal(f"{Decimal(value):f}") for value in values.to_pylist()])
    if texts.dtype == "int":
        values = pc.replace_substring_regex(values, r"\.0+$", "")
    are_whole = (text_buffers.all_match(some, r"-?\d+") for some in (values[:SAMPLE], values))
    if texts.dtype != "float" and all(are_whole):
        try:
            return values.cast(pa.int64())
        except pa.ArrowInvalid:  # Too long, as ids are.
            if not texts.dtype:
                return None
    floats = values.cast(pa.float64())
    if texts.dtype != "int" and (pc.max(pc.binary_length(values)).as_py() or 0) <= 15:
        return floats
    numbers, lengths = floats.to_numpy(), text_buffers.lengths(values)
    if texts.dtype == "int":
        unfit = (numbers != np.floor(numbers)) | (np.abs(numbers) >= 2**53)
        texts.refuse(unfit, "which is no exact whole number", texts.option("float"))
        return floats.cast(pa.int64())
    # Programs print a float with up to 17 digits, or with an exponent.
    is_long = (lengths > 18) | ((lengths > 15) & (np.abs(numbers) >= LARGEST_AMOUNT))
    if not texts.dtype and is_long.any():
        shape = r"-?(?:\d{14}[\d.]*|[0.]*[1-9](?:\.?\d){17,})"
        is_long[is_long] = text_buffers.matching(values.filter(is_long), shape)
        is_long[is_long] = list(map(loses_digits, values.filter(is_long).to_pylist()))
        cure = f"{texts.option('decimal')} for exact numbers, {texts.option('float')} to round"
        texts.doubt(is_long, "with more digits than a float holds", cure)
    return floats
